"""What every policy says of itself, so that nothing has to be read out of its spec."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import ClassVar, Literal

from pytest_thinkbudget.budgets import Budget
from pytest_thinkbudget.policies.attempts import Attempt, Attempts, Policy


def join_budgets(budgets: Iterable[Budget]) -> str:
    return ",".join(map(str, budgets))


@dataclass(frozen=True)
class BasePolicy:
    needs: tuple[Budget, ...]

    kind: ClassVar[str]  # the word that starts its spec, or "custom" for a user's own
    relies_on: ClassVar[Literal["visible", "agreement", "probes"] | None] = None
    deployable: ClassVar[bool] = True
    extends: ClassVar[bool] = False  # a later attempt goes on with an earlier one's thought

    @property
    def spec(self) -> str:
        return f"{self.kind}:{join_budgets(self.needs)}"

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

    def decide(self, attempts: Attempts) -> Attempt:
        return self.policy.decide(attempts)


def described(policy: Policy) -> BasePolicy:
    """A user's policy need only have `spec`, `needs` and `decide`. This gives it the rest."""
    return policy if isinstance(policy, BasePolicy) else _Custom(tuple(policy.needs), policy)
