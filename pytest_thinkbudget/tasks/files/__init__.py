"""Suites of a user's own tasks, from a file."""

import gc
import hashlib
import json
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

_ENCODINGS = "cp1252 for Western Europe and the Americas, gbk, cp932 (Shift-JIS) or the like"
_FILE_NAME = re.compile(rf"(?is)(?P<name>.+?)(?:\.tasks)?\.(?P<form>{'|'.join(FORMS)})")
_EDITORS_FILE = re.compile(r"(?is)(?:\.|~\$).*|#.*#|.*(?:~|\.(?:bak|orig|sw[op]|tmp))")


def is_task_file(path: Path) -> bool:
    """True of NAME.tasks.ANYTHING, but not of the locks and backups that editors put beside it."""
    return ".tasks." in path.name.lower() and not _EDITORS_FILE.fullmatch(path.name)


def task_file(
    path: str | os.PathLike[str],
    fields: Mapping[str, str] | None = None,
    encoding: str | None = None,
) -> Suite:
    """The suite NAME in a file such as NAME.tasks.csv or NAME.xlsx.

    `fields` says which columns are which, as in {"prompt": "Context+Question", "answer": "Queue"}.
    Each of them goes before what --think-fields says, and `encoding` before --think-encoding.
    """
    file, own = Path(path).absolute(), checked_fields(fields or {})
    named = encoding and checked_encoding(encoding)
    match = _FILE_NAME.fullmatch(file.name)
    if not match:
        raise ThinkBudgetError(
            f"{file} is not a task file. Save it as NAME.tasks.{', .'.join(FORMS[:-1])} or .yml."
        )

    def load(
        data_folder: Path | None,
        fields: Mapping[str, str] | None = None,
        encoding: str | None = None,
    ) -> LoadedSuite:
        return _load(file, match["form"].lower(), {**(fields or {}), **own}, named or encoding)

    return Suite(match["name"], load)


def checked_encoding(name: str) -> str:
    try:
        b"text".decode(name, errors="replace")
    except (LookupError, ValueError):
        raise ThinkBudgetError(f"{name[:40]!r} is not an encoding. Give {_ENCODINGS}.") from None
    return name


def _load(file: Path, form: str, fields: Mapping[str, str], encoding: str | None) -> LoadedSuite:
    is_binary = form in ("xlsx", "parquet")
    collects = gc.isenabled()
    gc.disable()  # With all its cells alive, a long file would be searched over and over.
    try:
        with file.open("rb") as stream:
            data = stream.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise ThinkBudgetError(f"is over the limit of {MAX_FILE_BYTES // 10**6} MB. Split it.")
        text = "" if is_binary else _decoded(data, encoding)
        suite = rows_to_tasks(_rows(data, text, form, prompt_names(fields)), fields)
    except OSError as error:
        raise ThinkBudgetError(f"Cannot read {file}: {error.strerror}. Check the path.") from None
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
    return replace(suite, data_sha256=hashlib.sha256(data).hexdigest())


def _decoded(data: bytes, encoding: str | None) -> str:
    """A text file is Unicode. The user's encoding is for one that is not."""
    unicode = json.detect_encoding(data)
    try:
        text = data.decode(encoding if encoding and _is_legacy(data) else unicode)
    except UnicodeDecodeError as error:
        raise LineError(
            data.count(b"\n", 0, error.start) + 1,
            f"this line is not {error.encoding} text. Save it as CSV UTF-8 or, if the whole file "
            f"is in one other encoding, give --think-encoding NAME: {_ENCODINGS}.",
        ) from None
    text = re.sub(r"\r\r\n|\r\n?", "\n", text.removeprefix("\ufeff"))
    fenced = re.fullmatch(r"(?s)```\w*(\n.*\n)```", text.rstrip())  # as copied from a chat
    return fenced[1] if fenced else text


def _is_legacy(data: bytes) -> bool:
    """Hardly a line of such a file is UTF-8 by chance. If many are, it would garble them."""
    lines = [line for line in data.splitlines() if not line.isascii()]
    utf8 = sum("\ufffd" not in line.decode(errors="replace") for line in lines)
    return json.detect_encoding(data) == "utf-8" and 5 * utf8 < len(lines)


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
