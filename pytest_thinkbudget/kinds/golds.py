"""Gold answers as people write them: alone, in a list, or at the end of a worked solution."""

import re
from decimal import Decimal
from numbers import Real

from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.kinds.statements import MAX_STATEMENT_CHARACTERS, closing_brace

_NOT_FINITE = ("nan", "inf", "-inf", "infinity", "-infinity")
_LAST_LINE = re.compile(r"(?<!#)#### ?([^\n#]+)\Z")
_BOX = re.compile(r"\\(?:boxed|fbox)(?: ?\{| (\w+))")


def checked_text(field: str, value: object) -> str:
    if not isinstance(value, str):
        if not isinstance(value, Real | Decimal) or str(value).lower() in _NOT_FINITE:
            raise ThinkBudgetError(f"`{field}` is {value!r:.40}. Give text or a finite number.")
        value = str(value)
    if not value.strip():
        raise ThinkBudgetError(f"`{field}` is empty. Fill it in.")
    if not value.isascii() and re.search("[\ud800-\udfff]", value):
        raise ThinkBudgetError(f"`{field}` holds half of a character (a surrogate). Remove it.")
    return value


def written_answers(written: object) -> list[str]:
    """A list holds the accepted answers."""
    if written is None:
        return []
    items = written if isinstance(written, list | tuple) and written else [written]
    return [checked_text("answer", item).strip() for item in items]


def final_answer(gold: str) -> str:
    r"""A worked solution ends in `#### 42`, as GSM8K's do, or has a \boxed{} answer, as MATH's."""
    if boxes := dict.fromkeys(_content(gold, box) for box in _BOX.finditer(gold)):
        gold = ", ".join(boxes)
    last_line = _LAST_LINE.search(gold)
    if not (final := (last_line[1] if last_line else gold).strip()) or is_boxed(final):
        raise ThinkBudgetError("`answer` has a box that is empty, or in another. Give the value.")
    return final


def is_boxed(gold: str) -> bool:
    return bool(_BOX.search(gold))


def _content(gold: str, box: re.Match[str]) -> str:
    if box[1]:
        return box[1]
    rest = gold[box.end() : box.end() + MAX_STATEMENT_CHARACTERS]
    if (length := closing_brace(rest)) is None:
        raise ThinkBudgetError("`answer` has a box that is never closed. Add the }.")
    return rest[:length].strip()
