"""Holds a long-running child to its limits, in ways that do not depend on the machine's load."""

import sys

from . import scratch, wire

POLL_SECONDS = 0.05


class Watch:
    def __init__(self, pid: int, limit_seconds: float, folder: str) -> None:
        import psutil  # most children end before the first look, and it makes forks slower

        self._psutil = psutil
        self._child = psutil.Process(pid)
        self._limit_seconds = limit_seconds
        self._folder = folder
        self._cpu_seconds = 0.0
        self._asleep_seconds = 0.0

    def broken_limit(self) -> int | None:
        """Call this once every POLL_SECONDS."""
        try:
            if self._child.num_threads() > wire.MOST_THREADS:
                return wire.OVER_THREADS
            if self._child.memory_info().rss > wire.MEMORY_BYTES:  # macOS has no such rlimit
                return wire.OVER_MEMORY
            self._count_time()
        except self._psutil.Error:
            return None  # the child or one of its threads has just ended
        if self._cpu_seconds + self._asleep_seconds > self._limit_seconds:
            return wire.TIMED_OUT
        return wire.OVER_DISK if scratch.is_overfull(self._folder) else None

    def _count_time(self) -> None:
        times = self._child.cpu_times()
        spent_seconds = times.user + times.system - self._cpu_seconds
        self._cpu_seconds += spent_seconds
        # macOS calls every live process running, so there only a lack of progress shows sleep.
        asleep = spent_seconds < 0.001 if sys.platform == "darwin" else not self._wants_a_core()
        if asleep:
            self._asleep_seconds += max(0.0, POLL_SECONDS - spent_seconds)

    def _wants_a_core(self) -> bool:
        busy = (self._psutil.STATUS_RUNNING, self._psutil.STATUS_DISK_SLEEP)
        threads = self._child.threads()
        return any(self._psutil.Process(thread.id).status() in busy for thread in threads)
