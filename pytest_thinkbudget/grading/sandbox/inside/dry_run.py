"""Refuses a task whose checks would let a wrong answer through.

1. A function or class that holds checks must be named somewhere.
2. A top-level statement that leads to an assert must reach one.
3. Each test must fail.

The last two are tried in a dry run, where every assert fails and the answer is a placeholder. Rule
3 alone would miss checks that never run beside one that does. No real answer is involved, so
whether a task is refused does not depend on the model.
"""

import ast
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

from .names import DEFINITIONS, TEST_FILE, bound_names

_FAIL = "__thinkbudget_fail__"
_MOST_CALLS = 10_000  # a test may call the answer until it has some effect
_USES = ("getattribute", "bool", "eq", "ne", "lt", "gt", "str", "len", "iter", "getitem", "sub")


class IdleTestError(Exception):
    """Part of a test would let any answer through."""


class _Used(BaseException):
    """The test looks at a result, so the rest depends on the answer. No handler expects this."""


class _PlaceholderError(Exception):
    """The placeholder answer raises this, for tests that only require that nothing is raised."""


class _DryRun:
    """Counts the checks that were reached, which a test may hide by catching their errors."""

    def __init__(self) -> None:
        self.checks = self._calls = 0
        methods = {f"__{name}__": self._use for name in _USES}
        self.placeholder = type("Placeholder", (), methods | {"__call__": self._call})()
        self.result: object = None  # of a call to the placeholder, or _PlaceholderError to raise

    def fail(self) -> NoReturn:
        self.checks += 1
        raise AssertionError

    def fails(self, statement: ast.stmt, namespace: dict[str, Any]) -> bool:
        self._calls = 0
        try:
            exec(compile(ast.Module([statement], []), TEST_FILE, "exec"), namespace)
        except _PlaceholderError:
            return False  # the answer's own failure, which says nothing for the test
        except BaseException:
            return True
        return False

    def _use(self, *_: object) -> NoReturn:
        self.checks += 1
        raise _Used

    def _call(self, /, *_: object, **__: object) -> object:
        self._calls += 1
        if self._calls > _MOST_CALLS:
            self._use()
        if self.result is _PlaceholderError:
            raise _PlaceholderError
        return self.result


class _FailEveryAssert(ast.NodeTransformer):
    def visit(self, node: ast.AST) -> Any:
        if _is_assert(node):
            call = ast.Call(ast.Name(_FAIL, ast.Load()), [], [])
            return ast.fix_missing_locations(ast.copy_location(ast.Expr(call), node))
        return node if isinstance(node, ast.expr) else self.generic_visit(node)


def refuse_idle_tests(
    trees: Sequence[ast.Module], read: Sequence[set[str]], answer_names: set[str]
) -> None:
    """Takes the preamble, the setup and the tests, with the names each reads. Alters the trees."""
    preamble, _, *tests = trees
    if all(isinstance(statement, ast.Assert) for test in tests for statement in test.body):
        return
    checking = _checking_names(tests, read, answer_names)
    unreached = {
        statement: _first_line(statement)
        for test in tests
        for statement in test.body
        if _must_check(statement, checking)
    }
    never_failed = {
        test: _first_line(test.body[-1]) if test.body else ""
        for position, test in enumerate(tests, 2)
        if not _serves_others(test, [*read[:position], *read[position + 1 :]])
    }
    run = _DryRun()
    namespace: dict[str, Any] = {"__name__": "answer", _FAIL: run.fail}
    for result in (run.placeholder, None, _PlaceholderError):
        run.result = result
        for tree in trees:
            for statement in tree.body:
                checks = run.checks
                failed = run.fails(_FailEveryAssert().visit(statement), namespace)
                if failed:
                    never_failed.pop(tree, None)
                if failed or run.checks > checks:
                    unreached.pop(statement, None)
            if tree is preamble:
                namespace |= dict.fromkeys(answer_names, run.placeholder)
        if not unreached and not never_failed:
            return
    if unreached:
        raise IdleTestError(
            f"The checks in `{next(iter(unreached.values()))}` never run. Write them at the top "
            "level, under no condition: a test does not run as `__main__`."
        )
    raise IdleTestError(
        f"No answer can fail the test that ends with `{next(iter(never_failed.values()))}`. "
        "Assert at its top level, and let the AssertionError out."
    )


