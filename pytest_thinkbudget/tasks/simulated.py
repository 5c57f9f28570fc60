"""Replies for the stub model to choose from. No real model sees them."""

import ast
from fractions import Fraction
from string import ascii_uppercase as LETTERS

from pytest_thinkbudget.tasks.asserts import MAX_CHECKED_CHARACTERS, parse_python
from pytest_thinkbudget.tasks.examples import called_function
from pytest_thinkbudget.tasks.task import Task

SimulatedAnswers = tuple[str, tuple[str, ...], str | None]

_NON_ANSWERS = ("I cannot tell.", "That is beyond me.", "Nothing comes to mind.")


def simulated_answers(task: Task) -> SimulatedAnswers:
    """A right reply, some different wrong ones, and one that passes only the visible test.

    Where the task does not give away a right answer, the first is only a best effort.
    """
    if task.kind == "code":
        return _code_answers(task)
    if task.answer is None:
        return task.reference or "Here is an answer.", _NON_ANSWERS, None
    # Beside a gold answer, a reference matters only to a check that wants a certain form.
    reference = task.reference if task.visible or task.hidden else None
    if task.kind == "choice":
        form = "The answer is ({})."
        wrong = [letter for letter in LETTERS[: len(task.choices)] if letter != task.answer][:3]
    elif task.kind == "number":
        form = "The answer is {}."
        whole = int(Fraction(task.answer))
        wrong = [str(whole + step) for step in (2, -3, 10)]
    elif task.kind == "math":
        form = "The answer is \\boxed{{{}}}."
        wrong = [number for number in ("7919", "7927", "7933", "7937") if number != task.answer][:3]
    else:
        return reference or task.answer, _NON_ANSWERS, None
    right = reference or form.format(task.answer)
    return right, tuple(form.format(answer) for answer in wrong), None


def _code_answers(task: Task) -> SimulatedAnswers:
    name = called_function(task) or "solution"
    wrong = tuple(
        _fenced(f"def {name}(*args, **kwargs):\n    {body}")
        for body in ('return len(args) + "?"', "raise NotImplementedError", "1 / 0")
    )
    shown = _cases(name, [task.visible]) if isinstance(task.visible, str) else None
    known = _cases(name, list(task.asserts))
    right = task.reference or _look_up_table(name, known or shown or {})
    hides_more = shown and (known is None or len(known) > len(shown))
    visible_only = _fenced(_look_up_table(name, shown)) if shown and hides_more else None
    return _fenced(right), wrong, visible_only


def _fenced(code: str) -> str:
    return code if code.lstrip().startswith("```") else f"```python\n{code.rstrip()}\n```"


def _look_up_table(name: str, cases: dict[str, str]) -> str:
    # The cases are built when the function is called, by which time `setup` has run.
    rows = "".join(f"        (key({given}), {result}),\n" for given, result in cases.items())
    return (
        f"def {name}(*args, **kwargs):\n"
        "    key = lambda *args, **kwargs: repr((args, kwargs))\n"
        f"    return dict([\n{rows}    ])[key(*args, **kwargs)]"
    )


def _cases(name: str, tests: list[str]) -> dict[str, str] | None:
    """The source of each call's arguments and result, or None if a test is not that plain."""
    if any(len(test) > MAX_CHECKED_CHARACTERS for test in tests):
        return None
    cases = {}
    for statement in (node for test in tests for node in parse_python(test).body):
        case = _case(name, statement.test) if isinstance(statement, ast.Assert) else None
        if case is None:
            return None
        call, result = case
        cases[", ".join(map(ast.unparse, [*call.args, *call.keywords]))] = ast.unparse(result)
    return cases


def _case(name: str, test: ast.expr) -> tuple[ast.Call, ast.expr] | None:
    sides: list[ast.expr]
    match test:
        case ast.Compare(left=left, ops=[ast.Eq() | ast.Is()], comparators=[right]):
            sides = [left, right]
        case ast.Call(func=ast.Attribute(attr="isclose"), args=[left, right]):
            sides = [left, right]
        case ast.Compare(
            left=ast.Call(func=ast.Name(id="abs"), args=[ast.BinOp(left, ast.Sub(), right)]),
            ops=[ast.Lt() | ast.LtE()],
        ):
            sides = [left, right]
        case ast.UnaryOp(op=ast.Not(), operand=left):
            sides = [left, ast.Constant(False)]
        case _:
            sides = [test, ast.Constant(True)]
    for side, result in (sides, sides[::-1]):
        if (call := _unwrapped_call(name, side)) and f"{name}(" not in ast.unparse(result):
            return call, result
    return None


def _unwrapped_call(name: str, node: ast.expr) -> ast.Call | None:
    """The call, also from inside a function that leaves its own result as it is."""
    match node:
        case ast.Call(func=ast.Name(id=called)) if called == name:
            return node
        case ast.Call(
            func=ast.Name(id="set" | "sorted" | "list" | "tuple" | "round"), args=[inner, *_]
        ):
            return _unwrapped_call(name, inner)
    return None
