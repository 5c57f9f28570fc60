"""Suites of a user's own tasks, from JSON Lines, JSON, YAML or CSV."""

import hashlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.tasks.files.csv_rows import csv_rows
from pytest_thinkbudget.tasks.files.json_rows import json_rows
from pytest_thinkbudget.tasks.files.rows import LineError, Row
from pytest_thinkbudget.tasks.files.to_tasks import rows_to_tasks
from pytest_thinkbudget.tasks.suite import LoadedSuite, Suite

MAX_FILE_BYTES = 32_000_000

_FILE_NAME = re.compile(r"(?is)(?P<name>.+?)(?:\.tasks)?\.(?P<form>jsonl|json|ya?ml|csv)")
_EDITORS_FILE = re.compile(r"(?is)(?:\.|~\$).*|#.*#|.*(?:~|\.(?:bak|orig|sw[op]|tmp))")


def is_task_file(path: Path) -> bool:
    """True of NAME.tasks.ANYTHING, but not of the locks and backups that editors put beside it."""
    return ".tasks." in path.name.lower() and not _EDITORS_FILE.fullmatch(path.name)


def task_file(path: str | os.PathLike[str]) -> Suite:
    """The suite NAME in the file NAME.tasks.jsonl, .json, .yaml, .yml or .csv."""
    file = Path(path).absolute()
    match = _FILE_NAME.fullmatch(file.name)
    if not match:
        raise ThinkBudgetError(
            f"{file} is not a task file. Save it as NAME.tasks.jsonl, .json, .yaml or .csv."
        )
    return Suite(match["name"], lambda _data_folder: _load(file, match["form"].lower()))


def _load(file: Path, form: str) -> LoadedSuite:
    data = _read(file)
    try:
        tasks = rows_to_tasks(_rows(_decoded(data), form))
    except LineError as error:
        raise ThinkBudgetError(f"{file}, line {error.line}: {error}") from None
    if not tasks:
        raise ThinkBudgetError(f"{file} holds no tasks. Add one, with a `prompt` and an `answer`.")
    return LoadedSuite(tasks, hashlib.sha256(data).hexdigest())


def _read(file: Path) -> bytes:
    try:
        with file.open("rb") as stream:
            data = stream.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ThinkBudgetError(f"Cannot read {file}: {error.strerror}. Check the path.") from None
    if len(data) > MAX_FILE_BYTES:
        raise ThinkBudgetError(
            f"{file} is over the limit of {MAX_FILE_BYTES // 10**6} MB. Split it into several."
        )
    return data


def _decoded(data: bytes) -> str:
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise LineError(
            data.count(b"\n", 0, error.start) + 1,
            'this is not UTF-8 text. Save the file as UTF-8 (in Excel, "CSV UTF-8").',
        ) from None
    text = re.sub(r"\r\r\n|\r\n?", "\n", text)
    fenced = re.fullmatch(r"(?s)```\w*(\n.*\n)```", text.rstrip())  # as copied from a chat
    return fenced[1] if fenced else text


def _rows(text: str, form: str) -> Iterator[Row]:
    if form == "csv":
        return csv_rows(text)
    if form.startswith("json"):
        return json_rows(text)
    from pytest_thinkbudget.tasks.files.yaml_rows import yaml_rows  # PyYAML is slow to import

    return yaml_rows(text)
