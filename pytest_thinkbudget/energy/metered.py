"""The ledger of a real meter. A step is priced once every domain has ticked after it."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from pytest_thinkbudget.energy.busy import BusyWatch
from pytest_thinkbudget.energy.figures import EnergyReport, Idle
from pytest_thinkbudget.energy.ledger import IDLE_SECONDS, Account, Ledger, Shares, known, use_of
from pytest_thinkbudget.energy.meters.meter import MeterError
from pytest_thinkbudget.energy.poller import Poller

WAIT_SECONDS = 0.01
BUSY_GPU_PERCENT = 20  # a desktop's own drawing stays below this
GPU_LOAD_WINDOW_SECONDS = 1.0  # the longest time over which a card averages its load


class _Step(NamedTuple):
    end: float
    shares: Shares
    weight: float


class MeteredLedger(Ledger):
    basis = "measured"
    _watch: BusyWatch

    def __init__(
        self,
        pollers: Sequence[Poller],
        watch: BusyWatch,
        note: str | None = None,
        clock: Callable[[], float] = time.perf_counter,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        super().__init__(note, watch, clock)
        self.meter = " + ".join(poller.label for poller in pollers)
        self.covers_cpu = any(poller.meter.covers_cpu for poller in pollers)
        self._pollers = pollers
        self._traces = [trace for poller in pollers for trace in poller.traces]
        self._sleep = sleep
        self._unpriced: deque[_Step] = deque()
        self._priced_until = self._hurried_at = self._booked_until

    def is_priced(self, accounts: Iterable[Account]) -> bool:
        self._price_what_is_final()
        ended_at = max((account.ended_at for account in accounts), default=self._priced_until)
        if ended_at <= self._priced_until:
            return True
        # Only once: decoding may be going on, and a slow counter ticks no sooner for being read.
        if ended_at > self._hurried_at:
            self._hurry()
        return False

    def check_idle(self, force: bool = False) -> Idle:
        return super().check_idle(force=True)

    def report(self) -> EnergyReport:
        self._rest_until_priced()
        report = super().report()
        self.rest()  # the wait is no reply's
        faults = [f"{t.domain.name}: {t.fault}" for t in self._traces if t.fault]
        if report.total_joules is None and faults:
            return replace(report, note=f"joules are missing for part of the run ({faults[0]})")
        return report

    def close(self) -> None:
        for poller in self._pollers:
            poller.stop()

    def _price(self, shares: Shares, weight: float, seconds: float) -> None:
        self._unpriced.append(_Step(self._booked_until, tuple(shares), weight))
        self._price_what_is_final()
        if use_of(shares) == "between":
            self._hurry()  # work may start at any moment, and should not share a tick with a rest

    def _price_what_is_final(self) -> None:
        now = self._clock()
        final_until = min([trace.final_until(now) for trace in self._traces])
        while self._unpriced and self._unpriced[0].end <= final_until:
            end, shares, weight = self._unpriced.popleft()
            joules = sum([trace.take_joules(self._priced_until, end) for trace in self._traces])
            self._charge(shares, joules / weight)
            self._priced_until = end

    def _hurry(self) -> None:
        self._hurried_at = self._booked_until
        for poller in self._pollers:
            poller.hurry()

    def _rest_until_priced(self) -> None:
        self.rest()
        while not self.is_priced([self._between]):
            self._wait(WAIT_SECONDS)

    def _wait(self, seconds: float) -> None:
        """Sleep, and have the meter read often: a tick seen late would be charged to later work."""
        until = self._clock() + seconds
        while self._clock() < until:
            self._hurry()
            self._sleep(WAIT_SECONDS)

    def _look_while_resting(self) -> Idle:
        self._rest_until_priced()  # the tick that holds the last of the work
        self.rest()
        window = Account("between")
        cpu_busy = self._watch.is_busy_during(lambda: self._wait(IDLE_SECONDS))
        self.spend([(window, 1.0)])
        gpu_busy = self._is_gpu_loaded()
        if gpu_busy:  # perhaps still by our own work
            self._wait(GPU_LOAD_WINDOW_SECONDS)
            gpu_busy = self._is_gpu_loaded()
        self._watch.gpu_busy = gpu_busy
        self._rest_until_priced()
        self.rest()
        return Idle(watts=known(window.joules / window.seconds), busy=cpu_busy or gpu_busy)

    def _is_gpu_loaded(self) -> bool:
        try:
            return any(each.meter.read_load_percent() > BUSY_GPU_PERCENT for each in self._pollers)
        except MeterError:
            return False  # not every card reports its load
