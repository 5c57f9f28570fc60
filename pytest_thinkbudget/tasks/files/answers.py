"""Reads a file's answers together, since one alone may not show what it is."""

import re
from collections.abc import Sequence

from pytest_thinkbudget.kinds.formula import is_formula
from pytest_thinkbudget.kinds.number import is_number
from pytest_thinkbudget.kinds.numerals import SWAP_MARKS, decimal_marks
from pytest_thinkbudget.kinds.units import split_unit
from pytest_thinkbudget.tasks.files.rows import LineError, Row

_FAILED_CELL = re.compile(r"#[A-Z/0]{2,8}[!?]|#N/A|#{3,}|NaN|nan")
_ALMOST_NUMBER = re.compile(
    r"(?i)(?:(?:about|approx\.?|ca\.?|[~≈<>]) ?[-$€£]?\d|-?\d[\d.,]*[ -][a-z]).*"
    r"|n/a|tbd|-?inf(?:inity)?|[-?]"
)
_PADDED = re.compile(r"0\d{1,3}")  # five digits are a postal code
_BRACKETED = re.compile(r"\((\d{1,3}(?:,\d{3})*|\d+)(\.\d+)?\)")
# No word, and more than the digits and dashes of a date.
_SYMBOLS = re.compile(r"(?!.*[^\W\d_]{3})(?=.*[,_^a-z])(?=.*[-+\d]).+")


def interpret_answers(rows: Sequence[Row]) -> None:
    _follow_neighbours(_open_answers(rows))
    _unify_decimals(_open_answers(rows, "number"))
    _refuse_broken_numbers(_open_answers(rows))


def _open_answers(rows: Sequence[Row], or_kind: str | None = None) -> list[tuple[Row, str]]:
    """Those whose kind is left to be inferred."""
    return [
        (row, answer.strip())
        for row in rows
        if isinstance(answer := row.values.get("answer"), str)
        and row.values.get("kind") in (None, or_kind)
        and row.values.keys().isdisjoint(("choices", "labels", "schema"))
    ]


def _follow_neighbours(answers: list[tuple[Row, str]]) -> None:
    """Among formulas, `-2, 1` is one. Among numbers, `048` is 48 and `(7)` is -7."""
    others = [(row, answer) for row, answer in answers if not is_number(answer)]
    texts = [(row, answer) for row, answer in others if not is_formula(answer)]
    numbers, formulas = len(answers) - len(others), len(others) - len(texts)
    for row, answer in texts:
        if formulas > len(texts) and _SYMBOLS.fullmatch(answer[:1000]):
            row.values["kind"] = "math"
        elif formulas and "," in answer and _BRACKETED.fullmatch(answer):
            raise LineError(row.line, f"{answer[:40]} may be a pair or a number. Set `kind`.")
    odd = [(row, number) for row, text in texts if (number := _as_ledgers_write(text))]
    if numbers and 2 * (numbers + len(odd)) > len(answers):
        for row, number in odd:
            if "kind" not in row.values:
                row.values["answer"] = number


def _as_ledgers_write(text: str) -> str | None:
    """The number that a text is, if it is padded, or negative by a mark."""
    if _PADDED.fullmatch(text):
        return str(int(text))
    is_negative = _BRACKETED.fullmatch(text) or re.fullmatch(r"[\d,]+-", text)
    return f"-{text.strip('()-')}" if is_negative else None


def _refuse_broken_numbers(answers: list[tuple[Row, str]]) -> None:
    """Graded as text, `#DIV/0!` or `about 12` would count every right reply as wrong."""
    texts = [(row, text) for row, text in answers if not (is_number(text) or text.isdigit())]
    mostly_numbers = 2 * len(texts) < len(answers)
    for row, answer in texts:
        is_vague = mostly_numbers and _ALMOST_NUMBER.fullmatch(answer) and not is_formula(answer)
        if is_vague or _FAILED_CELL.fullmatch(answer):
            raise LineError(
                row.line,
                f"the answer {answer[:40]!r} is not a plain number. Write the number alone, or "
                "set `kind` to text if these very words are the answer.",
            )


def _unify_decimals(answers: list[tuple[Row, str]]) -> None:
    """Rewrites answers such as 1.250,5 with a decimal point, and refuses those in doubt."""
    marks = [
        (row, text, mark) for row, text in answers if (mark := decimal_marks(split_unit(text)[0]))
    ]
    proven = {mark for *_, mark in marks if len(mark) == 1}
    for row, answer, mark in marks:
        if not row.may_have_decimal_comma:
            mark = "." if "." in mark and (mark == "." or "," not in proven) else ""
        elif len(mark) > 1:
            mark = next(iter(proven)) if len(proven) == 1 else ""
        if not mark:
            raise LineError(
                row.line,
                f"the answer {answer[:40]!r} can be read in two ways. Write a number as in 1250 "
                "or 1.25, or set `kind` to text.",
            )
        if mark == ",":
            row.values["answer"] = answer.translate(SWAP_MARKS)
