"""A run's folder, which one process writes at a time and no other run overwrites."""

import contextlib
import itertools
import re
from collections.abc import Collection
from datetime import datetime
from pathlib import Path

import filelock
import msgspec

from pytest_thinkbudget import codec
from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.records.journal import JOURNAL_NAME, Journal
from pytest_thinkbudget.records.line_file import LineFile, write_failure
from pytest_thinkbudget.records.reading import INFO_NAME, RECORDS_NAME, read_records, read_run_info
from pytest_thinkbudget.records.record import Record, RecordKey
from pytest_thinkbudget.records.run_info import RunInfo

DELETED_NAME = "deleted.jsonl"
_REPORT_FILES = ("summary.json", "summary.md", "report.html")
_RUN_FILES = (INFO_NAME, RECORDS_NAME, JOURNAL_NAME, *_REPORT_FILES)


def stored_info(path: Path) -> RunInfo | None:
    """The settings of a run to resume. None if it was killed before it wrote anything."""
    if (path / INFO_NAME).is_file():
        return read_run_info(path / INFO_NAME)
    if not path.is_dir() or _holds_a_run(path):
        raise ThinkBudgetError(
            f"{path} is not a run's folder: it has no {INFO_NAME}. Give --think-resume a folder "
            "that an earlier run wrote, or start one with --think-out."
        )
    return None


def check_unused(path: Path) -> None:
    if _holds_a_run(path):
        raise ThinkBudgetError(
            f"{path} already holds a run. Finish or extend it with --think-resume={path}, or "
            "give --think-out another folder."
        )


def new_folder(parent: Path, model_name: str) -> Path:
    """Made here, so that two runs started in the same second get one each."""
    model = re.sub(r"[^\w.-]+", "-", re.sub(r"\.(gguf|jsonl)$", "", model_name))[:80]
    stem = f"{datetime.now():%Y%m%d-%H%M%S}-{model}"
    for number in itertools.count(1):
        path = parent / (stem if number == 1 else f"{stem}-{number}")
        try:
            path.mkdir(parents=True)
        except OSError as error:
            if not path.exists():
                raise _cannot_start(path, error) from error
        else:
            break
    return path


class RunFolder:
    def __init__(self, path: Path, *, resumes: bool) -> None:
        self.path = path
        # The kernel lets go of this lock when its process dies, however it dies.
        self._lock = filelock.FileLock(path / ".lock", timeout=0, thread_local=False)
        try:
            path.mkdir(parents=True, exist_ok=True)
            self._lock.acquire()
        except filelock.Timeout as error:
            raise ThinkBudgetError(
                f"Another run is writing to {path}. Wait for it to end, or use another folder."
            ) from error
        except OSError as error:
            raise _cannot_start(path, error) from error
        try:
            if not resumes:
                check_unused(path)
            self.stored = stored_info(path)
        except ThinkBudgetError:
            self._lock.release()
            raise
        self.records: dict[RecordKey, Record] = {}
        self._files: list[LineFile | Journal] = []

    def begin(self, info: RunInfo) -> Journal:
        """Nothing that an earlier session left is changed before this."""
        self.write_info(info)
        self._records_file = LineFile(self.path / RECORDS_NAME)
        self._files.append(self._records_file)
        self.records = {record.key: record for record in read_records(self._records_file.path)}
        journal = Journal(self.path)
        self._files.append(journal)
        for name in _REPORT_FILES:  # If this session is killed, they would be taken for its own.
            (self.path / name).unlink(missing_ok=True)
        return journal

    def add(self, record: Record) -> None:
        """The first record of a test stands, if it is run again."""
        if record.key not in self.records:
            self._records_file.append(codec.encode(record))
            self.records[record.key] = record

    def set_aside(self, keys: Collection[RecordKey]) -> None:
        """Moves records to a file that no report reads."""
        with contextlib.closing(LineFile(self.path / DELETED_NAME)) as file:
            for key in keys:
                file.append(codec.encode(self.records[key]))
        self.remove(set(keys))

    def remove(self, keys: Collection[RecordKey]) -> None:
        kept = {key: record for key, record in self.records.items() if key not in keys}
        self._replace(RECORDS_NAME, b"".join(codec.encode(each) + b"\n" for each in kept.values()))
        self.records, self._records_file = kept, LineFile(self.path / RECORDS_NAME)
        self._files.append(self._records_file)

    def write_info(self, info: RunInfo) -> None:
        self._replace(INFO_NAME, msgspec.json.format(codec.encode(info)) + b"\n")

    def _replace(self, name: str, content: bytes) -> None:
        partial = self.path / f".{name}.partial"
        try:
            partial.write_bytes(content)
            partial.replace(self.path / name)
        except OSError as error:
            raise write_failure(self.path / name, error) from error

    def close(self) -> None:
        for file in self._files:
            file.close()
        self._lock.release()


def _holds_a_run(path: Path) -> bool:
    return any((path / name).exists() for name in _RUN_FILES)


def _cannot_start(path: Path, error: OSError) -> ThinkBudgetError:
    return ThinkBudgetError(
        f"Cannot write a run to {path}: {error.strerror}. Give --think-out another folder."
    )
