"""What a code task's Python source says of itself. It is parsed here, and never run."""

import ast
import builtins
import re
import threading
import warnings
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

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


def called_function(tests: Iterable[str], *given_code: str) -> str | None:
    """The name that the answer has to define, by the first test that shows it."""
    return next(filter(None, (_function_under_test(test, *given_code) for test in tests)), None)


def _function_under_test(test: str, *given_code: str) -> str | None:
    """The function that a test calls and that neither it nor the given code provides."""
    trees = _parsed([test])
    provided = _bound_names(trees + _parsed(given_code))
    calls = [(name, call) for name, call in _named_calls(trees) if name not in provided]
    own = Counter(name for name, _ in calls if not hasattr(builtins, name))
    if own:
        return own.most_common(1)[0][0]
    # The function shadows a builtin, as in `assert sum(10, 15) == 6`. Wrappers such as `set(...)`
    # hold another call, and the expected value comes later in the line.
    innermost = (name for name, call in calls if len(_named_calls([call])) == 1)
    return next(innermost, None)


def example_arguments(test: str, function: str | None) -> list[tuple[Any, ...]]:
    """The arguments of each call of the function whose arguments are all positional literals."""
    found = []
    for name, call in _named_calls(_parsed([test])):
        if name == function and not call.keywords:
            with suppress(ValueError, TypeError):
                found.append(tuple(ast.literal_eval(argument) for argument in call.args))
    return found


def _named_calls(trees: Iterable[ast.AST]) -> list[tuple[str, ast.Call]]:
    """Calls of a bare name, in reading order."""
    calls = [
        (node.func.id, node)
        for tree in trees
        for node in ast.walk(tree)
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name)
    ]
    return sorted(calls, key=lambda pair: (pair[1].lineno, pair[1].col_offset))


def _parsed(sources: Iterable[str]) -> list[ast.Module]:
    trees = []
    for source in sources:
        with suppress(SyntaxError):
            trees.append(parse_python(source))
    return trees


def _bound_names(trees: Iterable[ast.AST]) -> set[str]:
    names = set()
    for node in (node for tree in trees for node in ast.walk(tree)):
        match node:
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name) | ast.arg(arg=name):
                names.add(name)
            case ast.Name(id=name, ctx=ast.Store()):
                names.add(name)
            case ast.alias(name=name, asname=other_name):
                names.add(other_name or name)
    return names
