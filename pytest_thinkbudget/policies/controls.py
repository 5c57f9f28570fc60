"""Baselines that exist only in replay, since they know what an application cannot."""

from collections.abc import Callable

from pytest_thinkbudget.budgets import Budget
from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.policies.attempts import Attempt, Attempts, Policy
from pytest_thinkbudget.policies.base import BasePolicy, described


class Control(BasePolicy):
    deployable = False

    def decide(self, attempts: Attempts) -> Attempt:
        raise ThinkBudgetError(
            f"{self.spec} is a baseline for replays and is not deployable. "
            "Run a policy such as escalate or fixed instead."
        )


class Oracle(Control):
    kind = "oracle"
    description = "Take the attempt with the least thinking that passes the hidden tests"

    def most_tokens(self, thought: Callable[[Budget], int], answer: int) -> int:
        return max(map(thought, self.needs)) + answer


class Random(Control):
    kind = "random"
    description = "Try again as often as escalate does, but on tasks picked by chance"
    relies_on = "visible"


def is_deployable(policy: Policy) -> bool:
    return described(policy).deployable
