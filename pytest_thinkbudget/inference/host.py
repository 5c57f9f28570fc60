"""The engine's process: one loop that takes its parent's calls, decodes, and keeps the ledger."""

import itertools
import os
import queue
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from typing import Protocol

import msgspec

from pytest_thinkbudget.budgets import Budget
from pytest_thinkbudget.energy.figures import Cost, EnergyReport, Idle
from pytest_thinkbudget.energy.ledger import Account, Part
from pytest_thinkbudget.engine.jobs import Delivery, Job, Runner, TokenCount
from pytest_thinkbudget.engine.location import model_source
from pytest_thinkbudget.engine.runners import open_runner
from pytest_thinkbudget.engine.settings import ModelInfo, Settings
from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.inference.recorded import Recording
from pytest_thinkbudget.rpc import Peer

UPDATE_SECONDS = 0.5
REST_SECONDS = 0.02
FIRST_WIDTH = 4  # until the pace is known; fewer sequences make poor use of any machine


class Description(msgspec.Struct):
    info: ModelInfo
    meter: str
    covers_cpu: bool  # so other work on this machine would show on the meter
    recorded_tasks: dict[str, set[str]] | None  # by suite, where the replies come from a file


class Spent(msgspec.Struct):
    tokens: TokenCount
    energy: EnergyReport
    reply_seconds: float  # of the wall clock, while replies were being decoded


class Parent(Protocol):
    def update(
        self,
        deliveries: list[Delivery],
        tokens: TokenCount,
        kept_thoughts: int | None,
        notes: list[str],
    ) -> None:
        """Called at least once a second, so that silence means a stall."""

    def fail(self, reason: str) -> None: ...


class Host:
    """The parent calls its public methods, which run between decoding steps."""

    def __init__(self, settings: Settings, send: Callable[[bytes], None]) -> None:
        is_recording = model_source(settings.model) == "recording"
        self._runner: Runner = Recording(settings) if is_recording else open_runner(settings)
        self._ledger = self._runner.ledger
        self._parent = Peer(send, self)
        self._hold_ids = itertools.count()
        self._holds: dict[int, Account | None] = {}
        self._pausing: dict[int, Future[int]] = {}  # holds that wait for the model to rest
        self._released: dict[Future[Cost | None], Account] = {}  # these wait for the meter's tick
        self._width: Callable[[], int] = lambda: sys.maxsize
        self._updated_at = 0.0
        self._replies = 0

    def describe(self) -> Description:
        runner, ledger = self._runner, self._ledger
        tasks = runner.tasks_by_suite() if isinstance(runner, Recording) else None
        return Description(runner.info, ledger.describe(), ledger.covers_cpu, tasks)

    def submit(self, jobs: list[tuple[int, Job]]) -> None:
        for job_id, job in jobs:
            self._runner.queue.add(job_id, job)

    def cancel(self, job_ids: list[int]) -> None:
        for job_id in job_ids:
            self._runner.cancel(job_id)

    def set_deadline(self, seconds: float, guessed_task_tokens: int, task_replies: int) -> None:
        """A full batch is quickest, but only tasks that end in time get a record.

        So no more are begun than can be finished, by the pace and the tasks' length so far.
        """
        began = time.monotonic() - REST_SECONDS

        def width() -> int:
            passed, generated = time.monotonic() - began, self._runner.tokens.generated
            task_tokens = (generated + guessed_task_tokens) / (self._replies / task_replies + 1)
            fitting = int(generated / passed * (seconds - passed) / task_tokens)
            return max(fitting, FIRST_WIDTH if passed < seconds / 10 else 1)

        self._width = width

    def forget_prefixes(self) -> None:
        self._runner.forget_prefixes()

    def check(self, budgets: list[Budget]) -> None:
        """Raises if the model cannot serve one of these."""
        for budget in budgets:
            self._runner.check(budget)

    def hold(self, measure: bool) -> Future[int]:
        """Pauses decoding until `release`. With `measure`, the energy meanwhile is the holder's."""
        hold_id = next(self._hold_ids)
        self._holds[hold_id] = Account("blocks") if measure else None
        return self._pausing.setdefault(hold_id, Future())

    def release(self, hold_id: int) -> Future[Cost | None]:
        cost: Future[Cost | None] = Future()
        if account := self._holds.pop(hold_id):
            self._ledger.spend([(account, 1.0)])
            self._released[cost] = account
        else:
            cost.set_result(None)
        return cost

    def check_idle(self, force: bool) -> Idle:
        return self._ledger.check_idle(force)

    def spent(self) -> Spent:
        seconds = self._ledger.seconds_by_use["replies"]
        return Spent(self._runner.tokens, self._ledger.report(), seconds)

    def run(self, calls: queue.SimpleQueue[bytes]) -> None:
        while True:
            while not calls.empty():
                self._parent.receive(calls.get())
            if self._runner.has_work() and not self._holds:
                self._runner.step(self._width())
            elif self._runner.drain():
                while self._pausing:
                    hold_id, paused = self._pausing.popitem()
                    paused.set_result(hold_id)
                self._rest(calls)
            self._update()
            for cost, account in list(self._released.items()):
                if self._ledger.is_priced([account]):
                    del self._released[cost]
                    cost.set_result(self._ledger.cost([Part(account, "whole")]))

    def _rest(self, calls: queue.SimpleQueue[bytes]) -> None:
        try:
            call = calls.get(timeout=REST_SECONDS)
        except queue.Empty:
            call = None
        blocks = [(account, 0.0) for account in self._holds.values() if account]
        self._ledger.spend(blocks, in_flight=max(1, len(blocks)))
        if call:
            self._parent.receive(call)

    def _update(self) -> None:
        runner, now = self._runner, time.monotonic()
        deliveries = runner.collect()
        self._replies += sum(len(each.budgets) for each in deliveries if each.reply)
        if deliveries or runner.notes or now - self._updated_at > UPDATE_SECONDS:
            self._parent.notify(
                Parent.update, deliveries, runner.tokens, runner.kept_thoughts, runner.notes
            )
            runner.notes.clear()
            self._updated_at = now


def _read_calls(calls: queue.SimpleQueue[bytes]) -> None:
    try:
        for line in sys.stdin.buffer:
            calls.put(line)
    finally:
        os._exit(0)  # The parent is gone. Leave at once, even from inside a long C call.


def main() -> None:
    """The first line of input holds the settings."""
    # A service manager signals every process. The parent finishes its work, and this ends with it.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    # Libraries print; only messages may reach the parent's pipe.
    out = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    def send(line: bytes) -> None:
        out.write(line)
        out.flush()

    settings = msgspec.json.decode(sys.stdin.buffer.readline(), type=Settings)
    calls: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_read_calls, args=(calls,), daemon=True).start()
    try:
        Host(settings, send).run(calls)
    except ThinkBudgetError as error:
        Peer(send).notify(Parent.fail, str(error))
    except BaseException:
        traceback.print_exc()
    os._exit(1)  # A normal exit would wait for the thread that reads stdin.


if __name__ == "__main__":
    main()
