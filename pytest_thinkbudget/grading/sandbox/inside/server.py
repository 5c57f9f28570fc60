"""The fork server: one job at a time, each in a fresh, confined child.

Jobs and reports pass through memory maps that last for one job, so no child inherits a trace of
another's code or tests. The server ends, and ends its child, when its input closes.
"""

import contextlib
import gc
import io
import marshal
import mmap
import os
import select
import signal
import sys
import time
from typing import Any, NoReturn

from . import jobs, scratch, wire
from .confine import Confinement
from .metadata import MetadataPipes
from .watch import POLL_SECONDS, Watch

_BACKGROUND_NICENESS = 10


class ForkServer:
    def __init__(self, settings: dict[str, Any]) -> None:
        self._folder: str = settings["scratch"]
        self._grader_pid = os.getppid()
        self._confinement = Confinement(settings)
        self._landlocked = "ruleset_fd" in settings
        self._requests = io.FileIO(os.dup(0), "r")
        self._replies = io.FileIO(os.dup(1), "w")
        self._child_ended, self._wakeup = os.pipe()
        os.set_blocking(self._wakeup, False)
        signal.set_wakeup_fd(self._wakeup)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        # Children inherit these streams: they read nothing, and what they print is dropped.
        null = os.open(os.devnull, os.O_RDWR)
        for stream in (0, 1, 2):
            os.dup2(null, stream)
        os.close(null)

    def serve(self) -> NoReturn:
        header = bytearray(wire.REQUEST.size)
        while True:
            while not select.select([self._requests], [], [], 1)[0]:
                self._check_grader()
            self._receive(memoryview(header))
            job_bytes, limit_seconds, background = wire.REQUEST.unpack(header)
            report, metadata = wire.Report(), MetadataPipes(self._folder)
            with mmap.mmap(-1, job_bytes) as job:
                self._receive(memoryview(job))
                pid = os.fork()
                if pid == 0:
                    self._be_child(job, report, metadata, limit_seconds, background)
            ending, exit_code = self._wait(pid, metadata, limit_seconds)
            metadata.close()
            scratch.empty(self._folder)
            with report.memory, report.written() as written:
                self._send(wire.REPLY.pack(len(written), ending, exit_code), written)

    def _receive(self, space: memoryview) -> None:
        while space:
            count = self._requests.readinto(space)
            if not count:
                raise EOFError
            space = space[count:]

    def _send(self, header: bytes, body: memoryview) -> None:
        sent = os.writev(self._replies.fileno(), [header, body]) - len(header)
        while sent < len(body):
            sent += self._replies.write(body[sent:])

    def _check_grader(self) -> None:
        # A process that the grader forked may hold our input open after the grader's death.
        if os.getppid() != self._grader_pid:
            raise EOFError

    def _be_child(
        self,
        job: mmap.mmap,
        report: wire.Report,
        metadata: MetadataPipes,
        limit_seconds: float,
        background: bool,
    ) -> NoReturn:
        leave = os._exit
        try:
            signal.set_wakeup_fd(-1)
            self._requests.close()
            self._replies.close()
            os.close(self._child_ended)
            os.close(self._wakeup)
            if background:
                os.nice(_BACKGROUND_NICENESS)
            if not self._confinement.confined:
                os.setpgid(0, 0)  # it may start processes, which must end with it
            if self._landlocked:
                metadata.install()
            self._confinement.apply(limit_seconds)
            report.add(wire.STARTED)
            jobs.run(marshal.loads(job), report)
        except BaseException as error:
            report.add(wire.FAILED, jobs.describe(error))
        finally:
            leave(0)

    def _wait(self, pid: int, metadata: MetadataPipes, limit_seconds: float) -> tuple[int, int]:
        requests = self._requests.fileno()
        watch = None
        ending = None
        ended = 0
        watched = [requests, self._child_ended, metadata.requests]
        # By the clock, so that a stream of requests cannot keep the watch away.
        next_look = time.monotonic() + POLL_SECONDS
        try:
            while not ended:
                ready = select.select(watched, [], [], max(0, next_look - time.monotonic()))[0]
                if requests in ready:
                    raise EOFError
                if self._child_ended in ready:
                    os.read(self._child_ended, 4096)
                if metadata.requests in ready:
                    metadata.answer(pid)
                if time.monotonic() >= next_look:
                    self._check_grader()
                    watch = watch or Watch(pid, limit_seconds, self._folder)
                    if ending is None and (ending := watch.broken_limit()) is not None:
                        os.kill(pid, signal.SIGKILL)
                    next_look = time.monotonic() + POLL_SECONDS
                ended, status, usage = os.wait4(pid, os.WNOHANG)
        finally:
            if not ended:
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)
            if not self._confinement.confined:
                with contextlib.suppress(OSError):
                    os.killpg(pid, signal.SIGKILL)
        if ending is None:
            late = usage.ru_utime + usage.ru_stime > limit_seconds
            ending = wire.TIMED_OUT if late else wire.EXITED
        return ending, os.waitstatus_to_exitcode(status)


def main(settings: dict[str, Any]) -> None:
    try:
        sys.path += settings["import_paths"]
        for name in settings["start_only_variables"]:
            del os.environ[name]
        jobs.preload(settings["library"], settings["confined"])
        server = ForkServer(settings)
        gc.freeze()  # a collection in a child would otherwise copy every page
        server.serve()
    finally:
        scratch.remove(settings["scratch"])
