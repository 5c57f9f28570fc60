"""Picks the ledger that suits the meter asked for and the place where the model runs."""

import os
import sys
from functools import partial
from pathlib import Path
from typing import Literal

from pytest_thinkbudget.energy.busy import BusyWatch, read_cpu_use
from pytest_thinkbudget.energy.ledger import EstimatedLedger, Ledger, SimulatedLedger
from pytest_thinkbudget.energy.metered import MeteredLedger
from pytest_thinkbudget.energy.meters import amd, apple, nvidia, rapl
from pytest_thinkbudget.energy.meters.meter import MeterError, MeterSpec, parse_meter_spec
from pytest_thinkbudget.energy.poller import Poller

RunsOn = Literal["cpu", "gpu", "loopback", "remote", "nothing"]

ESTIMATE_ADVICE = "--think-meter=watts:N gives an estimate"


def open_ledger(spec: str, runs_on: RunsOn, simulated: bool = False) -> Ledger:
    """Only a malformed spec is an error: without a meter, the ledger says why it has no joules.

    The engine has a process of its own, so the run is its parent and all that descends from that.
    """
    wanted = parse_meter_spec(spec)
    if simulated and wanted.name == "auto":
        return SimulatedLedger()
    # A server's work looks like another program's, so its machine is judged only while it rests.
    watch = partial(
        BusyWatch,
        partial(read_cpu_use, os.getppid()),
        only_at_rest=runs_on == "loopback",
    )
    # With no meter the load still shows in the seconds, if a real model runs on this machine.
    runs_here = runs_on != "remote" and not simulated
    if wanted.watts:
        return EstimatedLedger(wanted.watts, watch() if runs_here else None)
    try:
        pollers = _start_pollers(wanted, runs_on)
    except MeterError as error:
        return Ledger(str(error), watch() if runs_here else None)
    return MeteredLedger(pollers, watch(), _what_is_missing(pollers, runs_on))


def _start_pollers(wanted: MeterSpec, runs_on: RunsOn) -> list[Poller]:
    if wanted.name == "none":
        raise MeterError("--think-meter is none")
    if runs_on == "remote":
        raise MeterError(f"a remote server's energy cannot be read here; {ESTIMATE_ADVICE}")
    if wanted.name != "auto":
        return [_start(wanted)]
    if runs_on == "loopback":
        raise MeterError(
            "a loopback port may be a tunnel; if the server runs on this machine, "
            "give --think-meter=nvml, rapl, apple or amdgpu"
        )
    if sys.platform == "darwin":
        return [_start(MeterSpec("apple"))]
    if runs_on == "cpu":
        return [_start(MeterSpec("rapl"))]
    return _start_for_gpu_model()


def _start_for_gpu_model() -> list[Poller]:
    """Its GPU is needed, since the CPU alone would give a small part as if it were the whole."""
    reasons = []
    for name in ("nvml", "amdgpu"):
        try:
            gpu = _start(MeterSpec(name), only_in_use=True)
        except MeterError as error:
            reasons.append(str(error))
            continue
        if gpu.meter.covers_cpu:
            return [gpu]
        try:
            return [gpu, _start(MeterSpec("rapl"))]
        except MeterError:
            return [gpu]
    raise MeterError("; ".join([*reasons, ESTIMATE_ADVICE]))


def _start(wanted: MeterSpec, only_in_use: bool = False) -> Poller:
    # Absolute, because an application may change its working directory while the meter runs.
    folder = Path(os.path.expanduser(wanted.folder)).absolute() if wanted.folder else None  # noqa: PTH111
    match wanted.name:
        case "rapl":
            meter = rapl.open_rapl(folder or rapl.POWERCAP)
        case "amdgpu":
            meter = amd.open_amd(folder or amd.SYSFS, only_in_use)
        case "nvml":
            meter = nvidia.open_nvidia(only_in_use)
        case _:
            meter = apple.open_apple()
    poller = Poller(meter)
    poller.start()
    return poller


def _what_is_missing(pollers: list[Poller], runs_on: RunsOn) -> str | None:
    notes = [note for poller in pollers for note in poller.left_out]
    if not any(poller.meter.covers_cpu for poller in pollers):
        notes.append("the CPU is not counted")
    elif runs_on == "gpu" and all(poller.meter.name == "rapl" for poller in pollers):
        notes.append("a separate GPU is not counted")
    return "; ".join(notes) or None
