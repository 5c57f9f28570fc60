"""What a recommendation can save.

Each cost is a field of Outcomes, and of PolicyRow with another named NAME_interval.
"""

import re
from dataclasses import dataclass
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


SECONDS_LABEL = "a share of the machine's time, not a wait"
LATENCY_LABEL = "replayed from each reply's own wait under the run's load"
NEEDS_PRICE = (
    "Give dollars per million prompt and generated tokens, as in --think-price 0.15,0.60 for a "
    "run, or --price 0.15,0.60 for `report` and `compare`."
)


@dataclass(frozen=True)
class CostUnit:
    words: str  # to follow a number
    header: str  # of its column; a line break marks where the terminal may fold it
    meaning: str = ""  # a sentence, for wherever it shows
    in_tokens: bool = False  # and so no currency between models


COSTS = {
    "weighted_tokens": CostUnit(
        "weighted tokens",
        "weighted\ntokens",
        "Weighted tokens count a prompt token as a quarter of a generated one.",
        in_tokens=True,
    ),
    "tokens": CostUnit("tokens", "all\ntokens", in_tokens=True),
    "think_tokens": CostUnit("thinking tokens", "think\ntokens", in_tokens=True),
    "dollars": CostUnit("dollars", "dollars\na task", "Dollars are estimated from token counts."),
    "joules": CostUnit("joules", "J per\ntask"),
    "seconds": CostUnit("machine seconds", "machine\ns", f"Machine seconds are {SECONDS_LABEL}."),
    "latency": CostUnit("seconds of waiting", "mean\nwait s", f"Waits are {LATENCY_LABEL}."),
}


def parse_cost(text: str) -> str:
    if (name := text.strip().replace("-", "_")) not in COSTS:
        raise ThinkBudgetError(f"{text[:40]!r} is not a cost. Choose one of {', '.join(COSTS)}.")
    return name


def check_priced(cost: str, price: Price | None) -> None:
    if cost == "dollars" and price is None:
        raise ThinkBudgetError(f"The cost `dollars` needs a price. {NEEDS_PRICE}")
