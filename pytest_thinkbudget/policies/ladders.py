"""The policies that go by the visible test or by a length, and the controls for them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from pytest_thinkbudget.budgets import OFF, UNLIMITED, Budget, in_turn
from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.policies.attempts import Attempt, Attempts
from pytest_thinkbudget.policies.base import BasePolicy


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


def _ladder_words(budgets: Sequence[Budget], verb: str) -> str:
    first, *later = budgets
    if not later:
        return first.instruction
    return f"{first.instruction}, and if the visible test fails, {verb} {in_turn(later)}"


class Fixed(BasePolicy):
    name = "fixed"
    keeps_last = True

    @property
    def description(self) -> str:
        return self.needs[0].instruction

    def decide(self, attempts: Attempts) -> Attempt:
        return attempts.ask(self.needs[0])


class Escalate(BasePolicy):
    name = "escalate"
    keeps_last = True
    relies_on = "visible"

    @property
    def description(self) -> str:
        return _ladder_words(self.needs, "try again with")

    def decide(self, attempts: Attempts) -> Attempt:
        return first_passing(map(attempts.ask, self.needs))


class Continue(BasePolicy):
    name = "continue"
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
    name = "fallback"
    keeps_last = True

    @property
    def spec(self) -> str:
        return f"fallback:{self.limit_tokens}"

    @property
    def description(self) -> str:
        return f"Think freely, but after {self.limit_tokens:,} tokens start again without thinking"

    @property
    def care(self) -> tuple[float, ...]:
        return (self.limit_tokens,)

    def decide(self, attempts: Attempts) -> Attempt:
        return attempts.within(self.limit_tokens) or attempts.ask(OFF)

    def most_tokens(self, thought: Callable[[Budget], int], answer: int) -> int:
        return min(self.limit_tokens, thought(UNLIMITED) + answer) + thought(OFF) + answer


class Control(BasePolicy):
    """It exists only in replay, since it knows what an application cannot."""

    deployable = False

    def decide(self, attempts: Attempts) -> Attempt:
        raise ThinkBudgetError(
            f"{self.spec} is a control for replays and is not deployable. "
            "Run a policy such as escalate or fixed instead."
        )


class Oracle(Control):
    name = "oracle"
    description = "Take the attempt with the least thinking that passes the hidden tests"

    def most_tokens(self, thought: Callable[[Budget], int], answer: int) -> int:
        return max(map(thought, self.needs)) + answer


class Random(Control):
    name = "random"
    description = "Try again as often as escalate does, but on tasks picked by chance"
    relies_on = "visible"
