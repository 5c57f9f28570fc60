"""What every policy says of itself, so that nothing has to be read out of its spec."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import ClassVar, Literal

from pytest_thinkbudget.budgets import UNLIMITED, Budget
from pytest_thinkbudget.policies.attempts import Attempt, Attempts, Policy


def join_budgets(budgets: Iterable[Budget]) -> str:
    return ",".join(map(str, budgets))


def one_try(budget: Budget) -> str:
    """The start of a description."""
    if budget == 0:
        return "Answer without thinking"
    return "Think freely" if budget == UNLIMITED else f"Think for up to {budget:,} tokens"


def in_turn(budgets: Iterable[Budget]) -> str:
    """Such as "512 tokens of thought, then 1,024"."""
    names = {0: "no thought", UNLIMITED: "no limit"}
    words, unit = [], " tokens of thought"
    for budget in budgets:
        words.append(names.get(budget) or f"{budget:,}{unit}")
        unit = unit if budget in names else ""
    return ", then ".join(words)


@dataclass(frozen=True)
class BasePolicy:
    needs: tuple[Budget, ...]

    kind: ClassVar[str]  # the word that starts its spec, or "custom" for a user's own
    relies_on: ClassVar[Literal["visible", "agreement", "probes"] | None] = None
    deployable: ClassVar[bool] = True
    extends: ClassVar[bool] = False  # a later attempt goes on with an earlier one's thought
    keeps_last: ClassVar[bool] = False  # if it comes to its last attempt, any answer there stands
    reads_answers: ClassVar[bool] = False  # so it must know their kind

    @property
    def spec(self) -> str:
        return f"{self.kind}:{join_budgets(self.needs)}"

    @property
    def description(self) -> str:
        """What it does, as an order in plain words, with no full stop."""
        raise NotImplementedError

    def decide(self, attempts: Attempts) -> Attempt:
        raise NotImplementedError

    def most_tokens(self, thought: Callable[[Budget], int], answer: int) -> int:
        """Its bill for a task on which every thought and every answer runs to its limit."""
        thoughts = [thought(budget) for budget in self.needs]
        is_one_thought = self.extends and len(set(self.needs)) == len(self.needs)
        return (max(thoughts) if is_one_thought else sum(thoughts)) + answer * len(thoughts)


@dataclass(frozen=True)
class _Custom(BasePolicy):
    policy: Policy
    kind = "custom"

    @property
    def spec(self) -> str:
        return self.policy.spec

    @property
    def description(self) -> str:
        return str(getattr(self.policy, "description", "Follow your own policy")).rstrip(".")

    def decide(self, attempts: Attempts) -> Attempt:
        return self.policy.decide(attempts)


def described(policy: Policy) -> BasePolicy:
    """A user's policy need only have `spec`, `needs` and `decide`. This gives it the rest."""
    return policy if isinstance(policy, BasePolicy) else _Custom(tuple(policy.needs), policy)
