"""Turns a file's rows into tasks. `Task` checks each one; this checks what only files need."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.tasks.files.answers import interpret_answers
from pytest_thinkbudget.tasks.files.cells import task_fields
from pytest_thinkbudget.tasks.files.columns import Columns
from pytest_thinkbudget.tasks.files.rows import TOO_DEEP, LineError, Row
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
    tasks = [_task(row, default_id=f"{position:03d}") for position, row in enumerate(rows, 1)]
    firsts: dict[str, Row] = {}
    for task, row in zip(tasks, rows, strict=True):
        if (first := firsts.setdefault(task.id, row)) is not row:
            used = f"the id {task.id!r} was already used on line {first.line}"
            raise LineError(row.line, f"{used}. Give each task its own.")
    return LoadedSuite(tasks, unused=columns.unused())


def _within_limits(rows: Iterable[Row]) -> Iterator[Row]:
    total = 0
    for count, row in enumerate(rows, 1):
        try:
            total += _characters([row.values, row.beside])
        except RecursionError:
            raise LineError(row.line, TOO_DEEP) from None
        if count > MAX_TASKS or total > MAX_TOTAL_CHARACTERS:
            limit = f"{MAX_TASKS:,} tasks or {MAX_TOTAL_CHARACTERS:,} characters"
            raise LineError(row.line, f"the file is over the limit of {limit}. Split it.")
        yield row


def _characters(value: object) -> int:
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return sum([len(item) if isinstance(item, str) else _characters(item) for item in items])
    return 1


def _by_field(columns: Columns) -> Iterator[Row]:
    for row, cells in columns.rows():
        if _characters(cells) > MAX_TASK_CHARACTERS:
            limit = f"{MAX_TASK_CHARACTERS:,} characters"
            raise LineError(row.line, f"this task is over the limit of {limit}. Shorten it.")
        try:
            fields = task_fields(cells, is_table=row.is_table, shuffles=columns.answer_is_a_choice)
        except ThinkBudgetError as error:
            raise LineError(row.line, str(error)) from None
        yield replace(row, values=fields)


def _restore_whole_ids(rows: list[Row]) -> None:
    """A column of whole numbers is often exported as 1.0, 2.0 and so on."""
    numbered = [row.values for row in rows if "id" in row.values]
    if all(re.fullmatch(r"\d+\.0", str(fields["id"])) for fields in numbered):
        for fields in numbered:
            fields["id"] = str(fields["id"]).removesuffix(".0")


def _task(row: Row, default_id: str) -> Task:
    fields: dict[str, Any] = {"id": default_id} | row.values
    try:
        task = Task(**fields)
    except ThinkBudgetError as error:
        raise LineError(row.line, str(error)) from None
    if task.answer is None and not task.hidden:
        # Scored by the test that it is shown, a policy would look better than it is.
        needed = "an `answer`" if "answer" in task.question.parts else "`hidden` asserts"
        raise LineError(row.line, f"task {task.id!r} cannot be scored. Give it {needed}.")
    return task
