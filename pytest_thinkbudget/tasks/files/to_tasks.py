"""Turns a file's rows into tasks. `Task` checks each one; this checks what only files need."""

import re
from collections.abc import Iterable
from string import ascii_uppercase as LETTERS
from typing import Any

from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.tasks.files.answers import refuse_broken_numbers, settle_decimals
from pytest_thinkbudget.tasks.files.rows import LineError, Row
from pytest_thinkbudget.tasks.task import Task

MAX_TASKS = 100_000
MAX_TASK_CHARACTERS = 1_000_000
MAX_TOTAL_CHARACTERS = 100_000_000  # only YAML's aliases can get a file this far


def rows_to_tasks(rows: Iterable[Row]) -> list[Task]:
    tidy_rows = _tidy_within_limits(rows)
    settle_decimals(tidy_rows)
    refuse_broken_numbers(tidy_rows)
    _restore_whole_ids(tidy_rows)
    tasks = []
    first_lines: dict[str, int] = {}
    for position, row in enumerate(tidy_rows, 1):
        task = _task(row, default_id=f"{position:03d}")
        if task.id in first_lines:
            raise LineError(
                row.line,
                f"the id {task.id!r} was already used on line {first_lines[task.id]}. "
                "Give each task its own.",
            )
        first_lines[task.id] = row.line
        tasks.append(task)
    return tasks


def _tidy_within_limits(rows: Iterable[Row]) -> list[Row]:
    tidy_rows: list[Row] = []
    total = 0
    for row in rows:
        size = sum(map(_characters, row.fields.values()))
        total += size
        if size > MAX_TASK_CHARACTERS:
            raise LineError(
                row.line,
                f"this task is over the limit of {MAX_TASK_CHARACTERS:,} characters. Shorten it.",
            )
        if len(tidy_rows) == MAX_TASKS or total > MAX_TOTAL_CHARACTERS:
            raise LineError(
                row.line,
                f"the file is over the limit of {MAX_TASKS:,} tasks or "
                f"{MAX_TOTAL_CHARACTERS:,} characters. Split it into several.",
            )
        tidy = {name: _tidy(name, value, row.line) for name, value in row.fields.items()}
        given = {name: value for name, value in tidy.items() if value not in (None, "", [])}
        tidy_rows.append(Row(row.line, given, row.may_have_decimal_comma))
    return tidy_rows


def _restore_whole_ids(rows: list[Row]) -> None:
    """A column of whole numbers is often exported as 1.0, 2.0 and so on."""
    numbered = [row.fields for row in rows if "id" in row.fields]
    if all(re.fullmatch(r"\d+\.0", str(fields["id"])) for fields in numbered):
        for fields in numbered:
            fields["id"] = str(fields["id"]).removesuffix(".0")


def _characters(value: object) -> int:
    if isinstance(value, list | tuple):
        return sum(len(item) if isinstance(item, str) else len(str(item)) for item in value)
    return len(value) if isinstance(value, str) else 0


def _tidy(name: str, value: object, line: int) -> object:
    if name == "choices" and value:
        return _choices(value, line)
    if name == "messages" and isinstance(value, list):
        return [dict(message) if isinstance(message, tuple) else message for message in value]
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, tuple):
        raise LineError(line, f"`{name}` is a mapping. Give text, in quotes if it holds braces.")
    if isinstance(value, str):
        value = re.sub(r"\A\s*\n", "", value.rstrip())  # indentation is part of code
        value = value.lower() if name == "kind" else value
        return value.strip() if name in ("prompt", "kind", "entry_point") else value
    return value


def _choices(value: object, line: int) -> object:
    """A list, from a list, a mapping by letter, lines, or text with | between the options."""
    if isinstance(value, tuple):
        by_letter = {str(letter).upper(): text for letter, text in value}
        if sorted(by_letter) != list(LETTERS[: len(value)]):
            raise LineError(line, "`choices` must be a list, or be lettered from A with no gap.")
        value = [by_letter[letter] for letter in sorted(by_letter)]
    if isinstance(value, str):
        text = value.strip()
        parts = [part for part in text.split("\n") if part.strip()]
        value = (parts if len(parts) > 1 else text.split("|")) if text else []
        if len(value) == 1:
            raise LineError(line, "`choices` holds one option. Put | between them, as in red|blue.")
    if not isinstance(value, list):
        return value
    items = [str(item).lower() if isinstance(item, bool) else item for item in value]
    labelled = [
        re.fullmatch(rf"(?is)\s*\(?{letter}[.):] +(.+)", str(item))
        for letter, item in zip(LETTERS, items, strict=False)
    ]
    return [match[1] for match in labelled if match] if all(labelled) else items


def _task(row: Row, default_id: str) -> Task:
    fields: dict[str, Any] = {"id": default_id} | row.fields
    if "prompt" not in fields and "messages" not in fields:
        raise LineError(row.line, "this task has no `prompt`. Add one, or remove the row.")
    try:
        task = Task(**fields)
    except ThinkBudgetError as error:
        raise LineError(row.line, str(error)) from None
    if task.answer is None and not task.hidden:
        # Scored by the test that it is shown, a policy would look better than it is.
        needed = "`hidden` asserts" if task.kind == "code" else "an `answer`"
        raise LineError(row.line, f"task {task.id!r} cannot be scored. Give it {needed}.")
    return task
