"""Starts the engine's process and talks to it. Every wait ends if it dies or stalls."""

import contextlib
import itertools
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, cast

import msgspec

from pytest_thinkbudget.energy.figures import Cost
from pytest_thinkbudget.engine.jobs import Delivery, Job, TokenCount
from pytest_thinkbudget.engine.location import locate
from pytest_thinkbudget.engine.settings import Settings
from pytest_thinkbudget.errors import ModelGoneError, ThinkBudgetError
from pytest_thinkbudget.inference.host import Host
from pytest_thinkbudget.rpc import Peer

T = TypeVar("T")
Receiver = Callable[[Delivery], None]

WATCH_SECONDS = 0.5
# A server's own stall limit comes first, since its message says more.
STALL_GRACE_SECONDS = 5.0


class Engine:
    """Thread-safe. Receivers run on a thread of the engine's, holding `changed`."""

    def __init__(self, settings: Settings) -> None:
        self.settings = msgspec.structs.replace(settings, model=locate(settings.model))
        self.changed = threading.Condition()
        self.failure: str | None = None
        self.tokens = TokenCount()
        self.kept_thoughts: int | None = 1
        self.notes: list[str] = []  # for the user
        self._host = Peer(self._send, self)
        self._silent_seconds = 0.0
        self._job_ids = itertools.count(1)
        self._receivers: dict[int, Receiver] = {}
        self._stopped = threading.Event()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        # In its own session Ctrl-C does not reach it, so it can still say what was spent.
        self._process: subprocess.Popen[Any] = subprocess.Popen(
            [sys.executable, "-P", "-m", Host.__module__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            start_new_session=True,
        )
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()
        threading.Thread(target=self._watch, daemon=True).start()
        try:
            self._send(msgspec.json.encode(self.settings) + b"\n")
            opened = self.call(Host.describe)
        except BaseException:
            self.close()
            raise
        self.info, self.meter, self.covers_cpu = opened.info, opened.meter, opened.covers_cpu
        self.recorded_tasks = opened.recorded_tasks

    def call(
        self, method: Callable[..., T], *arguments: object, timeout_seconds: float | None = None
    ) -> T:
        """Runs a method of `Host` in the engine's process."""
        try:
            return self._host.call(method, *arguments).result(timeout_seconds)
        except TimeoutError:
            raise ModelGoneError("The engine did not answer in time.") from None

    def hold(self, *, measure: bool) -> int:
        return cast(int, self.call(Host.hold, measure))

    def release(self, hold_id: int) -> Cost | None:
        return cast(Cost | None, self.call(Host.release, hold_id))

    def submit(self, jobs: Iterable[Job], receiver: Receiver) -> list[int]:
        """The receiver gets each job's deliveries until the job is dropped, and word of a crash."""
        numbered = [(next(self._job_ids), job) for job in jobs]
        with self.changed:
            if self.failure:
                raise ModelGoneError(self.failure)
            self._receivers |= {job_id: receiver for job_id, _ in numbered}
            self._host.notify(Host.submit, numbered)
        return [job_id for job_id, _ in numbered]

    def drop(self, job_ids: list[int], *, are_done: bool = False) -> None:
        with self.changed:
            for job_id in job_ids:
                del self._receivers[job_id]
            if job_ids and not are_done:
                self._host.notify(Host.cancel, job_ids)

    def wait_until(self, is_done: Callable[[], object]) -> None:
        with self.changed:
            self.changed.wait_for(lambda: is_done() or self.failure)
            if not is_done():
                raise ModelGoneError(self.failure)

    def close(self) -> None:
        self.fail("The engine has been closed.")
        self._reader.join()
        for stream in (self._process.stdin, self._process.stdout, self._log):
            with contextlib.suppress(OSError):
                stream.close()  # type: ignore[union-attr]

    def update(
        self,
        deliveries: list[Delivery],
        tokens: TokenCount,
        kept_thoughts: int | None,
        notes: list[str],
    ) -> None:
        with self.changed:
            self.tokens, self.kept_thoughts = tokens, kept_thoughts
            self.notes += notes
            for delivery in deliveries:
                if receiver := self._receivers.get(delivery.job_id):
                    receiver(delivery)
            self.changed.notify_all()

    def fail(self, reason: str) -> None:
        """The first reason stands. The kill comes before the lock, which a writer may hold."""
        self.failure = self.failure or reason
        self._stopped.set()
        self._process.kill()
        self._process.wait()
        self._host.close(ModelGoneError(self.failure))
        with self.changed:
            for job_id, receiver in list(self._receivers.items()):
                receiver(Delivery(job_id, (), error=self.failure))
            self.changed.notify_all()

    def _send(self, line: bytes) -> None:
        # If the pipe is broken, the reader reports why.
        with self.changed, contextlib.suppress(OSError):
            if self._process.stdin and not self.failure:
                self._process.stdin.write(line)
                self._process.stdin.flush()

    def _read(self) -> None:
        try:
            for line in self._process.stdout or ():
                self._silent_seconds = 0.0
                if line.endswith(b"\n"):
                    self._host.receive(line)
            self.fail(self._cause_of_death())
        except ThinkBudgetError as error:
            self.fail(str(error))
        finally:
            self.fail("The engine's messages could not be read.")

    def _watch(self) -> None:
        # Counted in beats, not read from a clock, so that a suspended laptop is not a stall.
        while not self._stopped.wait(WATCH_SECONDS):
            self._silent_seconds += WATCH_SECONDS
            if self._silent_seconds > self.settings.stall_seconds + STALL_GRACE_SECONDS:
                self.fail(
                    f"The engine gave no sign of life for {self.settings.stall_seconds:g} s "
                    "and was stopped. If the model is only slow, raise --think-stall-seconds."
                )

    def _cause_of_death(self) -> str:
        status = self._process.wait()
        self._log.seek(0)
        last_words = " | ".join(self._log.read().decode(errors="replace").splitlines()[-3:])
        how = f"was killed by {signal.Signals(-status).name}" if status < 0 else "crashed"
        return (
            f"The engine's process {how}{f' ({last_words[-400:]})' if last_words else ''}. If "
            "memory ran out, lower --think-parallel; if the model file is corrupt, download it "
            "again."
        )
