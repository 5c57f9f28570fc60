"""Thinking budgets: a number of tokens, or no limit."""

import math
import re
from typing import Final, Literal

from pytest_thinkbudget.errors import ThinkBudgetError

Budget = int | Literal["unlimited"]

UNLIMITED: Final = "unlimited"
MAX_BUDGET_TOKENS = 10_000_000


def parse_budget(text: str) -> Budget:
    word = text.strip().lower()
    if word == UNLIMITED:
        return UNLIMITED
    if word == "off":
        return 0
    if re.fullmatch(r"[0-9]{1,8}", word) and int(word) <= MAX_BUDGET_TOKENS:
        return int(word)
    raise ThinkBudgetError(
        f"{text[:40]!r} is not a thinking budget. Give a whole number of tokens up to "
        f"{MAX_BUDGET_TOKENS}, 'off' or 'unlimited'; separate several with commas, "
        "as in 256,1024,unlimited."
    )


def parse_budgets(text: str) -> list[Budget]:
    """Budgets in the order written, repeats kept."""
    words = text.split(",")
    if any(re.fullmatch(r"0[0-9]{2}", word) for word in words[1:]):
        raise ThinkBudgetError(
            f"{text[:40]!r} looks like a number with a thousands separator. Commas separate "
            "budgets: write 1024, not 1,024."
        )
    return [parse_budget(word) for word in words]


def budget_size(budget: Budget) -> float:
    """A key that orders budgets, with no limit last."""
    return math.inf if budget == UNLIMITED else budget
