"""What the grader, the fork server and its children say to each other.

Jobs go down as marshal data. A child runs untrusted code, so its report comes back as plain tagged
bytes, which the grader never unmarshals.
"""

import mmap
import struct
from collections.abc import Iterator

REQUEST = struct.Struct("<Id?")  # the job's bytes, its time limit in seconds, background
REPLY = struct.Struct("<IBi")  # the report's bytes, how the child ended, its exit code
_LENGTH = struct.Struct("<I")

# How a child ended.
EXITED, TIMED_OUT, OVER_MEMORY, OVER_DISK, OVER_THREADS = range(5)

# The tags of a report's entries.
STARTED = b"S"  # confinement is in place
PASSED = b"P"  # one test ran to its end
FAILED = b"F"
NO_CODE = b"N"  # the reply holds nothing to run
DIGEST = b"D"
RESULT = b"R"

MEMORY_BYTES = 2 << 30
DISK_BYTES = 64 << 20
FILE_BYTES = 16 << 20
MOST_FILES = 1000
MOST_OPEN_FILES = 64
MOST_THREADS = 64
REPORT_BYTES = 64 << 20


class Report:
    """Memory that a child shares with the server.

    It has no file descriptor, so nothing that an answer prints or writes can land in it, and what
    was entered outlasts a crash.
    """

    def __init__(self) -> None:
        self.memory = mmap.mmap(-1, REPORT_BYTES)
        self.memory.seek(_LENGTH.size)

    def add(self, tag: bytes, content: bytes = b"") -> None:
        self.memory.write(tag + _LENGTH.pack(len(content)) + content)
        _LENGTH.pack_into(self.memory, 0, self.memory.tell() - _LENGTH.size)

    def written(self) -> memoryview:
        (length,) = _LENGTH.unpack_from(self.memory)
        return memoryview(self.memory)[_LENGTH.size : _LENGTH.size + length]


def entries(report: bytes) -> Iterator[tuple[bytes, bytes]]:
    position = 0
    while (start := position + 1 + _LENGTH.size) <= len(report):
        end = start + _LENGTH.unpack_from(report, position + 1)[0]
        yield report[position : position + 1], report[start:end]
        position = end
