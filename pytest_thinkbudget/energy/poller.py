"""Reads a meter in the background, so that a long step misses no wrap and waits for no read."""

import contextlib
import math
import threading
import time
from collections import deque

from pytest_thinkbudget.energy.meters.meter import Domain, EnergyLostError, Meter, MeterError

FIRST_TICK_SECONDS = 2.5
HURRY_FACTOR = 10  # how much more often the meter may be read while someone waits for a tick
HURRY_CPU_SHARE = 0.02  # unless it then takes more of a core than this, and shows as idle power
# The slowest healthy counters tick every 2 s. A longer silence may also hide a wrap.
FROZEN_SECONDS = 5.0


class Trace:
    """One domain's power over time, as far as its ticks reveal it.

    The poller's thread calls `sample` and the engine's the rest. They share only an atomic deque.
    """

    def __init__(self, domain: Domain) -> None:
        self.domain = domain
        self.known_until = -math.inf  # the time of the latest tick
        self.fault: str | None = None  # why energy first went unknown
        self._read_error: str | None = None
        # (end, watts); each begins where the one before ends. Unknown power is NaN.
        self._spans: deque[tuple[float, float]] = deque()

    @property
    def has_ticked(self) -> bool:
        return self.known_until > -math.inf

    @property
    def why_silent(self) -> str:
        return self._read_error or "its counter is frozen"

    def sample(self, now: float) -> None:
        """A tick's energy is spread evenly over the time since the tick before."""
        at = now - self.domain.lag_seconds
        if at <= self.known_until:
            return
        try:
            joules = self.domain.read(now)
        except EnergyLostError as error:
            joules, self.fault = math.nan, self.fault or str(error)
        except MeterError as error:
            self._read_error = str(error)  # if it passes, the next reading makes up for it
            return
        if joules != 0:
            seconds = at - self.known_until
            if self.has_ticked and seconds > FROZEN_SECONDS:
                self.fault = self.fault or f"it gave no reading for {seconds:.0f} s"
            self._spans.append((at, joules / seconds if seconds <= FROZEN_SECONDS else math.nan))
            self.known_until = at
        self._read_error = None

    def final_until(self, now: float) -> float:
        """Energy up to this time is known, or never will be."""
        silent_seconds = now - self.domain.lag_seconds - self.known_until
        return now if silent_seconds > FROZEN_SECONDS else self.known_until

    def take_joules(self, start: float, end: float) -> float:
        """The energy of a period, or NaN. Periods are asked for in order, and then forgotten."""
        joules = 0.0
        if end <= start:
            return joules
        while self._spans:
            span_end, watts = self._spans[0]
            if span_end > start:
                joules += watts * (min(span_end, end) - start)
                if span_end >= end:
                    return joules
                start = span_end
            self._spans.popleft()
        self.fault = self.fault or self.why_silent
        return math.nan


class Poller:
    def __init__(self, meter: Meter) -> None:
        self.meter = meter
        self.traces = [Trace(domain) for domain in meter.domains]
        self.left_out: list[str] = []  # optional domains that do not count, each with the reason
        self._wanted = threading.Event()
        self._stopped = False
        self._thread = threading.Thread(target=self._run, name="energy meter", daemon=True)

    @property
    def label(self) -> str:
        return f"{self.meter.name} ({', '.join(trace.domain.name for trace in self.traces)})"

    def start(self) -> None:
        """Wait until every domain has ticked: only from then on is its energy known."""
        self._thread.start()
        deadline = time.perf_counter() + FIRST_TICK_SECONDS
        while time.perf_counter() < deadline and not all(t.has_ticked for t in self.traces):
            self.hurry()
            time.sleep(self.meter.poll_seconds / HURRY_FACTOR)
        for trace in [trace for trace in self.traces if not trace.has_ticked]:
            if not trace.domain.optional:
                self.stop()
                raise MeterError(f"{self.meter.name} {trace.domain.name}: {trace.why_silent}")
            self.left_out.append(f"{trace.domain.name} is left out: {trace.why_silent}")
            self.traces = [other for other in self.traces if other is not trace]

    def hurry(self) -> None:
        """Ask for a reading now, so that the edge of a piece of work is sharp."""
        self._wanted.set()

    def stop(self) -> None:
        self._stopped = True
        self.hurry()
        self._thread.join(timeout=1.0)  # a driver that hangs must not hang the run

    def _run(self) -> None:
        poll_seconds = self.meter.poll_seconds
        while not self._stopped:
            self._wanted.clear()
            cpu_before = time.thread_time()
            for trace in self.traces:
                trace.sample(time.perf_counter())
            affordable_pause = min(
                (time.thread_time() - cpu_before) / HURRY_CPU_SHARE, poll_seconds
            )
            soonest = time.perf_counter() + max(poll_seconds / HURRY_FACTOR, affordable_pause)
            if self._wanted.wait(poll_seconds):
                time.sleep(max(0.0, soonest - time.perf_counter()))
        with contextlib.suppress(MeterError):
            self.meter.close()
