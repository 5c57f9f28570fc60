"""Talks to the process that compares formulas.

SymPy can work for hours on a few characters, and math-verify's own time limit needs the main
thread and counts wall time. A process of its own can be stopped from anywhere, by its CPU time.
"""

import atexit
import functools
import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

from pytest_thinkbudget.errors import ThinkBudgetError

CPU_SECONDS = 5.0


class FormulaProcess:
    """Starts when first asked, and again after a formula has killed it."""

    def __init__(self, cpu_seconds: float = CPU_SECONDS) -> None:
        self._cpu_seconds = cpu_seconds
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None

    def compare(self, formula: str, gold: str | None) -> tuple[str | None, bool] | None:
        """The standard form, if it parses, and whether it equals the gold; None if time ran out."""
        request = json.dumps([formula, gold, self._cpu_seconds]).encode() + b"\n"
        with self._lock:
            for _ in range(2):  # a process that something else killed says nothing of the answer
                try:
                    reply = self._exchange(request)
                except BaseException:  # or the next formula would get this one's reply
                    self.close()
                    raise
                if reply.endswith(b"\n"):
                    standard, equal = json.loads(reply)
                    return standard, equal
                status = self.close()
                if status == -signal.SIGPROF:
                    return None
        raise ThinkBudgetError(
            f"The process that compares formulas ended with status {status}. Check that "
            "memory is free, and install math-verify again."
        )

    def _exchange(self, request: bytes) -> bytes:
        if self._process is None:
            self._process = subprocess.Popen(
                [sys.executable, "-P", str(Path(__file__).with_name("formula_worker.py"))],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                # The order of SymPy's sets must not differ between runs.
                env=_inherited() | {"PYTHONHASHSEED": "0", "OPENBLAS_NUM_THREADS": "1"},
                start_new_session=True,  # Ctrl-C is for the parent; this ends when its input does
            )
        assert self._process.stdin
        assert self._process.stdout
        with suppress(BrokenPipeError):
            self._process.stdin.write(request)
            self._process.stdin.flush()
        return bytes(self._process.stdout.readline())

    def close(self) -> int | None:
        """Ends the process, if there is one, and gives its exit status."""
        process, self._process = self._process, None
        if process is None:
            return None
        with suppress(BrokenPipeError), process:
            process.kill()
        return process.wait()


def _inherited() -> dict[str, str]:
    """What Python needs to start. A process that parses a model's text gets no API key."""
    needed = ("PYTHON", "LD_", "DYLD_", "HOME", "PATH")
    return {name: value for name, value in os.environ.items() if name.startswith(needed)}


_shared = FormulaProcess()
atexit.register(_shared.close)
compare_with_math_verify = functools.lru_cache(maxsize=4096)(_shared.compare)
