"""Suites of a user's own tasks, from a file."""

import gc
import hashlib
import os
import re
from collections.abc import Iterator, Mapping, Set
from dataclasses import replace
from pathlib import Path

from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.tasks.files.csv_rows import csv_rows
from pytest_thinkbudget.tasks.files.json_rows import json_rows
from pytest_thinkbudget.tasks.files.names import checked_fields, prompt_names
from pytest_thinkbudget.tasks.files.rows import LineError, Row
from pytest_thinkbudget.tasks.files.to_tasks import rows_to_tasks
from pytest_thinkbudget.tasks.suite import LoadedSuite, Suite

MAX_FILE_BYTES = 32_000_000

FORMS = ("csv", "tsv", "xlsx", "parquet", "jsonl", "json", "yaml", "yml")

# Unicode, and the code pages in which Excel saves on Windows.
_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp874", "cp932", "cp949", "gb18030", "big5", *(f"cp{page}" for page in range(1250, 1258))),
)
_FILE_NAME = re.compile(rf"(?is)(?P<name>.+?)(?:\.tasks)?\.(?P<form>{'|'.join(FORMS)})")
_EDITORS_FILE = re.compile(r"(?is)(?:\.|~\$).*|#.*#|.*(?:~|\.(?:bak|orig|sw[op]|tmp))")


def is_task_file(path: Path) -> bool:
    """True of NAME.tasks.ANYTHING, but not of the locks and backups that editors put beside it."""
    return ".tasks." in path.name.lower() and not _EDITORS_FILE.fullmatch(path.name)


def task_file(path: str | os.PathLike[str], fields: Mapping[str, str] | None = None) -> Suite:
    """The suite NAME in a file such as NAME.tasks.csv or NAME.xlsx.

    `fields` says which columns are which, as in {"prompt": "Context+Question", "answer": "Queue"}.
    Each of them goes before what --think-fields says of that field.
    """
    file, own = Path(path).absolute(), checked_fields(fields or {})
    match = _FILE_NAME.fullmatch(file.name)
    if not match:
        raise ThinkBudgetError(
            f"{file} is not a task file. Save it as NAME.tasks.{', .'.join(FORMS[:-1])} or .yml."
        )

    def load(data_folder: Path | None, fields: Mapping[str, str] | None = None) -> LoadedSuite:
        return _load(file, match["form"].lower(), {**(fields or {}), **own})

    return Suite(match["name"], load)


def _load(file: Path, form: str, fields: Mapping[str, str]) -> LoadedSuite:
    data = _read(file)
    is_binary = form in ("xlsx", "parquet")
    collects = gc.isenabled()
    gc.disable()  # With all its cells alive, a long file would be searched over and over.
    try:
        text, encoding = ("", None) if is_binary else _decoded(data)
        suite = rows_to_tasks(_rows(data, text, form, prompt_names(fields)), fields)
    except LineError as error:
        place = "row" if is_binary else "line"
        raise ThinkBudgetError(f"{file}, {place} {error.line}: {error}") from None
    except ThinkBudgetError as error:
        raise ThinkBudgetError(f"{file} {error}") from None
    finally:
        if collects:
            gc.enable()
    if not suite.tasks:
        raise ThinkBudgetError(f"{file} holds no tasks. Add one, with a `prompt` and an `answer`.")
    return replace(suite, data_sha256=hashlib.sha256(data).hexdigest(), code_page=encoding)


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


def _decoded(data: bytes) -> tuple[str, str | None]:
    """The text, and its code page if it is not Unicode."""
    import chardet

    encoding = chardet.detect(
        data, max_bytes=MAX_FILE_BYTES, include_encodings=_ENCODINGS, compat_names=False
    )["encoding"]
    try:
        text = data.decode(encoding or "utf-8").removeprefix("\ufeff")
    except UnicodeDecodeError:
        raise ThinkBudgetError('is not text. Save it as UTF-8 (in Excel, "CSV UTF-8").') from None
    text = re.sub(r"\r\r\n|\r\n?", "\n", text)
    fenced = re.fullmatch(r"(?s)```\w*(\n.*\n)```", text.rstrip())  # as copied from a chat
    is_plain = data.isascii() or "utf" in (encoding or "utf")
    return fenced[1] if fenced else text, None if is_plain else encoding


def _rows(data: bytes, text: str, form: str, prompts: Set[str]) -> Iterator[Row]:
    """A format's library is imported only when it is needed, since some are slow to."""
    match form:
        case "csv" | "tsv":
            return csv_rows(text, prompts)
        case "json" | "jsonl":
            return json_rows(text)
        case "xlsx":
            from pytest_thinkbudget.tasks.files.xlsx_rows import xlsx_rows

            return xlsx_rows(data, prompts)
        case "parquet":
            from pytest_thinkbudget.tasks.files.parquet_rows import parquet_rows

            return parquet_rows(data)
    from pytest_thinkbudget.tasks.files.yaml_rows import yaml_rows

    return yaml_rows(text)
