"""What a code task's asserts say about the function under test. Nothing here runs them."""

import ast
import builtins
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from pytest_thinkbudget.tasks.asserts import parse_python
from pytest_thinkbudget.tasks.task import Task


def called_function(task: Task) -> str | None:
    """The name that the answer has to define: the entry point, or else what the asserts call."""
    if task.entry_point:
        return task.entry_point
    # The visible test decides where it can, so that hidden tests do not steer a policy.
    names = (_function_under_test(test, task.preamble, task.setup) for test in task.asserts)
    return next(filter(None, names), None)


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


def example_arguments(task: Task) -> list[tuple[Any, ...]]:
    """The arguments of each visible call whose arguments are all positional literals."""
    if not isinstance(task.visible, str):
        return []
    function = called_function(task)
    found = []
    for name, call in _named_calls(_parsed([task.visible])):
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
