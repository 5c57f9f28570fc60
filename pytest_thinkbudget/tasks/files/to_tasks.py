"""Turns a file's rows into tasks. `Task` checks each one; this checks what only files need."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.tasks.files.answers import interpret_answers
from pytest_thinkbudget.tasks.files.cells import task_fields
from pytest_thinkbudget.tasks.files.columns import Columns
from pytest_thinkbudget.tasks.files.rows import LineError, Row
from pytest_thinkbudget.tasks.suite import LoadedSuite
from pytest_thinkbudget.tasks.task import Task

MAX_TASKS = 100_000
MAX_TASK_CHARACTERS = 1_000_000
MAX_TOTAL_CHARACTERS = 100_000_000  # only compression and YAML's aliases get a file this far


def rows_to_tasks(written: Iterable[Row], fields: Mapping[str, str]) -> LoadedSuite:
    if not (written := list(_within_limits(written))):
        return LoadedSuite(())
    columns = Columns(written, fields)
    rows = list(_by_field(columns))
    interpret_answers(rows)
    _restore_whole_ids(rows)
    tasks = []
    first_lines: dict[str, int] = {}
    for position, row in enumerate(rows, 1):
        task = _task(row, default_id=f"{position:03d}")
        if task.id in first_lines:
            raise LineError(
                row.line,
                f"the id {task.id!r} was already used on line {first_lines[task.id]}. "
                "Give each task its own.",
            )
        first_lines[task.id] = row.line
        tasks.append(task)
    columns.refuse_deciding_notes(tasks)
    return LoadedSuite(tasks, unused=columns.unused())


def _within_limits(rows: Iterable[Row]) -> Iterator[Row]:
    total = 0
    for count, row in enumerate(rows, 1):
        try:
            total += _characters(row.values)
        except RecursionError:
            raise LineError(row.line, "this is nested too deeply to be a task.") from None
        if count > MAX_TASKS or total > MAX_TOTAL_CHARACTERS:
            raise _too_large(row)
        yield row


def _too_large(row: Row) -> LineError:
    return LineError(
        row.line,
        f"the file is over the limit of {MAX_TASKS:,} tasks or {MAX_TOTAL_CHARACTERS:,} "
        "characters. Split it into several.",
    )


def _characters(value: object) -> int:
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return sum([len(item) if isinstance(item, str) else _characters(item) for item in items])
    return 1


def _by_field(columns: Columns) -> Iterator[Row]:
    shuffles, total = columns.answer_is_a_choice, 0
    for row, cells in columns.rows():
        total += (size := _characters(cells))  # now with what the tasks share
        if total > MAX_TOTAL_CHARACTERS:
            raise _too_large(row)
        if size > MAX_TASK_CHARACTERS:
            raise LineError(
                row.line,
                f"this task is over the limit of {MAX_TASK_CHARACTERS:,} characters. Shorten it.",
            )
        try:
            yield replace(row, values=task_fields(cells, is_table=row.is_table, shuffles=shuffles))
        except ThinkBudgetError as error:
            raise LineError(row.line, str(error)) from None


def _restore_whole_ids(rows: list[Row]) -> None:
    """A column of whole numbers is often exported as 1.0, 2.0 and so on."""
    numbered = [row.values for row in rows if "id" in row.values]
    if all(re.fullmatch(r"\d+\.0", str(fields["id"])) for fields in numbered):
        for fields in numbered:
            fields["id"] = str(fields["id"]).removesuffix(".0")


def _task(row: Row, default_id: str) -> Task:
    fields: dict[str, Any] = {"id": default_id} | row.values
    if "prompt" not in fields and "messages" not in fields:
        raise LineError(row.line, "this task has no `prompt`. Add one, or remove the row.")
    try:
        task = Task(**fields)
    except ThinkBudgetError as error:
        hint = " For a position, give --think-fields answer_from_0=COLUMN or answer_from_1=COLUMN."
        is_position = "choices" in fields and str(fields.get("answer")).isdigit()
        raise LineError(row.line, f"{error}{hint if is_position else ''}") from None
    if task.answer is None and not task.hidden:
        # Scored by the test that it is shown, a policy would look better than it is.
        needed = "an `answer`" if "answer" in task.question.parts else "`hidden` asserts"
        raise LineError(row.line, f"task {task.id!r} cannot be scored. Give it {needed}.")
    return task
