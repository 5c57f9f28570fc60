"""Picks the advice among candidates, and says what can be promised of it against the baseline."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from pytest_thinkbudget.analysis.betting import count_gaps, mean_gaps, most_lost
from pytest_thinkbudget.analysis.intervals import Floats
from pytest_thinkbudget.analysis.paired import ALPHA
from pytest_thinkbudget.analysis.rows import EPSILON

BASELINE = 0  # its place among the candidates, so that it wins a tie
# Of the 5% chance of a false bound, the families share this much, and all the candidates the rest.
FAMILIES_CHANCE = 0.045
MOST_TASKS = 1_000_000  # Advice that more than these would take counts as never settled.


class Tally(NamedTuple):
    """All that the advice rests on. It has a row for each candidate, and no order of tasks."""

    gaps: Floats  # how many tasks have each gap between the baseline's score and its own
    costs: Floats  # summed over the tasks

    @classmethod
    def of(cls, gaps: Floats, costs: Floats, samples: int) -> Self:
        return cls(count_gaps(gaps, samples), costs.sum(axis=0))

    @property
    def tasks(self) -> int:
        return round(float(self.gaps[BASELINE].sum()))

    @property
    def savings(self) -> Floats:
        """As shares of the baseline's cost."""
        unit = self.costs[BASELINE] or self.costs.max() or 1.0
        return np.asarray(((self.costs[BASELINE] - self.costs) / unit).round(9))

    def without(self, part: "Tally") -> "Tally":
        return Tally(self.gaps - part.gaps, self.costs - part.costs)


@dataclass(frozen=True)
class Contest:
    """What is fixed before any result is seen."""

    families: Sequence[Sequence[int]]  # all but the baseline; in each, the most careful comes first
    margin: float

    def advice(self, tally: Tally) -> int:
        """So a small suite gets careful advice, and a large one bolder advice."""
        losses, savings = mean_gaps(tally.gaps).round(9), tally.savings
        near = np.flatnonzero(losses <= losses.min() + self.margin + EPSILON)
        best_bet, *_ = ranked = sorted(near, key=lambda at: (-savings[at], losses[at]))
        if savings[best_bet] <= 0:
            return int(best_bet)
        worthwhile = [at for at in ranked if 2 * savings[at] >= savings[best_bet]]
        if len(worthwhile) == 1:
            return int(best_bet)
        bounds, alone = self._bounds(tally)
        settled = (at for at in worthwhile if bounds[at] <= self.margin)
        return int(next(settled, min(worthwhile, key=alone.__getitem__)))

    def possible_losses(self, tally: Tally) -> Floats:
        return self._bounds(tally)[0]

    def is_settled(self, tally: Tally, chosen: int) -> bool:
        savings = tally.savings
        if chosen != BASELINE:
            loss = float(self.possible_losses(tally)[chosen])
            return loss <= self.margin if savings[chosen] > 0 else loss < 0
        # All of these must hold, so they need not share the 5%.
        most_gained = most_lost(tally.gaps[:, ::-1], ALPHA)
        if (is_cheaper := savings > 0).any():
            return bool((most_gained[is_cheaper] < 0).all())
        return bool((np.delete(most_gained, BASELINE) <= self.margin).all())

    def tasks_to_settle(self, tally: Tally, chosen: int) -> int | None:
        """How many in all, if the further ones go as these did. None if no number would."""

        def settles(tasks: int) -> bool:
            return self.is_settled(Tally(tally.gaps * (tasks / tally.tasks), tally.costs), chosen)

        too_few, enough = tally.tasks, tally.tasks + MOST_TASKS
        if settles(tally.tasks):
            return tally.tasks
        if not settles(enough):
            return None
        while enough - too_few > 1:
            middle = (too_few + enough) // 2
            too_few, enough = (too_few, middle) if settles(middle) else (middle, enough)
        return enough

    def _bounds(self, tally: Tally) -> tuple[Floats, Floats]:
        """Bounds that all hold together, and the one that each would have as a family's first.

        A family is tested against the margin in its order, until one fails. Only its first member
        that truly loses more can then be the first false bound, so one chance covers them all. That
        shows no less than the margin, and nothing after the failure; the other bound does both.
        """
        alone = most_lost(tally.gaps, FAMILIES_CHANCE / len(self.families))
        bounds = most_lost(tally.gaps, (ALPHA - FAMILIES_CHANCE) / (len(alone) - 1))
        bounds[BASELINE] = 0
        for family in self.families:
            for at in family:
                bounds[at] = min(bounds[at], max(alone[at], self.margin))
                if alone[at] > self.margin:
                    break
        return bounds, alone
