"""What a recommendation can save.

Each cost is a field of Outcomes, and of PolicyRow with another named NAME_interval.
"""

from dataclasses import dataclass

from pytest_thinkbudget.analysis.prices import Price
from pytest_thinkbudget.errors import ThinkBudgetError

SECONDS_LABEL = "a share of the machine's time, not a wait"
LATENCY_LABEL = "replayed from each reply's own wait under the run's load"
NEEDS_PRICE = (
    "Give dollars per million prompt and generated tokens, as in --think-price 0.15,0.60 for a "
    "run, or --price 0.15,0.60 for `report` and `compare`."
)


@dataclass(frozen=True)
class CostKind:
    words: str  # to follow a number
    header: str  # of its column; a line break marks where the terminal may fold it
    meaning: str = ""  # a sentence, for wherever it shows
    in_tokens: bool = False  # and so no currency between models


COSTS = {
    "weighted_tokens": CostKind(
        "weighted tokens",
        "weighted\ntokens",
        "Weighted tokens count a prompt token as a quarter of a generated one.",
        in_tokens=True,
    ),
    "tokens": CostKind("tokens", "all\ntokens", in_tokens=True),
    "think_tokens": CostKind("thinking tokens", "think\ntokens", in_tokens=True),
    "dollars": CostKind("dollars", "dollars\na task", "Dollars are estimated from token counts."),
    "joules": CostKind("joules", "J per\ntask"),
    "seconds": CostKind("machine seconds", "machine\ns", f"Machine seconds are {SECONDS_LABEL}."),
    "latency": CostKind("seconds of waiting", "mean\nwait s", f"Waits are {LATENCY_LABEL}."),
}


def parse_cost(text: str) -> str:
    if (name := text.strip().replace("-", "_")) not in COSTS:
        raise ThinkBudgetError(f"{text[:40]!r} is not a cost. Choose one of {', '.join(COSTS)}.")
    return name


def check_priced(cost: str, price: Price | None) -> None:
    if cost == "dollars" and price is None:
        raise ThinkBudgetError(f"The cost `dollars` needs a price. {NEEDS_PRICE}")
