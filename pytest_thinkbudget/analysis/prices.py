"""What prompt tokens and generated ones come to together: in dollars, and as weighted tokens."""

import re
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from pytest_thinkbudget.errors import ThinkBudgetError

Price = tuple[float, float]  # dollars for a million prompt tokens, and a million generated ones
Tokens = TypeVar("Tokens", float, NDArray[np.float64])

PROMPT_WEIGHT = 0.25  # of a prompt token, in generated tokens
_DOLLARS = r"\s*\$?([0-9]{1,6}(?:\.[0-9]*)?|\.[0-9]+)\s*"


def parse_price(text: str) -> Price:
    if not (found := re.fullmatch(f"{_DOLLARS},{_DOLLARS}", text)):
        raise ThinkBudgetError(
            f"{text[:40]!r} is not a price. Give dollars per million prompt tokens and per "
            "million generated tokens, as in 0.15,0.60."
        )
    return float(found[1]), float(found[2])


def priced(prompt_tokens: Tokens, tokens: Tokens, price: Price | None) -> dict[str, Tokens]:
    """The costs that follow from the two counts. Unknown is NaN, in them and in the result."""
    per_prompt, per_generated = price or (np.nan, np.nan)
    prompts = per_prompt * prompt_tokens if per_prompt else 0.0  # free ones need no count
    return {
        "weighted_tokens": tokens + PROMPT_WEIGHT * prompt_tokens,
        "dollars": (prompts + per_generated * tokens) / 1e6,
    }
