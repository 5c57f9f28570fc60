"""replies.jsonl: every reply with its thought, stored as soon as the engine has it."""

import hashlib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from pytest_thinkbudget.budgets import Budget
from pytest_thinkbudget.engine.jobs import Job, Reply
from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.records.line_file import LineFile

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
        prompt_hash = hashlib.sha256(job.prompt.encode()).hexdigest()[:16]
        return cls(job.suite, job.task, job.sample, prompt_hash, job.repeat)


class Entry(msgspec.Struct, frozen=True, kw_only=True):
    key: ThoughtKey
    budget: Budget
    prompt: str
    reply: Reply


_decoder = msgspec.json.Decoder(Entry)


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


class Journal:
    """Replies stay on disk, since the engine may be thousands of them ahead of the tests."""

    def __init__(self, folder: Path) -> None:
        self._file = LineFile(folder / JOURNAL_NAME)
        self._places: dict[ThoughtKey, dict[Budget, tuple[int, int]]] = {}
        for entry, offset, size in _scan(self._file.path):
            self._places.setdefault(entry.key, {})[entry.budget] = (offset, size)

    def add(self, entry: Entry) -> None:
        place = self._file.append(msgspec.json.encode(entry))
        self._places.setdefault(entry.key, {})[entry.budget] = place

    def budgets(self, key: ThoughtKey) -> Collection[Budget]:
        return self._places.get(key, ())

    def has_task(self, suite: str, task: str) -> bool:
        return any(key[:2] == (suite, task) for key in self._places)

    def reply(self, key: ThoughtKey, budget: Budget) -> Reply:
        return _decoder.decode(self._file.read(*self._places[key][budget])).reply

    def close(self) -> None:
        self._file.close()
