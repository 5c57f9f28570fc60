"""Takes a child's rights away. Whatever can be built ahead is built once, in the server."""

import ctypes
import math
import os
import resource
import signal
import sys
from typing import Any

from . import wire

_PR_SET_PDEATHSIG = 1
_PR_SET_SECCOMP = 22
_PR_SET_NO_NEW_PRIVS = 38
_SECCOMP_MODE_FILTER = 2
_LANDLOCK_RESTRICT_SELF = 446  # the same on every architecture
_BPF_INSTRUCTION_BYTES = 8


class _FilterProgram(ctypes.Structure):
    _fields_ = (("length", ctypes.c_ushort), ("instructions", ctypes.c_char_p))


class Confinement:
    def __init__(self, settings: dict[str, Any]) -> None:
        self.confined: bool = settings["confined"]
        self._ruleset_fd: int | None = settings.get("ruleset_fd")
        self._server_pid = os.getpid()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if sys.platform == "linux":
            libc = ctypes.CDLL(None, use_errno=True)
            self._prctl, self._syscall = libc.prctl, libc.syscall
            self._prctl.argtypes = (ctypes.c_int, *[ctypes.c_ulong] * 4)
            self._syscall.argtypes = (ctypes.c_long,) * 3
        if self._ruleset_fd is not None:
            program = settings["syscall_filter"]
            self._filter = _FilterProgram(len(program) // _BPF_INSTRUCTION_BYTES, program)
            _check(self._prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))

    def apply(self, limit_seconds: float) -> None:
        if sys.platform == "linux":
            _check(self._prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0))
            _lower(resource.RLIMIT_AS, wire.MEMORY_BYTES)
        elif self.confined:
            _lower(resource.RLIMIT_NPROC, 0)  # the server's sandbox-exec profile must allow forks
        if os.getppid() != self._server_pid:
            raise ProcessLookupError("the server has gone")
        _lower(resource.RLIMIT_CPU, math.ceil(limit_seconds) + 2)  # should the watch fail
        _lower(resource.RLIMIT_FSIZE, wire.FILE_BYTES)
        if self._ruleset_fd is not None:
            _check(self._syscall(_LANDLOCK_RESTRICT_SELF, self._ruleset_fd, 0))
            os.close(self._ruleset_fd)
        _lower(resource.RLIMIT_NOFILE, wire.MOST_OPEN_FILES)
        if self._ruleset_fd is not None:
            address = ctypes.addressof(self._filter)
            _check(self._prctl(_PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, address, 0, 0))


def _lower(kind: int, limit: int) -> None:
    ceiling = resource.getrlimit(kind)[1]
    if ceiling != resource.RLIM_INFINITY:
        limit = min(limit, ceiling)
    resource.setrlimit(kind, (limit, limit))


def _check(result: int) -> None:
    if result != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
