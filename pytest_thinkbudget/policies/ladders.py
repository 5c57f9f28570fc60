"""The policies that go by the visible test, or by length alone."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

from pytest_thinkbudget.budgets import UNLIMITED, Budget
from pytest_thinkbudget.policies.attempts import Attempt, Attempts, Policy


def join_budgets(budgets: Iterable[Budget]) -> str:
    return ",".join(map(str, budgets))


def last_answered(tried: Sequence[Attempt]) -> Attempt:
    for attempt in reversed(tried):
        if attempt.has_answer:
            return attempt
    return tried[-1]


def first_passing(rungs: Iterable[Attempt]) -> Attempt:
    """`rungs` is lazy, so those after the first pass are never asked for."""
    tried = []
    for attempt in rungs:
        if attempt.visible_pass:
            return attempt
        tried.append(attempt)
    return last_answered(tried)


def carries_thought_on(policy: Policy) -> bool:
    thinking = set(policy.needs) - {0}
    return policy.spec.startswith(("continue:", "converge:")) and len(thinking) > 1


@dataclass(frozen=True)
class Ladder:
    """A policy whose spec is its name and the budgets that it needs."""

    name: ClassVar[str]
    needs: tuple[Budget, ...]

    @property
    def spec(self) -> str:
        return f"{self.name}:{join_budgets(self.needs)}"


class Fixed(Ladder):
    name = "fixed"

    def decide(self, attempts: Attempts) -> Attempt:
        return attempts.ask(self.needs[0])


class Escalate(Ladder):
    name = "escalate"
    relies_on = "visible"

    def decide(self, attempts: Attempts) -> Attempt:
        return first_passing(map(attempts.ask, self.needs))


class Continue(Ladder):
    name = "continue"
    relies_on = "visible"

    def decide(self, attempts: Attempts) -> Attempt:
        return first_passing(self._rungs(attempts))

    def _rungs(self, attempts: Attempts) -> Iterator[Attempt]:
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
class Fallback:
    limit_tokens: int
    needs: tuple[Budget, ...] = (UNLIMITED, 0)

    @property
    def spec(self) -> str:
        return f"fallback:{self.limit_tokens}"

    def decide(self, attempts: Attempts) -> Attempt:
        return attempts.within(self.limit_tokens) or attempts.ask(0)
