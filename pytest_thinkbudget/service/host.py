"""The engine's process: one loop that obeys commands, decodes, and keeps the ledger."""

import os
import queue
import signal
import sys
import threading
import time
import traceback
from typing import BinaryIO

import msgspec

from pytest_thinkbudget.energy.ledger import Account
from pytest_thinkbudget.engine.jobs import Runner
from pytest_thinkbudget.engine.location import model_kind
from pytest_thinkbudget.engine.runners import open_runner
from pytest_thinkbudget.engine.settings import Settings
from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.service import messages
from pytest_thinkbudget.service.recorded import Recording

UPDATE_SECONDS = 0.5
REST_SECONDS = 0.02
LEAST_WIDTH = 4  # fewer sequences than this make poor use of any machine


class Host:
    def __init__(
        self, settings: Settings, commands: queue.SimpleQueue[messages.Command], out: BinaryIO
    ) -> None:
        is_recording = model_kind(settings.model) == "recording"
        self._runner: Runner = Recording(settings) if is_recording else open_runner(settings)
        self._ledger = self._runner.ledger
        self._commands = commands
        self._out = out
        self._holds: dict[int, Account | None] = {}
        self._unanswered_holds: list[int] = []
        self._deadline: messages.Deadline | None = None
        self._deadline_set_at = 0.0
        self._released: dict[int, Account] = {}  # waiting for the meter's next tick
        self._updated_at = 0.0
        opened = messages.Opened(
            self._runner.info, self._ledger.describe(), self._ledger.covers_cpu
        )
        self._answer(0, opened)

    def run(self) -> None:
        while True:
            while not self._commands.empty():
                self._obey(self._commands.get())
            if self._runner.has_work() and not self._holds:
                self._runner.step(self._width())
            elif self._runner.settle():
                while self._unanswered_holds:
                    self._answer(call_id := self._unanswered_holds.pop(), call_id)
                self._rest()
            self._update()
            for call_id, account in list(self._released.items()):
                if self._ledger.is_settled([account]):
                    del self._released[call_id]
                    self._answer(call_id, self._ledger.cost([(account, "whole", 1.0)]))

    def _width(self) -> int:
        """A full batch is quickest, but on a slow machine none of it might end in time."""
        if self._deadline is None:
            return sys.maxsize
        passed = time.monotonic() - self._deadline_set_at
        tokens_left = self._runner.tokens.total / passed * (self._deadline.seconds_left - passed)
        return max(LEAST_WIDTH, int(tokens_left / self._deadline.reply_tokens))

    def _rest(self) -> None:
        try:
            command = self._commands.get(timeout=REST_SECONDS)
        except queue.Empty:
            command = None
        blocks = [(account, 0.0) for account in self._holds.values() if account]
        self._ledger.spend(blocks, in_flight=max(1, len(blocks)))
        if command:
            self._obey(command)

    def _obey(self, command: messages.Command) -> None:
        match command:
            case messages.Submit(jobs):
                for job_id, job in jobs:
                    self._runner.queue.add(job_id, job)
            case messages.Deadline():
                self._deadline, self._deadline_set_at = command, time.monotonic() - REST_SECONDS
            case messages.ForgetPrefixes():
                self._runner.forget_prefixes()
            case messages.Cancel(job_ids):
                for job_id in job_ids:
                    self._runner.cancel(job_id)
            case messages.Call(call_id, query):
                try:
                    self._respond(call_id, query)
                except ThinkBudgetError as error:
                    _send(self._out, messages.Response(call_id, error=str(error)))

    def _respond(self, call_id: int, query: messages.Query) -> None:
        value: object = None
        match query:
            case messages.Check(budgets):
                for budget in budgets:
                    self._runner.check(budget)
            case messages.Hold(measure):
                self._holds[call_id] = Account("blocks") if measure else None
                self._unanswered_holds.append(call_id)
                return
            case messages.Release(hold_id):
                if account := self._holds.pop(hold_id):
                    self._ledger.spend([(account, 1.0)])
                    self._released[call_id] = account
                    return
            case messages.CheckIdle(force):
                value = self._ledger.check_idle(force)
            case messages.GetSpent():
                seconds = self._ledger.seconds_by_use["replies"]
                value = messages.Spent(self._runner.tokens, self._ledger.report(), seconds)
        self._answer(call_id, value)

    def _answer(self, call_id: int, value: object) -> None:
        _send(self._out, messages.Response(call_id, msgspec.Raw(msgspec.json.encode(value))))

    def _update(self) -> None:
        runner, now = self._runner, time.monotonic()
        deliveries = runner.collect()
        if deliveries or runner.notes or now - self._updated_at > UPDATE_SECONDS:
            update = messages.Update(deliveries, runner.tokens, runner.kept_thoughts, runner.notes)
            _send(self._out, update)
            runner.notes.clear()
            self._updated_at = now


def _send(out: BinaryIO, event: messages.Event) -> None:
    out.write(msgspec.json.encode(event) + b"\n")
    out.flush()


def _read_commands(commands: queue.SimpleQueue[messages.Command]) -> None:
    decoder = msgspec.json.Decoder(messages.Command)
    try:
        for line in sys.stdin.buffer:
            commands.put(decoder.decode(line))
    finally:
        os._exit(0)  # The parent is gone. Leave at once, even from inside a long C call.


def main() -> None:
    # A service manager signals every process. The parent finishes its work, and this ends with it.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    # Libraries print; only messages may reach the parent's pipe.
    out = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    settings = msgspec.json.decode(sys.stdin.buffer.readline(), type=Settings)
    commands: queue.SimpleQueue[messages.Command] = queue.SimpleQueue()
    threading.Thread(target=_read_commands, args=(commands,), daemon=True).start()
    try:
        Host(settings, commands, out).run()
    except ThinkBudgetError as error:
        _send(out, messages.Failed(str(error)))
    except BaseException:
        traceback.print_exc()
    os._exit(1)  # A normal exit would wait for the thread that reads stdin.


if __name__ == "__main__":
    main()
