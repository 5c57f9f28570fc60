"""Tells whether other programs load the machine, which would show in joules and seconds."""

import contextlib
import os
import time
from collections.abc import Callable
from typing import NamedTuple

MIN_LOOK_SECONDS = 1.0
# Listing processes is slow where there are many, so it is given this part of the time at most.
MAX_OVERHEAD = 0.001


class CpuUse(NamedTuple):
    at: float
    others_seconds: float  # only differences mean anything


def read_cpu_use(root_pid: int) -> CpuUse:
    """The CPU time of everything outside the process tree of `root_pid`."""
    import psutil

    tree = []
    with contextlib.suppress(psutil.Error):
        root = psutil.Process(root_pid)
        tree = [root, *root.children(recursive=True)]
    own_seconds = 0.0
    for process in tree:
        with contextlib.suppress(psutil.Error):
            # A child that has ended lives on in its parent's children_user and children_system.
            own_seconds += sum(process.cpu_times()[:4])
    machine = psutil.cpu_times()
    return CpuUse(
        time.perf_counter(),
        machine.user + machine.system + getattr(machine, "nice", 0.0) - own_seconds,
    )


class BusyWatch:
    """Samples other programs' CPU use: now and then during work, and over the whole of a rest."""

    def __init__(self, read: Callable[[], CpuUse], only_at_rest: bool = False) -> None:
        self._read = read
        self._only_at_rest = only_at_rest
        self._busy_cores = max(0.5, 0.05 * (os.cpu_count() or 1))
        self._busy = False
        self.gpu_busy = False  # at the latest rest: during work a GPU's load is our own
        self._last = read()
        self._next_look_at = self._last.at + MIN_LOOK_SECONDS

    def is_busy(self, now: float) -> bool:
        """The latest verdict, renewed when it is due."""
        if now >= self._next_look_at and not self._only_at_rest:
            self._look()
        return self._busy or self.gpu_busy

    def is_busy_during(self, rest: Callable[[], object]) -> bool:
        self._last = self._read()
        rest()
        self._look()
        return self._busy

    def _look(self) -> None:
        started = time.thread_time()
        before, self._last = self._last, self._read()
        others_seconds = self._last.others_seconds - before.others_seconds
        self._busy = others_seconds > self._busy_cores * (self._last.at - before.at)
        pause = max(MIN_LOOK_SECONDS, (time.thread_time() - started) / MAX_OVERHEAD)
        self._next_look_at = self._last.at + pause
