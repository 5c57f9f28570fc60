"""The policies that go by the visible test, or by length alone."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from pytest_thinkbudget.budgets import UNLIMITED, Budget
from pytest_thinkbudget.policies.attempts import Attempt, Attempts, Policy
from pytest_thinkbudget.policies.base import BasePolicy, described
from pytest_thinkbudget.policies.base import join_budgets as join_budgets


def last_answered(tried: Sequence[Attempt]) -> Attempt:
    for attempt in reversed(tried):
        if attempt.has_answer:
            return attempt
    return tried[-1]


def first_passing(steps: Iterable[Attempt]) -> Attempt:
    """`steps` is lazy, so those after the first pass are never asked for."""
    tried = []
    for attempt in steps:
        if attempt.visible_pass:
            return attempt
        tried.append(attempt)
    return last_answered(tried)


def carries_thought_on(policy: Policy) -> bool:
    return described(policy).extends and len(set(policy.needs) - {0}) > 1


class Fixed(BasePolicy):
    kind = "fixed"

    def decide(self, attempts: Attempts) -> Attempt:
        return attempts.ask(self.needs[0])


class Escalate(BasePolicy):
    kind = "escalate"
    relies_on = "visible"

    def decide(self, attempts: Attempts) -> Attempt:
        return first_passing(map(attempts.ask, self.needs))


class Continue(BasePolicy):
    kind = "continue"
    extends = True
    relies_on = "visible"

    def decide(self, attempts: Attempts) -> Attempt:
        return first_passing(self._carried(attempts))

    def _carried(self, attempts: Attempts) -> Iterator[Attempt]:
        # A repeated budget is another sample, and so another thought.
        thoughts: dict[int, Attempt] = {}
        for place, budget in enumerate(self.needs):
            turn = self.needs[:place].count(budget)
            earlier = thoughts.get(turn)
            if earlier is None:
                thoughts[turn] = attempts.ask(budget)
            else:
                thoughts[turn] = attempts.extend(earlier, budget)
            yield thoughts[turn]


@dataclass(frozen=True)
class Fallback(BasePolicy):
    limit_tokens: int
    kind = "fallback"

    @property
    def spec(self) -> str:
        return f"fallback:{self.limit_tokens}"

    def decide(self, attempts: Attempts) -> Attempt:
        return attempts.within(self.limit_tokens) or attempts.ask(0)

    def most_tokens(self, thought: Callable[[Budget], int], answer: int) -> int:
        return min(self.limit_tokens, thought(UNLIMITED) + answer) + thought(0) + answer
