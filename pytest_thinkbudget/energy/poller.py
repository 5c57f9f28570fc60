"""Reads a meter in the background, so that a long step misses no wrap and waits for no read."""

import contextlib
import threading
import time

from pytest_thinkbudget.energy.meters.meter import Meter, MeterError
from pytest_thinkbudget.energy.trace import Trace

FIRST_TICK_SECONDS = 2.5
HURRY_FACTOR = 10  # how much more often the meter may be read while someone waits for a tick
HURRY_CPU_SHARE = 0.02  # unless it then takes more of a core than this, and shows as idle power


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
