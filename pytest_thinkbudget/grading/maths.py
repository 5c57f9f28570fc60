"""Reads a formula from a reply, and compares it with the gold one."""

import re

from pytest_thinkbudget.grading.formula_process import compare_with_math_verify
from pytest_thinkbudget.grading.numbers import read_number
from pytest_thinkbudget.grading.statements import last_lines, statements
from pytest_thinkbudget.tasks.numerals import parse_number

_INLINE = re.compile(r"(?<!\\)\$+(.+?)(?<!\\)\$|\\\((.+?)\\\)|\\\[(.+?)\\\]")
_PLAIN_NUMBER = re.compile(r"-?\d{1,100}")


def compare_formula(reply: str, gold: str | None) -> tuple[str | None, bool]:
    """The reply's formula in a standard form, and whether it equals the gold one.

    Raises TimeoutError for a formula that takes too long.
    """
    formula = read_formula(reply)
    if formula is None:
        return None, False
    if _PLAIN_NUMBER.fullmatch(formula) and _PLAIN_NUMBER.fullmatch(gold or "0"):
        return parse_number(formula), gold is not None and int(formula) == int(gold)
    compared = compare_with_math_verify(formula, gold)
    if compared is None:
        raise TimeoutError
    standard, equal = compared
    return parse_number(standard) or standard, equal or formula == gold


def read_formula(reply: str) -> str | None:
    """The last box, or else the formula in the last statement of an answer or in the last line."""
    stated = statements(reply)
    if boxes := [statement.text for statement in stated if statement.boxed]:
        return boxes[0]
    if stated:
        text = stated[0].text
        inline = _INLINE.search(text)
        return inline[inline.lastindex or 0].strip() if inline else text.strip("*$. ") or None
    for line in last_lines(reply)[:1]:
        if inline_formulas := _INLINE.findall(line):
            return "".join(inline_formulas[-1]).strip()
        if not re.search(r"(?<![\\a-zA-Z])[a-zA-Z]{2,} ", line):
            return line.strip("*$. ")
    return read_number(reply)
