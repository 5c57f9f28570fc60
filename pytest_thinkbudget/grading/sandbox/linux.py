"""Linux: a Landlock ruleset for files, and a seccomp filter for everything else.

Only the file rules of Landlock's first version are relied on, so any kernel that has it will do.
"""

import contextlib
import ctypes
import errno
import fcntl
import functools
import os
import socket
import tempfile
import termios
from pathlib import Path

from pytest_thinkbudget.grading.sandbox.paths import Readable

_CLONE_THREAD = 0x10000
_SOCKET_TYPE_MASK = 0xF

# Whatever is not listed is refused. Calls that an architecture lacks are skipped by libseccomp.
_ALLOWED = """
    read readv pread64 write writev pwrite64 lseek close close_range dup dup2 dup3 pipe pipe2
    fsync fdatasync ftruncate sendfile getdents getdents64 getcwd chdir fchdir umask
    stat lstat fstat newfstatat statx access faccessat faccessat2 readlink readlinkat
    mkdir mkdirat rmdir unlink unlinkat rename renameat renameat2 symlink symlinkat
    mmap munmap mremap mprotect brk madvise msync mbind
    rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigsuspend rt_sigtimedwait
    sigaltstack restart_syscall alarm setitimer getitimer pause
    futex set_robust_list set_tid_address rseq sched_yield sched_getaffinity getcpu
    clock_gettime clock_getres clock_nanosleep nanosleep gettimeofday time times getrusage
    poll ppoll select pselect6 epoll_create1 epoll_ctl epoll_wait epoll_pwait eventfd2
    sendto recvfrom getsockname shutdown
    getpid getppid gettid getuid geteuid getgid getegid getrlimit getpriority
    uname sysinfo getrandom exit exit_group
"""


@functools.cache
def syscall_filter() -> bytes:
    """The filter as a BPF program, so that a child installs it with one call."""
    import pyseccomp as seccomp

    def masked(index: int, mask: int, value: int) -> object:
        return seccomp.Arg(index, seccomp.MASKED_EQ, mask, value)

    def equal(index: int, value: int) -> object:
        return seccomp.Arg(index, seccomp.EQ, value)

    rules = seccomp.SyscallFilter(seccomp.ERRNO(errno.EPERM))
    with contextlib.suppress(OSError):  # libseccomp 2.5 added this; the kernel loads a tree faster
        rules.set_attr(seccomp.Attr.CTL_OPTIMIZE, 2)
    allow = functools.partial(rules.add_rule, seccomp.ALLOW)
    for name in _ALLOWED.split():
        if seccomp.resolve_syscall(seccomp.Arch.NATIVE, name) != -1:
            allow(name)
    for name, flags in (("open", 1), ("openat", 2)):
        # Before its third version, Landlock lets a read-only open truncate a file.
        allow(name, masked(flags, os.O_TRUNC, 0))
        allow(name, masked(flags, os.O_ACCMODE, os.O_WRONLY))
        allow(name, masked(flags, os.O_ACCMODE, os.O_RDWR))
    # Threads but no processes. A filter cannot read clone3's flags; ENOSYS makes libc use clone.
    allow("clone", masked(0, _CLONE_THREAD, _CLONE_THREAD))
    rules.add_rule(seccomp.ERRNO(errno.ENOSYS), "clone3")
    for name in ("listxattr", "llistxattr", "flistxattr"):
        rules.add_rule(seccomp.ERRNO(errno.ENOTSUP), name)  # shutil.copy2 then goes on without
    # asyncio needs a connected pair, which can reach nothing else.
    allow("socketpair", equal(0, socket.AF_UNIX), masked(1, _SOCKET_TYPE_MASK, socket.SOCK_STREAM))
    allow("prlimit64", equal(0, 0), equal(2, 0))  # reading its own limits
    for command in (
        fcntl.F_GETFD, fcntl.F_SETFD, fcntl.F_GETFL, fcntl.F_SETFL, fcntl.F_DUPFD_CLOEXEC,
        fcntl.F_GETLK, fcntl.F_SETLK,
    ):  # fmt: skip
        allow("fcntl", equal(1, command))
    for request in (termios.FIOCLEX, termios.FIONCLEX, termios.FIONBIO, termios.TCGETS):
        allow("ioctl", equal(1, request))
    with tempfile.TemporaryFile() as program:
        rules.export_bpf(program)
        program.seek(0)
        return program.read()


def file_ruleset(readable: Readable, scratch: Path) -> int:
    """The ruleset's file descriptor, which the caller closes."""
    from landlock import FSAccess, Ruleset

    ctypes.set_errno(0)  # the binding takes any leftover errno for a failure of its own
    ruleset = Ruleset()
    for path in readable.whole:
        listing = FSAccess.READ_DIR if path.is_dir() else FSAccess(0)
        ruleset.allow(path, rules=FSAccess.READ_FILE | listing)
    ruleset.allow(*readable.names_only, rules=FSAccess.READ_DIR)
    ruleset.allow(os.devnull, rules=FSAccess.READ_FILE | FSAccess.WRITE_FILE)
    ruleset.allow(scratch, rules=FSAccess.all() & ~FSAccess.EXECUTE)
    return int(ruleset._fd)
