"""math-verify and SymPy, which run only in a worker's process: a short formula can be endless."""

import re
import resource
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any

MEMORY_BYTES = 2 << 30
MAX_STANDARD_CHARACTERS = 200
ROUNDING = 1e-5  # the share by which a decimal may be off, as 0.333333 is from 1/3

_DECIMAL_DIVISORS = [divisor for divisor in range(2, 1001) if 1000 % divisor == 0]
_WORD = re.compile(r"(?<![\\a-zA-Z])[a-zA-Z]{3}")  # SymPy would sort its letters, as factors.
_ATOM = re.compile(r"\w+ |(?:Integer|Float|Symbol) \((?:'[\w.+-]+'|\d+) \)")


def prepare() -> None:
    from math_verify import grader
    from sympy.parsing import sympy_parser

    sympy_parser.eval_expr = _only_atoms(sympy_parser.eval_expr)
    grader.sympy_numeric_eq = _at_any_scale(grader.sympy_numeric_eq)
    with suppress(ValueError, OSError):  # macOS has no such limit
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    # math-verify reports its own faults as unequal formulas, so with a broken install every answer
    # would be wrong.
    if not are_equal("(x+0.5)^2", "x^2+x+\\frac14"):
        sys.exit("math-verify does not work")


def are_equal(latex: str, gold: str) -> bool:
    import math_verify

    return bool(math_verify.verify(_parsed(gold), _parsed(latex), timeout_seconds=None))


def standard_form(latex: str) -> str | None:
    """With terms in order and plain arithmetic done, if that is still the same formula.

    None if it does not parse.
    """
    import sympy

    formula = next(iter(_parsed(latex)), "")
    if isinstance(formula, str):
        return None
    with suppress(Exception):  # SymPy raises errors of every kind.
        value = formula.doit()
        is_short_decimal = getattr(value, "is_Rational", False) and value.q in _DECIMAL_DIVISORS
        standard = (
            str(value.p / value.q) if is_short_decimal else sympy.latex(value, ln_notation=True)
        )
        # A percentage, or the left side of an equation, may be left out, and so must stay as it is.
        may_change = not formula.has(sympy.UnevaluatedExpr, sympy.Eq)
        may_change = may_change and not _WORD.search(latex)
        if may_change and len(standard) <= MAX_STANDARD_CHARACTERS and are_equal(standard, latex):
            return str(standard)
    return latex


@lru_cache(maxsize=256)
def _parsed(latex: str) -> Any:
    import math_verify

    # Its list of units has single letters, by which 5t would equal 5.
    usual = math_verify.LatexExtractionConfig(boxed_match_priority=0)
    config = replace(usual, normalization_config=replace(usual.normalization_config, units=False))
    return math_verify.parse(f"\\boxed{{{latex}}}", [config], parsing_timeout=None)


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
