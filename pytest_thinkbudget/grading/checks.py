"""Runs a user's own test of an answer.

A check passes by returning True. It fails by returning False, or by raising an error that a wrong
answer causes. Anything else is a broken test, which must count neither for nor against a model.
"""

import re
import reprlib
import traceback

from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.grading.time_limit import Overdue, call_within
from pytest_thinkbudget.kinds.question import Check

SECONDS = 30.0
MAX_FAILURE_CHARACTERS = 300

# What asserts raise, and what parsing a text and picking the result apart raise.
_ANSWER_ERRORS = (
    *(AssertionError, ValueError, LookupError, TypeError, ArithmeticError),
    *(SyntaxError, RecursionError, StopIteration),
)
_PARSER_ERRORS = {  # by name, so that none has to be installed or imported
    *("sqlite3.Error", "_csv.Error", "re.error", "re.PatternError"),
    *("yaml.error.YAMLError", "jsonschema.exceptions.ValidationError"),
}
_PARSED_TYPES = (str, int, float, list, tuple, set, dict)
# A missing variable is a KeyError too, and a judge's error page a JSONDecodeError.
_SURROUNDINGS = {"os", "httpx", "requests"}
# Faults that only their words tell apart. A constructor is left out, for `Order(**parsed)`.
_BAD_CALL = re.compile(r"[\w.<>]+(?<!__init__)\(\) (?:takes|missing|got) |.* is not callable")
_BAD_DATABASE = re.compile(
    "Cannot operate on a closed|SQLite objects created|unable to open|database is locked"
    "|file is not a database|database disk image|disk I/O"
)


def run_check(check: Check, answer: str, seconds: float | None = None) -> str | None:
    """Why the answer fails the check, or None if it passes."""
    name = getattr(check, "__name__", type(check).__name__)
    seconds = seconds or SECONDS
    too_slow = (
        f"The check {name} did not end within {seconds:g} s. If an answer can make it hang, limit "
        "its work and return False. If it is only slow, give the task more `cpu_seconds`."
    )
    try:
        result = call_within(seconds, lambda: check(answer), notice=too_slow)
    except Overdue:
        raise ThinkBudgetError(too_slow) from None
    except ThinkBudgetError:
        raise
    except Exception as error:
        raised = type(error).__name__
        if _answer_can_cause(error, answer):
            return f"{name} raised {raised}\n{error}".rstrip()[:MAX_FAILURE_CHARACTERS]
        raise ThinkBudgetError(
            f"The check {name} is broken: {raised}: {error}. Correct it, or catch that error and "
            "return False if it means a wrong answer."
        ) from error
    if not _is_boolean(result):
        raise ThinkBudgetError(
            f"The check {name} returned {reprlib.repr(result)}, which is not a verdict. Return "
            "True or False: end with `return True` after asserts, and compare anything else, as "
            "in `re.search(...) is not None` or `score >= 0.5`."
        )
    return None if result else f"{name} returned False"


def _is_boolean(result: object) -> bool:
    return isinstance(result, bool) or _full_name(type(result)) in ("numpy.bool", "numpy.bool_")


def _full_name(cls: type) -> str:
    return f"{cls.__module__}.{cls.__name__}"


def _answer_can_cause(error: Exception, answer: str) -> bool:
    frames = traceback.walk_tb(error.__traceback__)
    packages = {frame.f_globals.get("__name__", "").partition(".")[0] for frame, _ in frames}
    if packages & _SURROUNDINGS or isinstance(error, OSError):
        return False
    if isinstance(error, AttributeError):
        # Nothing was found, or a list was parsed where a mapping was due. Never `a.startwith`.
        is_parsed = isinstance(error.obj, _PARSED_TYPES) and error.obj is not answer
        exists = any(hasattr(cls, error.name or "") for cls in _PARSED_TYPES)
        return bool(error.name) and (error.obj is None or (is_parsed and exists))
    if isinstance(error, TypeError) and _BAD_CALL.match(str(error)):
        return False
    if _PARSER_ERRORS.intersection(map(_full_name, type(error).__mro__)):
        return not _BAD_DATABASE.match(str(error))
    return isinstance(error, _ANSWER_ERRORS)
