"""Picks the ledger that suits the meter asked for and the place where the model runs."""

import os
from functools import partial
from typing import Literal

from pytest_thinkbudget.energy.busy import BusyWatch, read_cpu_use
from pytest_thinkbudget.energy.estimated import EstimatedLedger
from pytest_thinkbudget.energy.ledger import Ledger
from pytest_thinkbudget.energy.meters.choice import parse_meter_spec
from pytest_thinkbudget.energy.simulated import SimulatedLedger

RunsOn = Literal["cpu", "gpu", "loopback", "remote", "nothing"]


def open_ledger(spec: str, runs_on: RunsOn, simulated: bool, root_pid: int | None = None) -> Ledger:
    """`root_pid` heads the processes that belong to the run; by default it is our parent."""
    meter = parse_meter_spec(spec)
    if simulated and meter.kind == "auto":
        return SimulatedLedger()
    watch = None
    if runs_on in ("cpu", "gpu") and not simulated:
        watch = BusyWatch(partial(read_cpu_use, root_pid or os.getppid()))
    if meter.watts:
        return EstimatedLedger(meter.watts, watch)
    return Ledger("no meter is open", watch)
