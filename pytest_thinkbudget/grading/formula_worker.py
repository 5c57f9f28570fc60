"""The program that compares formulas: one JSON request a line in, one reply a line out."""

import json
import re
import resource
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

MEMORY_BYTES = 2 << 30
MAX_STANDARD_CHARACTERS = 2_000
ROUNDING = 1e-5  # the share by which a decimal may be off, as 0.333333 is from 1/3

_ATOM = re.compile(r"\w+ |(?:Integer|Float|Symbol) \((?:'[\w.+-]+'|\d+) \)")


def main() -> None:
    import math_verify
    from math_verify import grader
    from sympy.parsing import sympy_parser

    sympy_parser.eval_expr = _only_atoms(sympy_parser.eval_expr)
    grader.sympy_numeric_eq = _at_any_scale(grader.sympy_numeric_eq)
    with suppress(ValueError, OSError):  # macOS has no such limit
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))

    # Its list of units has single letters, by which 5t would equal 5.
    usual = math_verify.LatexExtractionConfig(boxed_match_priority=0)
    config = [replace(usual, normalization_config=replace(usual.normalization_config, units=False))]

    def parse(latex: str) -> Any:
        return math_verify.parse(f"\\boxed{{{latex}}}", config, parsing_timeout=None)

    # Loading the grammar is no formula's cost. And math-verify reports its own faults as unequal
    # formulas, so with a broken install every answer would be wrong.
    if not math_verify.verify(parse("(x+0.5)^2"), parse("x^2+x+\\frac14"), timeout_seconds=None):
        sys.exit("math-verify does not work")
    replies, sys.stdout = sys.stdout, sys.stderr
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    for line in sys.stdin:
        formula, gold, cpu_seconds = json.loads(line)
        signal.setitimer(signal.ITIMER_PROF, cpu_seconds)  # kills this process, even inside C code
        parsed = parse(formula)
        equal = gold is not None and math_verify.verify(parse(gold), parsed, timeout_seconds=None)
        print(json.dumps([_standard(parsed), bool(equal)]), file=replies, flush=True)


def _standard(parsed: list[Any]) -> str | None:
    """SymPy's spelling, which orders terms and works out plain arithmetic."""
    with suppress(Exception):  # SymPy raises errors of every kind, and a string has no `doit`
        return str(parsed[0].doit())[:MAX_STANDARD_CHARACTERS]
    return None


def _at_any_scale(numerically_equal: Callable[..., bool]) -> Callable[..., bool]:
    """math-verify's tolerance is absolute, so to it all small values are equal."""
    import sympy
    from math_verify import grader

    def equal(a: Any, b: Any, *precision: int) -> bool:
        if not all(isinstance(side, sympy.Expr) and not side.is_Matrix for side in (a, b)):
            return numerically_equal(a, b, *precision)  # which comes back here for each element
        if a.has(sympy.UnevaluatedExpr) != b.has(sympy.UnevaluatedExpr) and all(
            isinstance(grader.get_pct_val(side, side), sympy.Integer) for side in (a, b)
        ):
            return numerically_equal(a, b, *precision)  # 9% may be given as 9
        x, y = (
            side.xreplace({f: sympy.Rational(str(f)) for f in side.atoms(sympy.Float)}).doit()
            for side in (a, b)
        )
        if x == y or not (x.is_number and y.is_number):
            return bool(x == y or sympy.expand(x - y) == 0)
        is_rounded = sympy.Tuple(a, b).has(sympy.Float) and numerically_equal(a, b, *precision)
        gap, size = abs((x - y).evalf(30, maxn=300)), abs(x.evalf(30))
        tolerance = ROUNDING if is_rounded else sympy.Float("1e-200")
        return bool(gap.is_finite and gap <= size * tolerance)

    return equal


def _only_atoms(evaluate: Callable[..., Any]) -> Callable[..., Any]:
    """Guards the one place where SymPy hands a string to `eval`.

    LaTeX has a parser of its own, which comes here only for single numbers and names.
    """

    def guarded(code: str, *namespaces: object) -> Any:
        if not _ATOM.fullmatch(code):
            raise ValueError("text is not evaluated")
        return evaluate(code, *namespaces)

    return guarded


if __name__ == "__main__":
    main()
