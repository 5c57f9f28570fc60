"""A file of JSON lines that only grows, and that a kill or a full disk cannot spoil."""

import mmap
import os
from pathlib import Path

import msgspec

from pytest_thinkbudget.errors import ThinkBudgetError


def write_failure(path: Path, error: OSError) -> ThinkBudgetError:
    return ThinkBudgetError(
        f"Cannot write {path}: {error.strerror}. What was finished is kept: make room or fix "
        f"the permissions, then run again with --think-resume={path.parent}."
    )


class LineFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            # Unbuffered, so that a line is in the kernel's hands once it is appended.
            self._file = path.open("a+b", buffering=0)
            self._size = self._file.seek(0, os.SEEK_END)
            self._mend_last_line()
        except OSError as error:
            raise write_failure(path, error) from error

    def append(self, line: bytes) -> tuple[int, int]:
        """Returns the line's offset and size."""
        offset, rest = self._size, line + b"\n"
        try:
            while rest:
                rest = rest[self._file.write(rest) :]
        except OSError as error:
            self._file.truncate(offset)
            raise write_failure(self.path, error) from error
        self._size += len(line) + 1
        return offset, len(line) + 1

    def read(self, offset: int, size: int) -> bytes:
        self._file.seek(offset)
        return self._file.read(size)

    def close(self) -> None:
        self._file.close()

    def _mend_last_line(self) -> None:
        """Drop a last line that was torn. One that only lacks its line end is kept."""
        if not self._size:
            return
        with mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            whole = content.rfind(b"\n") + 1
            last = content[whole:]
        if not last:
            return
        try:
            msgspec.json.decode(last)
        except (msgspec.DecodeError, UnicodeDecodeError):
            self._size = self._file.truncate(whole)
        else:
            self.append(b"")
