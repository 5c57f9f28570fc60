"""Says whether the evidence decides a recommendation, and if not, what stands in the way.

A choice is settled when no other candidate may be clearly more accurate, and each one that may be
cheaper is shown to be less accurate than the best. All of that must hold, so only the tests against
the best, which is picked from the data, need a correction for their number.
"""

from dataclasses import dataclass

import numpy as np

from pytest_thinkbudget.analysis.intervals import (
    Floats,
    Z,
    difference_interval,
    mean_bound,
    with_win_and_loss,
)
from pytest_thinkbudget.analysis.paired import compare_paired, rounded_up, tasks_to_show
from pytest_thinkbudget.analysis.rows import EPSILON

# No sample can place a gap on one side of the margin if it lies right at it. With no slack, even
# two policies that never differ would take 140 tasks, and most that do would take thousands.
ACCURACY_SLACK = 0.03
COST_SLACK = 0.01  # of the chosen policy's cost


@dataclass(frozen=True)
class Evidence:
    possible_loss: float
    rival: int | None  # None if the choice is settled
    more_tasks: int | None
    unreadable_matters: bool


@dataclass(frozen=True)
class Choice:
    """The arrays have a row for each task and a column for each candidate."""

    correct: Floats
    costs: Floats
    unreadable: Floats
    unread_marks: Floats
    chosen: int
    best: int
    margin: float
    samples: int

    def evidence(self) -> Evidence:
        loss, doubts = self._doubts(self.unreadable)
        if not doubts:
            return Evidence(loss, None, None, False)
        # Of equal rivals, the one whose cost differs most is the one worth naming.
        apart = abs(self.costs.mean(axis=0) - self.costs[:, self.chosen].mean())
        rival = max(doubts, key=lambda other: (doubts[other], apart[other]))
        if np.isinf(doubts[rival]):
            return Evidence(loss, rival, None, True)
        as_graded = self._doubts(0 * self.unreadable)[1] if self.unreadable.any() else doubts
        more = rounded_up(int(doubts[rival]) - len(self.correct))
        return Evidence(loss, rival, more, not doubts.keys() <= as_graded.keys())

    def _doubts(self, unreadable: Floats) -> tuple[float, dict[int, float]]:
        """The possible loss, and the tasks that it takes to rule out each remaining candidate."""

        def at_most(other: int, beside: int) -> Floats:
            """Its results if its unreadable answers were right, bar those that the two share."""
            its_own = self.unread_marks[:, other] != self.unread_marks[:, beside]
            return np.asarray(self.correct[:, other] + unreadable[:, other] * its_own)

        loss, doubts = 0.0, {}
        allowed = self.margin + ACCURACY_SLACK
        for other in sorted(set(range(self.correct.shape[1])) - {self.chosen}):
            ahead = at_most(other, self.chosen) - self.correct[:, self.chosen]
            most = difference_interval(ahead)[1]
            loss = max(loss, most)
            as_better = _tasks_above(-with_win_and_loss(ahead), -allowed) if most > allowed else 0
            if ahead.mean() >= allowed - EPSILON:
                as_better = np.inf
            if as_cheaper := self._to_show_dearer(other):
                as_cheaper = min(as_cheaper, self._to_show_worse(at_most(other, self.best)))
            if tasks := max(as_better, as_cheaper):
                doubts[other] = tasks
        return loss, doubts

    def _to_show_dearer(self, other: int) -> float:
        """The tasks that would show a candidate to be no cheaper: 0 if these do, inf if none."""
        ours = self.costs[:, self.chosen]
        extra, bound = self.costs[:, other] - ours, -COST_SLACK * float(ours.mean())
        if extra.mean() < -EPSILON:
            return np.inf
        return 0 if mean_bound(extra, -Z) >= bound - EPSILON else _tasks_above(extra, bound)

    def _to_show_worse(self, theirs: Floats) -> float:
        """The same, for showing that it falls short of the most accurate one."""
        best, comparisons = self.correct[:, self.best], self.correct.shape[1] - 1
        test = compare_paired(best, theirs, "", self.samples, comparisons)
        bound = self.margin - ACCURACY_SLACK
        if test.verdict == "better" and test.difference_interval[0] >= bound:
            return 0
        return max(_tasks_above(best - theirs, 0, comparisons), _tasks_above(best - theirs, bound))


def _tasks_above(differences: Floats, bound: float, comparisons: int = 1) -> float:
    if differences.mean() <= bound + EPSILON:
        return np.inf
    return tasks_to_show(differences, bound, comparisons)
