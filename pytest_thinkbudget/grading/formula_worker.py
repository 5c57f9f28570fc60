"""The program that compares formulas: one JSON request a line in, one reply a line out."""

import json
import re
import resource
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

MEMORY_BYTES = 2 << 30
MAX_STANDARD_CHARACTERS = 2_000

_ATOM = re.compile(r"\w+ |(?:Integer|Float|Symbol) \((?:'[\w.+-]+'|\d+) \)")


def main() -> None:
    import math_verify
    from sympy.parsing import sympy_parser

    sympy_parser.eval_expr = _only_atoms(sympy_parser.eval_expr)
    with suppress(ValueError, OSError):  # macOS has no such limit
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))

    def parse(latex: str) -> Any:
        config = [math_verify.LatexExtractionConfig(boxed_match_priority=0)]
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
        print(json.dumps([_standard(parsed) or formula, bool(equal)]), file=replies, flush=True)


def _standard(parsed: list[Any]) -> str | None:
    """SymPy's spelling, which orders terms and works out plain arithmetic."""
    with suppress(Exception):  # SymPy raises errors of every kind, and a string has no `doit`
        return str(parsed[0].doit())[:MAX_STANDARD_CHARACTERS]
    return None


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
