"""The engine's process: one loop that obeys commands, decodes, and keeps the ledger."""

import os
import queue
import sys
import threading
import time
import traceback
from typing import BinaryIO

import msgspec

from pytest_thinkbudget.energy.ledger import Account, Ledger
from pytest_thinkbudget.engine.jobs import Delivery, ReplySource
from pytest_thinkbudget.engine.locating import model_kind
from pytest_thinkbudget.engine.opening import ledger_for, open_engine
from pytest_thinkbudget.engine.settings import Settings
from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.service import messages
from pytest_thinkbudget.service.recorded import Recording

UPDATE_SECONDS = 0.5
REST_SECONDS = 0.02


class Server:
    def __init__(
        self, settings: Settings, commands: queue.SimpleQueue[messages.Command], out: BinaryIO
    ) -> None:
        self._source, self._ledger = _open(settings)
        self._commands = commands
        self._out = out
        self._holds: dict[int, Account | None] = {}
        self._released: dict[int, Account] = {}  # waiting for the meter's next tick
        self._updated_at = 0.0
        opened = messages.Opened(
            self._source.info, self._ledger.describe(), self._ledger.covers_cpu
        )
        self._answer(0, opened)

    def run(self) -> None:
        while True:
            while not self._commands.empty():
                self._obey(self._commands.get())
            if self._source.has_work() and not self._holds:
                self._update(self._source.step())
            else:
                self._rest()
                self._update(self._source.collect())
            for call_id, account in list(self._released.items()):
                if self._ledger.is_settled([account]):
                    del self._released[call_id]
                    self._answer(call_id, self._ledger.cost([(account, "answer", 1.0)]))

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
            case messages.Submit(jobs, urgent):
                for job_id, job in reversed(jobs) if urgent else jobs:  # each goes in front
                    self._source.add(job_id, job, urgent=urgent)
            case messages.Cancel(job_ids):
                for job_id in job_ids:
                    self._source.cancel(job_id)
            case messages.Call(call_id, question):
                try:
                    self._respond(call_id, question)
                except ThinkBudgetError as error:
                    _send(self._out, messages.Answer(call_id, error=str(error)))

    def _respond(self, call_id: int, question: messages.Question) -> None:
        value: object = None
        match question:
            case messages.Check(budgets):
                for budget in budgets:
                    self._source.check(budget)
            case messages.Hold(measure):
                self._holds[call_id] = Account("blocks") if measure else None
                value = call_id
            case messages.Release(hold_id):
                if account := self._holds.pop(hold_id):
                    self._ledger.spend([(account, 1.0)])
                    self._released[call_id] = account
                    return
            case messages.CheckIdle(force):
                value = self._ledger.check_idle(force)
            case messages.GetSpent():
                value = messages.Spent(self._source.generated_tokens, self._ledger.report())
        self._answer(call_id, value)

    def _answer(self, call_id: int, value: object) -> None:
        _send(self._out, messages.Answer(call_id, msgspec.Raw(msgspec.json.encode(value))))

    def _update(self, deliveries: list[Delivery]) -> None:
        source, now = self._source, time.monotonic()
        if deliveries or source.notes or now - self._updated_at > UPDATE_SECONDS:
            _send(self._out, messages.Update(deliveries, source.generated_tokens, source.notes))
            source.notes.clear()
            self._updated_at = now


def _open(settings: Settings) -> tuple[ReplySource, Ledger]:
    if model_kind(settings.model) == "recording":
        recording = Recording(settings.model)
        return recording, ledger_for(recording.info, settings)
    return open_engine(settings)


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
    # Libraries print; only messages may reach the parent's pipe.
    out = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    settings = msgspec.json.decode(sys.stdin.buffer.readline(), type=Settings)
    commands: queue.SimpleQueue[messages.Command] = queue.SimpleQueue()
    threading.Thread(target=_read_commands, args=(commands,), daemon=True).start()
    try:
        Server(settings, commands, out).run()
    except ThinkBudgetError as error:
        _send(out, messages.Failed(str(error)))
    except BaseException:
        traceback.print_exc()
    os._exit(1)  # A normal exit would wait for the thread that reads stdin.


if __name__ == "__main__":
    main()
