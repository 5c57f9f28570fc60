"""The names of columns: the common ones, and those that --think-fields gives."""

import dataclasses
import functools
import re
from collections.abc import Mapping

from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.tasks.task import Task

# Each field's columns. Those of a text are joined in this order; otherwise the first is taken.
COMMON = {field.name: (field.name,) for field in dataclasses.fields(Task)} | {
    "id": ("id", "task_id"),
    "system": ("system", "system_prompt"),
    "context": ("task_prefix", "context", "passage"),
    "prompt": ("instruction", "prompt", "question", "problem", "input"),
    "answer": (
        *("answer", "answers", "target", "ideal", "final_answer", "correct_answer", "answer_key"),
        *("expected", "expected_answer", "expected_output", "ground_truth"),
    ),
    "answer_from_0": (),
    "answer_from_1": (),
    "choices": ("choices", "options"),
    "target_scores": ("target_scores",),
    "visible": ("visible", "visible_test"),
    "hidden": ("hidden", "hidden_tests"),
    "unused": (),
}
TEXTS = ("system", "context", "prompt")
LISTS = ("answer", "choices", "labels", "visible", "hidden", "tags")

# By a name's last word. Bookkeeping is no part of a question, and a note seldom is.
BOOKKEEPING = re.compile(
    r"(?:.*_)?(?:id|idx|index|solution|explanation|rationale|canary)s?|_.*|unnamed:?_0"
)
NOTE = re.compile(
    r"(?:.*_)?(?:note|remark|comment|source|url|author|owner|category|subject|topic|type|level"
    r"|difficulty|tag|split|metadata)s?"
)


@functools.lru_cache(maxsize=4096)
def plain_name(written: str) -> str:
    spaced = re.sub("(?<=[a-z])(?=[A-Z])", " ", written.strip(" \t\n\u00a0\ufeff\u200b:*"))
    return re.sub(r"[\s_-]+", "_", spaced.lower())


def parse_fields(text: str) -> dict[str, str]:
    """Reads `prompt=Context+Question,answer=Queue`. A column's name may hold a comma."""
    pairs = [part.partition("=")[::2] for part in re.split(r",(?=\s*\w+\s*=)", text) if part]
    if len(fields := checked_fields(dict(pairs))) < len(pairs):
        raise ThinkBudgetError("a field is given twice. Join its columns with +.")
    return fields


def checked_fields(given: Mapping[str, str]) -> dict[str, str]:
    for field, columns in given.items():
        if plain_name(str(field)) not in COMMON or not isinstance(columns, str) or not columns:
            raise ThinkBudgetError(
                f"{f'{field}={columns}'[:60]!r} cannot be used. Write FIELD=COLUMN, as in "
                f"prompt=Context+Question,answer=Queue. The fields are {', '.join(COMMON)}."
            )
    return {plain_name(field): columns.strip() for field, columns in given.items()}


def prompt_names(fields: Mapping[str, str]) -> set[str]:
    """A table's header is the first row that holds one of these."""
    given = [fields[field] for field in ("prompt", "messages") if field in fields]
    parts = [part for columns in given for part in (columns, *columns.split("+"))]
    return {*COMMON["prompt"], "messages", *map(plain_name, parts)} - {""}


def task_list(keys: Mapping[str, object]) -> str | None:
    """The key of the tasks in a mapping such as {"examples": [...]}. None if it is a task."""
    names = {plain_name(key): key for key, value in keys.items() if value is not None}
    if names.keys() & {"answer", "hidden", "question", "input"}:
        return None
    lists = [names[name] for name in ("tasks", "examples", "data") if name in names]
    return next((key for key in lists if isinstance(keys[key], list)), None)
