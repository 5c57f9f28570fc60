"""The names of columns: the common ones, and those that --think-fields gives."""

import dataclasses
import functools
import re
from collections.abc import Mapping

from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.tasks.task import Task

# The ways in which a user can say that a column names the right option.
ANSWER_FORMS = ("answer_letter", "answer_text", "answer_from_0", "answer_from_1")
# Each field's columns. Those of a text are joined in this order. Of any other, a task has one.
COMMON = {field.name: (field.name,) for field in dataclasses.fields(Task)} | {
    "id": ("id", "task_id"),
    "system": ("system", "system_prompt"),
    "context": ("task_prefix", "context", "passage"),
    "prompt": ("instruction", "prompt", "question", "problem", "input"),
    "answer": (
        *("answer", "answers", "target", "ideal", "final_answer", "correct_answer", "answer_key"),
        *("expected", "expected_answer", "expected_output", "ground_truth"),
    ),
    **dict.fromkeys(ANSWER_FORMS, ()),
    "unit": (),
    "choices": ("choices", "options"),
    "target_scores": ("target_scores",),
    "visible": ("visible", "visible_test"),
    "hidden": ("hidden", "hidden_tests"),
    "unused": (),
}
TEXTS = ("system", "context", "prompt")
LISTS = ("answer", "choices", "labels", "visible", "hidden", "tags")

# Names that cannot be part of a question. Those of the second stand beside a list of tasks.
BOOKKEEPING = re.compile(
    r"(?:(?:unique|task|question|problem|example|sample|row)_)?(?:id|uu?id|idx|index)"
    r"|canary(?:_string)?|split|difficulty|meta(?:data)?|_.*|unnamed:?_0"
)
ABOUT_FILE = re.compile(
    r"name|title|about|description|notes?|version|keywords|licen[cs]e|authors?|metrics"
    r"|preferred_score"
)
LIKE_ANSWER = re.compile("answer|expect|correct|gold|truth|label$|output|target|ideal")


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
