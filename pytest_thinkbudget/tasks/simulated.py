"""Replies for the stub model to choose from. No real model sees them."""

import ast
import json
from collections.abc import Iterator
from fractions import Fraction
from itertools import islice
from string import ascii_uppercase as LETTERS

from pytest_thinkbudget.tasks.asserts import MAX_CHECKED_CHARACTERS, parse_python
from pytest_thinkbudget.tasks.examples import called_function
from pytest_thinkbudget.tasks.json_values import canonical, schema_fault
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
    gold = task.answers[0]
    if task.kind == "json":
        return _json_answers(task, gold, reference)
    if task.kind == "choice":
        form, wrong = "The answer is ({}).", list(LETTERS[: len(task.choices)])
    elif task.kind == "number":
        form = "The answer is {}."
        wrong = [str(int(Fraction(gold)) + step) for step in (2, -3, 10, 7919)]
    elif task.kind == "math":
        form, wrong = "The answer is \\boxed{{{}}}.", ["7919", "7927", "7933", "7937"]
    else:
        form, wrong = "{}", list(_NON_ANSWERS)
    replies = [form.format(answer) for answer in wrong if answer not in task.answers][:3]
    return reference or form.format(gold), tuple(replies) or _NON_ANSWERS, None


def _json_answers(task: Task, gold: str, reference: str | None) -> SimulatedAnswers:
    form = "```json\n{}\n```".format
    wrong = [text for text in ('{"unknown": 1}', '["unknown"]', "7919", "null") if text != gold]
    near = (canonical(json.dumps(value)) for value in islice(_changed(json.loads(gold)), 20))
    fitting = (text for text in near if task.schema and not schema_fault(task.schema, text))
    visible_only = next((form(text) for text in fitting if text != gold), None)
    return reference or form(gold), tuple(map(form, wrong[:3])), visible_only


def _changed(value: object) -> Iterator[object]:
    """The value with one of its parts changed."""
    match value:
        case dict():
            yield from (value | {key: new} for key in value for new in _changed(value[key]))
        case list():
            for at, item in enumerate(value):
                yield from ([*value[:at], new, *value[at + 1 :]] for new in _changed(item))
        case bool():
            yield not value
        case int() | float():
            yield value + 1
        case str():
            yield f"{value}s"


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
