"""One policy for the tasks that have a visible test, and another for the rest."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pytest_thinkbudget.budgets import Budget
from pytest_thinkbudget.policies.base import BasePolicy
from pytest_thinkbudget.records.record import Record


@dataclass(frozen=True)
class Split(BasePolicy):
    """It decides nothing itself. Whoever runs it takes the `part` for each task."""

    checked: BasePolicy
    unchecked: BasePolicy
    name = "split"

    @classmethod
    def of(cls, checked: BasePolicy, unchecked: BasePolicy) -> "Split":
        needs = Counter(checked.needs) | Counter(unchecked.needs)
        return cls(tuple(needs.elements()), checked, unchecked)

    @property
    def spec(self) -> str:
        return f"{self.checked.spec}+{self.unchecked.spec}"

    @property
    def description(self) -> str:
        first, second = self.checked.description, self.unchecked.description
        return f"With a visible test: {first}. Without one: {second}"

    @property
    def carries_thought_on(self) -> bool:
        return self.checked.carries_thought_on or self.unchecked.carries_thought_on

    @property
    def family(self) -> str:
        return f"{self.checked.family}+{self.unchecked.family}"

    @property
    def care(self) -> tuple[float, ...]:
        return *self.checked.care, *self.unchecked.care

    def part(self, *, has_check: bool) -> BasePolicy:
        return self.checked if has_check else self.unchecked

    def fitted_to(self, records: Sequence[Record], samples: int) -> "Split":
        parts = (self.checked, self.unchecked)
        return Split.of(*(part.fitted_to(records, samples) for part in parts))

    def most_tokens(self, thought: Callable[[Budget], int], answer: int) -> int:
        return max(part.most_tokens(thought, answer) for part in (self.checked, self.unchecked))
