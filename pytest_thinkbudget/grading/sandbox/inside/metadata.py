"""Changes the mode and times of files in an answer's own folder, on its behalf.

Neither Landlock nor seccomp can limit chmod and utime to one folder, so a child may call neither.
It names one of its open files to the server, which holds on to that very file, sees where it is,
and only then changes it. So no link or rename can lead the change outside.
"""

# pathlib would make the server larger, and so every fork slower.
# ruff: noqa: PTH101, PTH115

import _thread
import contextlib
import errno
import os
import stat
import struct
import time
from typing import Any

_REQUEST = struct.Struct("<iiqq")  # the child's descriptor, a mode or _TIMES, two times in ns
_TIMES = -1
_PERMISSIONS = 0o777


class MetadataPipes:
    """For one job, so that what a child leaves in them cannot reach the next."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self.requests, self._ask = os.pipe()
        self._replies, self._reply = os.pipe()
        os.set_blocking(self._reply, False)  # the child may never read
        self._turn = _thread.allocate_lock()

    def close(self) -> None:
        for descriptor in (self.requests, self._ask, self._replies, self._reply):
            os.close(descriptor)

    def answer(self, child_pid: int) -> None:
        """In the server, once `requests` can be read. The request may be any bytes."""
        code = 0
        try:
            self._change(child_pid, *_REQUEST.unpack(os.read(self.requests, _REQUEST.size)))
        except (OSError, OverflowError, struct.error) as error:
            code = getattr(error, "errno", None) or errno.EINVAL
        with contextlib.suppress(BlockingIOError):
            os.write(self._reply, bytes([code]))

    def _change(self, child_pid: int, theirs: int, mode: int, atime_ns: int, mtime_ns: int) -> None:
        ours = os.open(f"/proc/{child_pid}/fd/{theirs}", os.O_PATH)
        try:
            held = f"/proc/self/fd/{ours}"
            is_inside = os.readlink(held).startswith(self._folder + os.sep)
            found = os.fstat(ours)
            # A link, or a file with a second name, might lead outside.
            is_plain = stat.S_ISDIR(found.st_mode) or (
                stat.S_ISREG(found.st_mode) and found.st_nlink == 1
            )
            if not (is_inside and is_plain):
                raise PermissionError(errno.EPERM, "outside")
            if mode == _TIMES:
                os.utime(held, ns=(atime_ns, mtime_ns))
            else:
                os.chmod(held, mode & _PERMISSIONS)
        finally:
            os.close(ours)

    def install(self) -> None:
        """In the child. shutil and pathlib go through these functions too."""
        os.close(self.requests)
        os.close(self._reply)
        vars(os).update(chmod=self._chmod, fchmod=self._chmod, utime=self._utime)

    def _chmod(self, path: Any, mode: int, **where: Any) -> None:
        self._request(path, (mode & _PERMISSIONS, 0, 0), **where)

    def _utime(self, path: Any, times: Any = None, *, ns: Any = None, **where: Any) -> None:
        if ns is None:
            ns = [round(seconds * 10**9) for seconds in times or (time.time(),) * 2]
        self._request(path, (_TIMES, *ns), **where)

    def _request(
        self,
        path: Any,
        change: tuple[int, ...],
        dir_fd: int | None = None,
        follow_symlinks: bool = True,
    ) -> None:
        flags = os.O_PATH | (0 if follow_symlinks else os.O_NOFOLLOW)
        file = os.dup(path) if isinstance(path, int) else os.open(path, flags, dir_fd=dir_fd)
        try:
            with self._turn:
                os.write(self._ask, _REQUEST.pack(file, *change))
                (code,) = os.read(self._replies, 1)
        finally:
            os.close(file)
        if code:
            raise OSError(code, os.strerror(code), path)
