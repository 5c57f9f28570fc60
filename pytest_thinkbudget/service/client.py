"""Starts the engine's process and talks to it. Every wait ends if it dies or stalls."""

import contextlib
import itertools
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import msgspec

from pytest_thinkbudget.budgets import Budget
from pytest_thinkbudget.energy.figures import Cost, Idle
from pytest_thinkbudget.engine.jobs import Delivery, Job, TokenCount
from pytest_thinkbudget.engine.location import locate
from pytest_thinkbudget.engine.settings import Settings
from pytest_thinkbudget.errors import ModelGoneError, ThinkBudgetError
from pytest_thinkbudget.service import messages

T = TypeVar("T")
Receiver = Callable[[Delivery], None]

WATCH_SECONDS = 0.5
# A server's own stall limit comes first, since its message says more.
STALL_GRACE_SECONDS = 5.0


class Engine:
    """Thread-safe. Receivers run on a thread of the engine's, holding `changed`."""

    def __init__(self, settings: Settings, on_note: Callable[[str], None] | None = None) -> None:
        settings = msgspec.structs.replace(settings, model=locate(settings.model))
        self.settings = settings
        self.changed = threading.Condition()
        self.failure: str | None = None
        self.tokens = TokenCount()
        self.kept_thoughts: int | None = 1
        self._on_note = on_note
        self._silent_seconds = 0.0
        self._numbers = itertools.count(1)
        self._receivers: dict[int, Receiver] = {}
        self._responses: dict[int, messages.Response] = {}
        self._stopped = threading.Event()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        # In its own session Ctrl-C does not reach it, so it can still say what was spent.
        self._process: subprocess.Popen[Any] = subprocess.Popen(
            [sys.executable, "-P", "-m", "pytest_thinkbudget.service.host"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            start_new_session=True,
        )
        self._reader = threading.Thread(target=self._read_events, daemon=True)
        self._reader.start()
        threading.Thread(target=self._watch, daemon=True).start()
        try:
            self.send(settings)
            opened = self._result(0, messages.Opened)
        except BaseException:
            self.close()
            raise
        self.info, self.meter, self.covers_cpu = opened.info, opened.meter, opened.covers_cpu

    def submit(self, jobs: Iterable[Job], receiver: Receiver) -> list[int]:
        """The receiver gets each job's deliveries until the job is dropped, and word of a crash."""
        numbered = [(next(self._numbers), job) for job in jobs]
        with self.changed:
            self._receivers |= {number: receiver for number, _ in numbered}
            self.send(messages.Submit(numbered))
        return [number for number, _ in numbered]

    def drop(self, job_ids: list[int], *, are_done: bool = False) -> None:
        with self.changed:
            for job_id in job_ids:
                del self._receivers[job_id]
            if job_ids and not are_done:
                self.send(messages.Cancel(job_ids))

    def check(self, budgets: Iterable[Budget]) -> None:
        self._call(messages.Check(list(budgets)), type(None))

    def hold(self, *, measure: bool = False) -> int:
        """Returns once decoding has stopped. It goes on when every hold is released."""
        return self._call(messages.Hold(measure), int)

    def release(self, hold_id: int) -> Cost | None:
        cost: Cost | None = self._call(messages.Release(hold_id), Cost | None)  # type: ignore[arg-type]
        return cost

    def check_idle(self, *, force: bool = False) -> Idle:
        return self._call(messages.CheckIdle(force), Idle)

    def spent(self, timeout_seconds: float | None = None) -> messages.Spent:
        return self._call(messages.GetSpent(), messages.Spent, timeout_seconds)

    def wait_until(
        self, is_done: Callable[[], object], timeout_seconds: float | None = None
    ) -> None:
        with self.changed:
            self.changed.wait_for(lambda: is_done() or self.failure, timeout_seconds)
            if not is_done():
                raise ModelGoneError(self.failure or "The engine did not answer in time.")

    def close(self) -> None:
        self._fail("The engine has been closed.")
        self._reader.join()
        for stream in (self._process.stdin, self._process.stdout, self._log):
            with contextlib.suppress(OSError):
                stream.close()  # type: ignore[union-attr]

    def _call(self, query: messages.Query, kind: type[T], timeout: float | None = None) -> T:
        call_id = next(self._numbers)
        self.send(messages.Call(call_id, query))
        return self._result(call_id, kind, timeout)

    def _result(self, call_id: int, kind: type[T], timeout_seconds: float | None = None) -> T:
        self.wait_until(lambda: call_id in self._responses, timeout_seconds)
        answer = self._responses.pop(call_id)
        if answer.error:
            raise ThinkBudgetError(answer.error)
        return msgspec.json.decode(answer.value, type=kind)

    def send(self, message: Settings | messages.Command) -> None:
        line = msgspec.json.encode(message) + b"\n"
        # If the pipe is broken, the reader reports why.
        with self.changed, contextlib.suppress(OSError):
            if self._process.stdin and not self.failure:
                self._process.stdin.write(line)
                self._process.stdin.flush()

    def _read_events(self) -> None:
        decoder = msgspec.json.Decoder(messages.Event)
        try:
            for line in self._process.stdout or ():
                self._silent_seconds = 0.0
                if line.endswith(b"\n"):
                    self._take(decoder.decode(line))
            self._fail(self._cause_of_death())
        except ThinkBudgetError as error:
            self._fail(str(error))
        finally:
            self._fail("The engine's messages could not be read.")

    def _take(self, event: messages.Event) -> None:
        if isinstance(event, messages.Failed):
            raise ThinkBudgetError(event.error)
        with self.changed:
            if isinstance(event, messages.Response):
                self._responses[event.call_id] = event
            else:
                self.tokens, self.kept_thoughts = event.tokens, event.kept_thoughts
                for delivery in event.deliveries:
                    if receiver := self._receivers.get(delivery.job_id):
                        receiver(delivery)
                if self._on_note:
                    for note in event.notes:
                        self._on_note(note)
            self.changed.notify_all()

    def _watch(self) -> None:
        # Counted in beats, not read from a clock, so that a suspended laptop is not a stall.
        while not self._stopped.wait(WATCH_SECONDS):
            self._silent_seconds += WATCH_SECONDS
            if self._silent_seconds > self.settings.stall_seconds + STALL_GRACE_SECONDS:
                self._fail(
                    f"The engine gave no sign of life for {self.settings.stall_seconds:g} s "
                    "and was stopped. If the model is only slow, raise --think-stall-seconds."
                )

    def _fail(self, reason: str) -> None:
        """The first reason stands. The kill comes before the lock, which a writer may hold."""
        self.failure = self.failure or reason
        self._stopped.set()
        self._process.kill()
        self._process.wait()
        with self.changed:
            for job_id, receiver in list(self._receivers.items()):
                receiver(Delivery(job_id, (), error=self.failure))
            self.changed.notify_all()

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
