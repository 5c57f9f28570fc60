"""Python functions. Nothing is read from the reply here: `grading.code` runs it against asserts."""

import ast
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Self

from pytest_thinkbudget.kinds.asserts import (
    MAX_CHECKED_CHARACTERS,
    called_function,
    check_python,
    check_test,
    parse_python,
)
from pytest_thinkbudget.kinds.question import Question, Script, shows

CODE_FORM = "Reply with the whole function in one ```python block."


class CodeQuestion(Question):
    kind = noun = "code"
    parts = ("asserts",)
    example, example_check = '"Write a function double(x)."', 'check="assert double(2) == 4"'

    @staticmethod
    def is_shown_by(prompt: str) -> bool:
        """Taken for code in error, a question is only thought through in full."""
        return bool(re.search(r"(?i)\b(?:assert|def|function|python|code)\b|```", prompt))

    def completed(self) -> Self:
        check_python("preamble", self.preamble)
        check_python("setup", self.setup)
        if not isinstance(self.visible, str):
            return self
        check_test("visible", self.visible, self.preamble + self.setup)
        if self.signature or shows(self.prompt, self.visible):  # A signature has its own examples.
            return self
        request = f"Your code should pass this test:\n\n{self.visible}\n\n{CODE_FORM}"
        return replace(self, prompt=f"{self.prompt}\n{request}")

    def script(
        self, golds: Sequence[str] = (), reference: str | None = None, hidden: Sequence[str] = ()
    ) -> Script:
        """Without a reference, the right answer is a look-up table made from plain asserts."""
        visible = [self.visible] if isinstance(self.visible, str) else []
        tests = [*visible, *hidden]
        name = self.entry_point or called_function(tests, self.preamble, self.setup) or "solution"
        wrong = tuple(
            fenced(f"def {name}(*args, **kwargs):\n    {body}")
            for body in ('return len(args) + "?"', "raise NotImplementedError", "1 / 0")
        )
        shown, known = _cases(name, visible), _cases(name, tests)
        right = reference or _look_up_table(name, known or shown or {})
        hides_more = shown and (known is None or len(known) > len(shown))
        visible_only = fenced(_look_up_table(name, shown)) if shown and hides_more else None
        return Script(fenced(right), wrong, visible_only)


def fenced(code: str) -> str:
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
