"""Processes for work that a few characters can make endless: formulas, and schemas' patterns.

In this process such work could not be stopped, and would let no other thread run. A worker is
killed by its own CPU time, which each call is sent with.
"""

import atexit
import os
import queue
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import TypeVar

from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.rpc import Peer

T = TypeVar("T")

MOST_PROCESSES = 4  # of one module; a further one starts only while all the others are busy


class Workers:
    """Runs the functions of one module. Thread-safe."""

    def __init__(self, prepare: Callable[[], None], remedy: str) -> None:
        """`prepare` is a function of that module. Each process runs it first, off the clock."""
        self._module, self._remedy = prepare.__module__, remedy
        self._idle: queue.LifoQueue[_WorkerProcess] = queue.LifoQueue()
        for _ in range(MOST_PROCESSES):
            self._idle.put(worker := _WorkerProcess(self._module, prepare.__name__))
            atexit.register(worker.close)

    def run(self, function: Callable[..., T], *arguments: object, cpu_seconds: float) -> T:
        """Raises TimeoutError if the time runs out."""
        worker = self._idle.get()
        peer = Peer(lambda call: worker.send(b"%f %b" % (cpu_seconds, call)))
        try:
            for _ in range(2):  # a process that something else killed says nothing of the answer
                result = peer.call(function, *arguments)
                if (line := worker.receive()).endswith(b"\n"):
                    break
                if (status := worker.close()) == -signal.SIGPROF:
                    raise TimeoutError
            else:
                raise ThinkBudgetError(
                    f"The process for {self._module} ended with status {status}. Check that "
                    f"memory is free, and {self._remedy}."
                )
        except BaseException:  # or the next call would get this one's result
            worker.close()
            raise
        finally:
            self._idle.put(worker)
        peer.receive(line)
        return result.result()


class _WorkerProcess:
    """Starts when first called, and again after a call has killed it."""

    def __init__(self, module: str, prepare: str) -> None:
        self._command = [sys.executable, "-P", "-m", __name__, module, prepare]
        self._process: subprocess.Popen[bytes] | None = None

    def send(self, line: bytes) -> None:
        if self._process is None:
            self._process = subprocess.Popen(
                self._command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                # The order of SymPy's sets must not differ between runs.
                env=_inherited() | {"PYTHONHASHSEED": "0", "OPENBLAS_NUM_THREADS": "1"},
                start_new_session=True,  # Ctrl-C is for the parent; this ends when its input does
            )
        assert self._process.stdin
        with suppress(BrokenPipeError):
            self._process.stdin.write(line)
            self._process.stdin.flush()

    def receive(self) -> bytes:
        stream = self._process and self._process.stdout
        return stream.readline() if stream else b""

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


def _serve(module_name: str, prepare: str) -> None:
    results, sys.stdout = sys.stdout.buffer, sys.stderr
    module = import_module(module_name)
    getattr(module, prepare)()
    parent = Peer(results.write, module)
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    for line in sys.stdin.buffer:
        cpu_seconds, _, call = line.partition(b" ")
        signal.setitimer(signal.ITIMER_PROF, float(cpu_seconds))  # It kills even inside C code.
        parent.receive(call)
        results.flush()


if __name__ == "__main__":
    _serve(*sys.argv[1:])
