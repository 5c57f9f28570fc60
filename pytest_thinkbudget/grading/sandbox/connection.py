"""Starts one fork server and exchanges jobs with it."""

import contextlib
import marshal
import os
import select
import signal
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pytest_thinkbudget.grading.sandbox import paths
from pytest_thinkbudget.grading.sandbox.inside import scratch, wire

_START = """
import marshal, os, sys
# Children must inherit the seeded generator, so `random` may not arrange to reseed after a fork.
register, os.register_at_fork = os.register_at_fork, lambda **_: None
import random
os.register_at_fork = register
package = sys.modules["thinkbudget_sandbox"] = type(sys)("thinkbudget_sandbox")
package.__path__ = [sys.argv.pop()]
from thinkbudget_sandbox.server import main
main(marshal.loads(bytes.fromhex(os.environ.pop("SETTINGS"))))
"""
_ENVIRONMENT = {
    "PYTHONHASHSEED": "0",
    "PYTHONUTF8": "1",
    "TZ": "UTC",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "VECLIB_MAXIMUM_THREADS": "1",
    "MALLOC_ARENA_MAX": "1",  # each thread's arena would count against the memory limit
    "LD_BIND_NOW": "1",  # or every child would look up the same symbols again
}
_NEEDED_TO_START = ("LD_LIBRARY_PATH", "PYTHONHOME")
# A server that is merely short of CPU time must never reach this: 100 times the job's limit.
_STALL_FACTOR = 100


class ServerLostError(Exception):
    """The server died or stalled, or could not be started. It says nothing about the job."""


@dataclass(frozen=True)
class Outcome:
    entries: list[tuple[bytes, bytes]]
    ending: int  # wire.EXITED, or the limit that the child broke
    exit_code: int

    @property
    def timed_out(self) -> bool:
        return self.ending == wire.TIMED_OUT

    def contents(self, tag: bytes) -> list[bytes]:
        return [content for entry_tag, content in self.entries if entry_tag == tag]


class Connection:
    """For one thread at a time, except that any thread may call `kill`."""

    def __init__(self, *, confined: bool, library: str | None) -> None:
        self._scratch = Path(tempfile.mkdtemp(prefix="thinkbudget-")).resolve()
        try:
            self._start(confined, library)
        except (OSError, RuntimeError, ValueError) as error:  # from Landlock and seccomp too
            scratch.remove(str(self._scratch))
            raise ServerLostError(str(error).partition("\n")[0]) from error

    def _start(self, confined: bool, library: str | None) -> None:
        folder = str(self._scratch)
        inherited = {name: os.environ[name] for name in _NEEDED_TO_START if name in os.environ}
        settings: dict[str, Any] = {
            "confined": confined,
            "library": library,
            "scratch": folder,
            "import_paths": paths.package_folders() if confined else _whole_import_path(),
            "start_only_variables": list(inherited),
        }
        command = [sys.executable, "-B", "-P", "-S", "-c", _START, str(paths.INSIDE)]
        descriptors = []
        if confined and sys.platform == "darwin":
            from pytest_thinkbudget.grading.sandbox import macos

            command = macos.command_prefix(paths.readable_paths(), self._scratch) + command
        elif confined:
            from pytest_thinkbudget.grading.sandbox import linux

            settings["syscall_filter"] = linux.syscall_filter()
            settings["ruleset_fd"] = linux.file_ruleset(paths.readable_paths(), self._scratch)
            descriptors.append(settings["ruleset_fd"])
        own = {"HOME": folder, "TMPDIR": folder, "SETTINGS": marshal.dumps(settings).hex()}
        try:
            self._process = subprocess.Popen(
                command,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                cwd=self._scratch,
                env=_ENVIRONMENT | inherited | own,
                pass_fds=descriptors,
                process_group=0,  # Ctrl-C is for the grader to handle
            )
        finally:
            for descriptor in descriptors:
                os.close(descriptor)
        assert self._process.stdin
        assert self._process.stdout
        self._requests, self._replies = self._process.stdin, self._process.stdout
        self._poll = select.poll()
        self._poll.register(self._replies, select.POLLIN)

    def run(self, job: dict[str, Any], limit_seconds: float, background: bool) -> Outcome:
        payload = marshal.dumps(job)
        header = wire.REQUEST.pack(len(payload), limit_seconds, background)
        message = memoryview(header + payload)
        with contextlib.suppress(BrokenPipeError):  # the read below reports it
            while message:
                message = message[self._requests.write(message) :]
        stall_seconds = _STALL_FACTOR * max(limit_seconds, 1)
        length, ending, exit_code = wire.REPLY.unpack(self._read(wire.REPLY.size, stall_seconds))
        return Outcome(list(wire.entries(self._read(length, stall_seconds))), ending, exit_code)

    def _read(self, count: int, stall_seconds: float) -> bytes:
        received = bytearray()
        while len(received) < count:
            if not self._poll.poll(min(stall_seconds * 1000, 2**31 - 1)):
                raise ServerLostError(f"its server was silent for {stall_seconds:.0f} s")
            if not (chunk := self._replies.read(count - len(received))):
                raise ServerLostError(self._cause_of_death())
            received += chunk
        return bytes(received)

    def _cause_of_death(self) -> str:
        assert self._process.stderr
        self.kill()
        lines = self._process.stderr.read().decode(errors="replace").splitlines()
        return lines[-1] if lines else "its server was killed"

    def kill(self) -> None:
        if self._process.returncode is None:  # until it is reaped, its id cannot be reused
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def close(self) -> None:
        self.kill()
        with self._process:  # closes the pipes and reaps it
            pass
        with contextlib.suppress(OSError):
            scratch.remove(str(self._scratch))


def _whole_import_path() -> list[str]:
    return [str(Path(entry).resolve()) for entry in sys.path]
