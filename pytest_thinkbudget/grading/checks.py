"""Runs a user's own test of an answer."""

import dis
import functools
import itertools
import re
from types import CodeType

from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.tasks.task import Check

MAX_FAILURE_CHARACTERS = 300

# No answer is to blame for these. Counting them as wrong answers would lower a model's score.
_BROKEN_CHECK = (NameError, ImportError, OSError, MemoryError)
_SEARCHES = {"match", "fullmatch", "search"}


def run_check(check: Check, answer: str) -> str | None:
    """Why the answer fails the check, or None if it passes.

    It fails if the check returns a false value or raises, as `json.loads` does on prose. A check
    that only asserts returns None, which is a pass.
    """
    name = getattr(check, "__name__", type(check).__name__)
    try:
        result = check(answer)
        passed = not _none_means_no(check) if result is None else bool(result)
    except ThinkBudgetError:
        raise
    except _BROKEN_CHECK as error:
        raise ThinkBudgetError(
            f"The check {name} is broken: {type(error).__name__}: {error}. Correct it, or catch "
            "that error and return False if it means a wrong answer."
        ) from error
    except Exception as error:
        return f"{name}: {type(error).__name__}: {error}".rstrip(": ")[:MAX_FAILURE_CHARACTERS]
    return None if passed else f"{name} returned {result!r}"[:MAX_FAILURE_CHARACTERS]


def _none_means_no(check: Check) -> bool:
    """True of a check that returns a regex's match, or that says `return True` when it passes."""
    if isinstance(check, functools.partial):
        return _none_means_no(check.func)
    if isinstance(getattr(check, "__self__", None), re.Pattern):
        return True
    code = getattr(check, "__code__", None) or getattr(type(check).__call__, "__code__", None)
    return code is not None and _returns_its_verdict(code)


@functools.lru_cache(maxsize=1024)
def _returns_its_verdict(code: CodeType) -> bool:
    returned = [
        step if step.opname == "RETURN_CONST" else before
        for before, step in itertools.pairwise(dis.get_instructions(code))
        if step.opname in ("RETURN_VALUE", "RETURN_CONST")
    ]
    if any(step.argval is True for step in returned):
        return True
    computes_result = any(not step.opname.endswith("_CONST") for step in returned)
    return computes_result and not _SEARCHES.isdisjoint(code.co_names)
