"""Processes for work that a few characters can make endless: formulas, and schemas' patterns.

In this process such work could not be stopped, and would let no other thread run. A worker is
killed by its own CPU time. It reads a line of JSON that ends with its seconds, and writes one back.
"""

import atexit
import json
import os
import queue
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from pytest_thinkbudget.errors import ThinkBudgetError

MOST_PROCESSES = 4  # of one program; a further one starts only while all the others are busy


class Workers:
    """Thread-safe."""

    def __init__(self, program: str, remedy: str) -> None:
        self._program, self._remedy = program, remedy
        self._idle: queue.LifoQueue[_WorkerProcess] = queue.LifoQueue()
        for _ in range(MOST_PROCESSES):
            self._idle.put(worker := _WorkerProcess(Path(__file__).with_name(program)))
            atexit.register(worker.close)

    def ask(self, *request: object, cpu_seconds: float) -> list[Any] | None:
        """None if the time ran out."""
        line = json.dumps([*request, cpu_seconds]).encode() + b"\n"
        worker = self._idle.get()
        try:
            for _ in range(2):  # a process that something else killed says nothing of the answer
                if (reply := worker.exchange(line)).endswith(b"\n"):
                    return list(json.loads(reply))
                if (status := worker.close()) == -signal.SIGPROF:
                    return None
        except BaseException:  # or the next request would get this one's reply
            worker.close()
            raise
        finally:
            self._idle.put(worker)
        raise ThinkBudgetError(
            f"The grader's process {self._program} ended with status {status}. Check that "
            f"memory is free, and {self._remedy}."
        )


class _WorkerProcess:
    """Starts when first asked, and again after a request has killed it."""

    def __init__(self, program: Path) -> None:
        self._program = program
        self._process: subprocess.Popen[bytes] | None = None

    def exchange(self, request: bytes) -> bytes:
        if self._process is None:
            self._process = subprocess.Popen(
                [sys.executable, "-P", str(self._program)],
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
