"""Checks on the Python source in a code task. The source is parsed, and never run."""

import ast
import re
import threading
import warnings

from pytest_thinkbudget.errors import ThinkBudgetError

# Parsing the megabytes of generated tests in the larger benchmarks would stall collection.
MAX_CHECKED_CHARACTERS = 4_000

_FILE = "<thinkbudget task>"
_PARSING = threading.Lock()


def parse_python(source: str) -> ast.Module:
    """Raises SyntaxError for whatever cannot be parsed."""
    with _PARSING:
        # Benchmarks are full of "\d" in plain strings. catch_warnings would swap the filters of
        # every thread; this one matches nothing else, so it can stay.
        warnings.filterwarnings("ignore", module=_FILE)
        try:
            return ast.parse(source, _FILE)
        except (ValueError, RecursionError, MemoryError) as error:
            raise SyntaxError(str(error) or "it is nested too deeply") from None


def check_python(field: str, source: str) -> ast.Module | None:
    if len(source) > MAX_CHECKED_CHARACTERS:
        return None
    try:
        return parse_python(source)
    except SyntaxError as error:
        shown = (error.text or source).strip()[:80]
        raise ThinkBudgetError(
            f"`{field}` is not Python ({error.msg}): {shown!r}. Correct it."
        ) from None


def check_test(field: str, source: str, setup: str) -> None:
    """Refuses a test that no answer could pass, or that every answer would."""
    tree = check_python(field, source)
    if tree is None:
        return
    nodes = list(ast.walk(tree))
    if any(isinstance(node, ast.Assert) and isinstance(node.test, ast.Tuple) for node in nodes):
        raise ThinkBudgetError(
            f"`{field}` asserts a tuple, which is always true: {source[:80]!r}. "
            "Remove the outer brackets."
        )
    calls_helper = any(isinstance(node, ast.Name) and f"def {node.id}(" in setup for node in nodes)
    if not (re.search(r"assert|\braises?\b", source) or calls_helper):
        raise ThinkBudgetError(
            f"`{field}` asserts nothing: {source[:80]!r}. Write it as in `assert add(1, 2) == 3`."
        )


def separate_asserts(source: str) -> list[str]:
    """A block of asserts as one test each. A block with other statements stays whole."""
    tree = check_python("hidden", source)
    if tree and tree.body and all(isinstance(node, ast.Assert) for node in tree.body):
        return [ast.get_source_segment(source, node) or "" for node in tree.body]
    return [source]
