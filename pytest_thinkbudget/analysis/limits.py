"""The most that one task can cost. Cost intervals allow for a runaway of that size."""

from collections.abc import Sequence
from operator import attrgetter

from pytest_thinkbudget.analysis.costs import Price, priced
from pytest_thinkbudget.budgets import Budget
from pytest_thinkbudget.engine.settings import Settings
from pytest_thinkbudget.policies.base import BasePolicy
from pytest_thinkbudget.records.record import Record
from pytest_thinkbudget.records.run_info import RunInfo

ASSUMED_LIMITS = (
    "The length limits behind these replies are unknown. The cost intervals assume the default "
    f"ones ({Settings().thought_limit:,} tokens of thought, {Settings().answer_limit:,} of "
    "answer), or the longest reply where that is more."
)


def known_settings(info: RunInfo | None) -> Settings | None:
    """The settings that the replies were made with. Recorded replies were made elsewhere."""
    return info.settings if info and info.model.backend != "recorded" else None


class Limits:
    def __init__(self, records: Sequence[Record], settings: Settings | None) -> None:
        settings = settings or Settings()
        self._thought, self._answer = settings.thought_limit, settings.answer_limit
        self._calls = max((record.calls for record in records), default=1)
        self._prompt = max((record.prompt_tokens or 0 for record in records), default=0)
        self._spills = any(record.spilled_tokens for record in records)
        for record in records:  # what was seen is possible, whatever the settings say
            excess = record.tokens // max(record.calls, 1) - self._thinking(record.budget)
            self._answer = max(self._answer, excess)
        # A short reply's joules and seconds are mostly its prompt's, so only long ones set a rate.
        longest = sorted(records, key=attrgetter("tokens"))[-(len(records) // 10 + 1) :]
        self._per_token = {
            cost: max(((getattr(r, cost) or 0) / max(r.tokens, 1) for r in longest), default=0)
            for cost in ("joules", "seconds", "latency")
        }

    def ceilings(self, policy: BasePolicy, price: Price | None = None) -> dict[str, float]:
        """For each cost, the policy's bill if every reply to a task ran to its limit."""
        tokens = self._calls * policy.most_tokens(self._thinking, self._answer)
        thinking = self._calls * policy.most_tokens(self._thinking, 0)
        prompts = float(self._prompt * len(policy.needs))  # no setting bounds a prompt
        return {
            "tokens": tokens,
            "prompt_tokens": prompts,
            **priced(prompts, float(tokens), price),
            "think_tokens": tokens if self._spills else thinking,
            **{cost: tokens * rate for cost, rate in self._per_token.items()},
        }

    def _thinking(self, budget: Budget) -> int:
        return budget.most_tokens(self._thought)
