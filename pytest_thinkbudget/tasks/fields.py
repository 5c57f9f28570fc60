"""Checks each of a task's fields alone, and gives it its one stored form."""

import inspect
import textwrap
from collections.abc import Callable, Sequence
from string import ascii_uppercase as LETTERS
from typing import Any

from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.kinds.asserts import separate_asserts
from pytest_thinkbudget.kinds.golds import checked_text
from pytest_thinkbudget.kinds.numerals import parse_number
from pytest_thinkbudget.kinds.question import Check

MAX_ID_CHARACTERS = 200
MAX_CPU_SECONDS = 3600


def checked_source(field: str, value: object) -> str:
    if not isinstance(value, str):
        raise ThinkBudgetError(f"`{field}` is {value!r:.40}. Give Python source, as text.")
    return value


def checked_task_id(value: object) -> str:
    text = checked_text("id", value).strip()
    if len(text) > MAX_ID_CHARACTERS or not text.isprintable():
        raise ThinkBudgetError(
            f"`id` must be one line of at most {MAX_ID_CHARACTERS} printable characters."
        )
    return text


def checked_choices(values: object) -> tuple[str, ...]:
    if not isinstance(values, list | tuple) or len(values) == 1 or len(values) > len(LETTERS):
        raise ThinkBudgetError(f"`choices` is {values!r:.40}. Give a list of 2 to 26 options.")
    return tuple([checked_text("choices", value).strip() for value in values])


def checked_tags(values: object) -> tuple[str, ...]:
    items = values if isinstance(values, list | tuple) else [values]
    tags = tuple(dict.fromkeys(checked_text("tags", item).strip() for item in items))
    if not all(len(tag) <= MAX_ID_CHARACTERS and tag.isprintable() for tag in tags):
        raise ThinkBudgetError(
            f"a tag must be one line of at most {MAX_ID_CHARACTERS} printable characters."
        )
    return tags


def checked_labels(values: object) -> tuple[str, ...]:
    if not isinstance(values, list | tuple) or len(values) == 1:
        raise ThinkBudgetError(f"`labels` is {values!r:.40}. Give a list of two or more texts.")
    return tuple([checked_text("labels", value).strip() for value in values])


def checked_visible(value: object) -> str | Check | None:
    tests = _tests("visible", value)
    return tests if callable(tests) else "\n".join(tests) or None


def checked_hidden(value: object) -> tuple[str, ...] | Check:
    tests = _tests("hidden", value)
    if isinstance(value, str) and not callable(tests):
        return tuple(separate_asserts(tests[0]))
    return tests


def _tests(field: str, value: object) -> tuple[str, ...] | Check:
    if value is None:
        return ()
    if callable(value):
        _check_callable(field, value)
        return value
    tests: Sequence[Any] = value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(test, str) and test.strip() for test in tests):
        raise ThinkBudgetError(
            f"`{field}` is {value!r:.40}. Give an assert, a list of asserts, or one function."
        )
    return tuple(textwrap.dedent(test).strip() if test[0].isspace() else test for test in tests)


def _check_callable(field: str, check: Callable[..., object]) -> None:
    try:
        inspect.signature(check).bind("")
    except TypeError:
        raise ThinkBudgetError(f"`{field}` must take one argument, the answer's text.") from None
    except ValueError:
        pass  # some built-in functions do not tell their signature
    if inspect.iscoroutinefunction(check) or inspect.isgeneratorfunction(check):
        raise ThinkBudgetError(f"`{field}` would not run when called. Give a plain function.")


def checked_entry_point(value: object) -> str | None:
    if value is None or (isinstance(value, str) and value.isidentifier()):
        return value
    raise ThinkBudgetError(f"`entry_point` is {value!r:.40}. Give the name of a function.")


def checked_cpu_seconds(value: object) -> float | None:
    if value is None:
        return None
    seconds = float(parse_number(str(value)) or 0)
    if not 0 < seconds <= MAX_CPU_SECONDS:
        raise ThinkBudgetError(
            f"`cpu_seconds` is {value!r:.40}. Give a number above 0, up to {MAX_CPU_SECONDS}."
        )
    return seconds
