"""The policies that go by the visible test, or by length alone."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from pytest_thinkbudget.budgets import UNLIMITED, Budget
from pytest_thinkbudget.policies.attempts import Attempt, Attempts, Policy
from pytest_thinkbudget.policies.base import BasePolicy, described, in_turn, one_try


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


def _ladder_words(budgets: Sequence[Budget], verb: str) -> str:
    later = f", and if the visible test fails, {verb} {in_turn(budgets[1:])}"
    return one_try(budgets[0]) + later * (len(budgets) > 1)


class Fixed(BasePolicy):
    kind = "fixed"
    keeps_last = True

    @property
    def description(self) -> str:
        return one_try(self.needs[0])

    def decide(self, attempts: Attempts) -> Attempt:
        return attempts.ask(self.needs[0])


class Escalate(BasePolicy):
    kind = "escalate"
    keeps_last = True
    relies_on = "visible"

    @property
    def description(self) -> str:
        return _ladder_words(self.needs, "try again with")

    def decide(self, attempts: Attempts) -> Attempt:
        return first_passing(map(attempts.ask, self.needs))


class Continue(BasePolicy):
    kind = "continue"
    keeps_last = True
    extends = True
    relies_on = "visible"

    @property
    def description(self) -> str:
        return _ladder_words(self.needs, "carry the thought on to")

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
    keeps_last = True

    @property
    def spec(self) -> str:
        return f"fallback:{self.limit_tokens}"

    @property
    def description(self) -> str:
        return f"Think freely, but after {self.limit_tokens:,} tokens start again without thinking"

    def decide(self, attempts: Attempts) -> Attempt:
        return attempts.within(self.limit_tokens) or attempts.ask(0)

    def most_tokens(self, thought: Callable[[Budget], int], answer: int) -> int:
        return min(self.limit_tokens, thought(UNLIMITED) + answer) + thought(0) + answer