def _checking_names(
    tests: Sequence[ast.Module], read: Sequence[set[str]], answer_names: set[str]
) -> set[str]:
    """The functions and classes that lead to an assert. Refuses one that nothing names."""
    nodes = [node for test in tests for node in _walk(test)]
    methods = {inner for node in nodes if isinstance(node, ast.ClassDef) for inner in node.body}
    definitions = [node for node in nodes if isinstance(node, DEFINITIONS) and node not in methods]
    checking: set[str] = set()
    while more := {node.name for node in definitions if _checks(node, checking)} - checking:
        checking |= more
    for node in definitions:
        is_unused = not any(node.name in names for names in read)
        if (
            is_unused
            and (node.name in checking or _raises(node))
            and not _is_helper(node, answer_names)
        ):
            call = _suggested_call(node, answer_names)
            raise IdleTestError(f"Nothing runs `{node.name}`. After it, write `{call}`.")
    return checking


def _walk(node: ast.AST) -> Iterator[ast.AST]:
    """Leaves out what lists hold, which can be megabytes of test data."""
    yield node
    if not isinstance(node, ast.List):
        for child in ast.iter_child_nodes(node):
            yield from _walk(child)


def _is_assert(node: ast.AST) -> bool:
    match node:
        case ast.Assert(test=ast.Constant(value=value)):
            return bool(value)  # a right answer is not meant to reach `assert False`
        case ast.Expr(value=ast.Call(func=ast.Attribute(attr=name))):
            return name.startswith("assert")  # as unittest and numpy.testing spell it
    return isinstance(node, ast.Assert)


def _checks(statement: ast.stmt, checking: set[str]) -> bool:
    """Whether it holds a check, or names a definition that does."""
    return any(
        _is_assert(node) or (isinstance(node, ast.Name) and node.id in checking)
        for node in _walk(statement)
    )


def _raises(statement: ast.stmt) -> bool:
    return any(isinstance(node, ast.Raise | ast.Assert) for node in _walk(statement))


def _must_check(statement: ast.stmt, checking: set[str]) -> bool:
    if isinstance(statement, ast.If) and "__name__" in ast.unparse(statement.test):
        # Elsewhere an unreached `raise` may be waiting for another kind of wrong answer.
        return _raises(statement) or _checks(statement, checking)
    return not isinstance(statement, (*DEFINITIONS, ast.Assign)) and _checks(statement, checking)


def _is_helper(definition: ast.stmt, answer_names: set[str]) -> bool:
    """Whether it only compares what it is given. Nothing is lost if no test needs it."""
    if not isinstance(definition, ast.FunctionDef) or not definition.args.args:
        return False
    outside = answer_names | {argument.arg for argument in definition.args.args}
    calls = (node.func for node in ast.walk(definition) if isinstance(node, ast.Call))
    return not any(isinstance(called, ast.Name) and called.id in outside for called in calls)


def _serves_others(test: ast.Module, read_elsewhere: list[set[str]]) -> bool:
    """Whether it only defines what other tests use, and so need not fail."""
    only_defines = all(
        isinstance(node, (*DEFINITIONS, ast.Import, ast.ImportFrom)) for node in test.body
    )
    return only_defines and any(bound_names(test.body) & names for names in read_elsewhere)


def _suggested_call(
    definition: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef, answer_names: set[str]
) -> str:
    name = definition.name
    if isinstance(definition, ast.ClassDef):
        if definition.bases:
            return (
                f"import unittest; unittest.defaultTestLoader.loadTestsFromTestCase({name}).debug()"
            )
        return f"{name}().METHOD()"
    arguments = [argument.arg.upper() for argument in definition.args.args]
    if arguments == ["CANDIDATE"] and len(answer_names) == 1:  # HumanEval's form
        arguments = list(answer_names)
    call = f"{name}({', '.join(arguments)})"
    is_async = isinstance(definition, ast.AsyncFunctionDef)
    return f"import asyncio; asyncio.run({call})" if is_async else call


def _first_line(statement: ast.stmt) -> str:
    return ast.unparse(statement).partition("\n")[0][:80]
