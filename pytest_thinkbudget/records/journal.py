"""replies.jsonl: every reply with its thought, stored as soon as the engine has it."""

import hashlib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple, cast

import msgspec

from pytest_thinkbudget import codec
from pytest_thinkbudget.budgets import Budget
from pytest_thinkbudget.conversations import Conversation, identity
from pytest_thinkbudget.engine.jobs import Job, Reply
from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.kinds.question import Script
from pytest_thinkbudget.records.line_file import LineFile
from pytest_thinkbudget.records.record import RecordKey

JOURNAL_NAME = "replies.jsonl"


class ThoughtKey(NamedTuple):
    """The replies under one key come from one thought."""

    suite: str
    task: str
    sample: int
    prompt_hash: str
    repeat: int

    @classmethod
    def of(cls, job: Job) -> "ThoughtKey":
        return cls(job.suite, job.task, job.sample, prompt_hash(job.prompt), job.repeat)


def prompt_hash(prompt: Conversation) -> str:
    return hashlib.sha256(identity(prompt).encode()).hexdigest()[:16]


class Entry(msgspec.Struct, frozen=True, omit_defaults=True):
    key: ThoughtKey
    budget: Budget
    prompt: str  # as people read it
    reply: Reply
    script: Script | None = None  # so that the stub, when served, answers as it did here


_decoder = codec.decoder(Entry)


def read_entries(folder: Path) -> Iterator[Entry]:
    """In the order written. Nothing for a folder that has no journal."""
    path = folder / JOURNAL_NAME
    return (entry for entry, _, _ in _scan(path)) if path.exists() else iter(())


def _scan(path: Path) -> Iterator[tuple[Entry, int, int]]:
    offset = 0
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if not line.endswith(b"\n"):
                return  # Torn by a kill; the reply will be generated again.
            try:
                yield _decoder.decode(line), offset, len(line)
            except (msgspec.DecodeError, UnicodeDecodeError) as error:
                raise ThinkBudgetError(
                    f"{path}, line {number}, is damaged: {error}. Delete that line; resuming the "
                    "run generates its reply again if it is needed."
                ) from error
            offset += len(line)


class ReplyStore:
    """Replies in memory."""

    def __init__(self) -> None:
        self._held: dict[ThoughtKey, dict[Budget, Any]] = {}

    def add(self, entry: Entry) -> None:
        self._hold(entry, entry.reply)

    def budgets(self, key: ThoughtKey) -> Collection[Budget]:
        return self._held.get(key, ())

    def reply(self, key: ThoughtKey, budget: Budget) -> Reply:
        return cast(Reply, self._held[key][budget])

    def answered(self) -> set[RecordKey]:
        """The tests that have a reply to some prompt."""
        held = self._held.items()
        return {
            RecordKey(key.suite, key.task, budget, key.sample)
            for key, each in held
            for budget in each
        }

    def _hold(self, entry: Entry, held: object) -> None:
        self._held.setdefault(entry.key, {})[entry.budget] = held


class Journal(ReplyStore):
    """It holds only each reply's place on disk, since the engine may be thousands ahead."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._file = LineFile(folder / JOURNAL_NAME)
        for entry, offset, size in _scan(self._file.path):
            self._hold(entry, (offset, size))

    def add(self, entry: Entry) -> None:
        self._hold(entry, self._file.append(codec.encode(entry)))

    def reply(self, key: ThoughtKey, budget: Budget) -> Reply:
        entry: Entry = _decoder.decode(self._file.read(*self._held[key][budget]))
        return entry.reply

    def close(self) -> None:
        self._file.close()
