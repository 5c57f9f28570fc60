"""Thinking budgets: a number of tokens, or no limit."""

import math
import re
from collections.abc import Iterable
from functools import lru_cache

from pytest_thinkbudget.errors import ThinkBudgetError

MAX_BUDGET_TOKENS = 10_000_000


class Budget:
    """How long a thought may go on. Budgets sort from the least thinking to the most.

    Each one is also the int or the str that spells it, so a user's policy can write `budget == 0`
    and a record can hold it as it is.
    """

    tokens: float  # the most that a thought may take; infinite where no number limits it
    plain: int | str  # for libraries that take only built-in types
    words: str  # as in "try again with ..."
    instruction: str  # as the start of a sentence

    @property
    def thinks(self) -> bool:
        return self.tokens > 0

    @property
    def cuts(self) -> bool:
        """Whether a thought that reaches it is closed by force."""
        return 0 < self.tokens < math.inf

    def most_tokens(self, thought_limit: int) -> int:
        """The longest that its thought can be, in a run that ends free thoughts at this limit."""
        return int(self.tokens) if math.isfinite(self.tokens) else thought_limit

    def __lt__(self, other: object) -> bool:
        return self.tokens < _size(other)

    def __le__(self, other: object) -> bool:
        return self.tokens <= _size(other)

    def __gt__(self, other: object) -> bool:
        return self.tokens > _size(other)

    def __ge__(self, other: object) -> bool:
        return self.tokens >= _size(other)


class _Tokens(Budget, int):
    def __init__(self, tokens: int) -> None:
        self.tokens = self.plain = tokens
        self.words = f"{tokens:,} tokens of thought" if tokens else "no thought"
        self.instruction = (
            f"Think for up to {tokens:,} tokens" if tokens else "Answer without thinking"
        )


class _Unlimited(Budget, str):
    tokens, plain, words, instruction = math.inf, "unlimited", "no limit", "Think freely"


OFF: Budget = _Tokens(0)
UNLIMITED: Budget = _Unlimited("unlimited")

_BY_NAME = {"0": OFF, "off": OFF, "unlimited": UNLIMITED}


def _size(other: object) -> float:
    return other if isinstance(other, int | float) else as_budget(other).tokens


def as_budget(given: object) -> Budget:
    """From a budget's number or its text, as users and files give them."""
    return given if isinstance(given, Budget) else _parsed(str(given))


@lru_cache(maxsize=4096)
def _parsed(text: str) -> Budget:
    word = text.strip().lower()
    if word in _BY_NAME:
        return _BY_NAME[word]
    number = re.fullmatch(r"([0-9]{1,8})(?:\.0)?", word)  # Data frames write 256 as 256.0.
    if number and int(number[1]) <= MAX_BUDGET_TOKENS:
        return _Tokens(int(number[1]))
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
    return [as_budget(word) for word in words]


def join_budgets(budgets: Iterable[Budget]) -> str:
    return ",".join(map(str, budgets))


def in_turn(budgets: Iterable[Budget]) -> str:
    """Such as "512 tokens of thought, then 1,024"."""
    phrases, has_unit = [], False
    for budget in budgets:
        phrases.append(f"{budget.tokens:,}" if has_unit and budget.cuts else budget.words)
        has_unit = has_unit or budget.cuts
    return ", then ".join(phrases)
