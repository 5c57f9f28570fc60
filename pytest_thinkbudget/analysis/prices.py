"""Dollars for a million prompt tokens, and for a million generated ones."""

import re

from pytest_thinkbudget.errors import ThinkBudgetError

_DOLLARS = r"\s*\$?([0-9]{1,6}(?:\.[0-9]*)?|\.[0-9]+)\s*"


def parse_price(text: str) -> tuple[float, float]:
    if not (found := re.fullmatch(f"{_DOLLARS},{_DOLLARS}", text)):
        raise ThinkBudgetError(
            f"{text[:40]!r} is not a price. Give dollars per million prompt tokens and per "
            "million generated tokens, as in 0.15,0.60."
        )
    return float(found[1]), float(found[2])
