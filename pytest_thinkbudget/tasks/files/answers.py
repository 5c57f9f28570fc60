"""Reads a file's answers together, since one alone may not show what it is."""

import re
from collections.abc import Sequence

from pytest_thinkbudget.tasks.files.rows import LineError, Row
from pytest_thinkbudget.tasks.numerals import parse_number

_PUNCTUATED = re.compile(
    r"[^\w.,]{0,3}(\d[\d \u00a0\u202f'\u2019]*[.,][\d.,]*\d)(?:[eE][-+]?\d+)?[^\w.,]{0,3}"
)
_EITHER = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_SWAP = str.maketrans(",.", ".,")
_FAILED_CELL = re.compile(r"#[A-Z/0]{2,8}[!?]|#N/A|#{3,}|NaN|nan")
_ALMOST_NUMBER = re.compile(
    r"(?i)(?:(?:about|approx\.?|ca\.?|[~≈<>]) ?[-$€£]?\d|-?\d[\d.,]*[ -][a-z]).*"
    r"|n/a|tbd|-?inf(?:inity)?|[-?]"
)


def refuse_broken_numbers(rows: Sequence[Row]) -> None:
    """Graded as text, `#DIV/0!` or `about 12` would count every right reply as wrong."""
    answers = [
        (row, answer.strip())
        for row in rows
        if isinstance(answer := row.fields.get("answer"), str)
        and row.fields.keys().isdisjoint({"kind", "choices"})
    ]
    texts = [(row, answer) for row, answer in answers if parse_number(answer) is None]
    mostly_numbers = 2 * len(texts) < len(answers)
    for row, answer in texts:
        if _FAILED_CELL.fullmatch(answer) or (mostly_numbers and _ALMOST_NUMBER.fullmatch(answer)):
            raise LineError(
                row.line,
                f"the answer {answer[:40]!r} is not a plain number. Write the number alone, or "
                "set `kind` to text if these very words are the answer.",
            )


def settle_decimals(rows: Sequence[Row]) -> None:
    """Rewrites answers such as 1.250,5 with a decimal point, and refuses those in doubt."""
    marks = [(row, _possible_marks(row)) for row in rows]
    proven = {mark for _, mark in marks if len(mark) == 1}
    for row, mark in marks:
        if not mark:
            continue
        answer = str(row.fields["answer"])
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
            row.fields["answer"] = answer.translate(_SWAP)


def _possible_marks(row: Row) -> str:
    """The decimal marks under which the answer is a number; none if it needs no mark or is text."""
    answer = row.fields.get("answer")
    if not isinstance(answer, str) or row.fields.get("kind", "number") != "number":
        return ""
    match = _PUNCTUATED.fullmatch(answer[:200].strip())
    if not match or "choices" in row.fields:
        return ""
    if _EITHER.fullmatch(match[1]):
        return ".,"
    if parse_number(answer):
        return "."
    return "," if parse_number(answer.translate(_SWAP)) else ""
