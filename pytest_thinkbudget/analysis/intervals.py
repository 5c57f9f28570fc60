"""95% intervals over tasks. Each function takes one value per task: its mean over samples."""

import math
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from pytest_thinkbudget.analysis.summary import Interval

Floats = NDArray[np.float64]

Z = NormalDist().inv_cdf(0.975)


def share_interval(values: Floats, centre: float | None = None) -> Interval:
    """Wilson's interval, narrowed by as much as repeated samples have steadied each task."""
    share = float(values.mean()) if centre is None else centre
    # A few imagined tasks, half right and half wrong, keep a small steady set from looking exact.
    padded_tasks = len(values) + Z**2
    padded_share = (float(values.sum()) + Z**2 / 2) / padded_tasks
    within_tasks = float((values * (1 - values)).sum()) / padded_tasks
    tasks = len(values) / (1 - within_tasks / (padded_share * (1 - padded_share)))
    middle = (share * tasks + Z**2 / 2) / (tasks + Z**2)
    reach = Z * math.sqrt(share * (1 - share) * tasks + Z**2 / 4) / (tasks + Z**2)
    return max(0.0, min(share, middle - reach)), min(1.0, max(share, middle + reach))


def cost_interval(values: Floats) -> Interval | None:
    """Student's interval, with Hall's correction for the long tail that costs have.

    None where all tasks cost the same, which says nothing of how far another might stray.
    """
    tasks, mean = len(values), float(values.mean())
    if math.isnan(mean) or np.ptp(values) <= 1e-9 * mean:
        return None
    spread = float(values.std(ddof=1))
    bend = float((((values - mean) / spread) ** 3).mean()) / (3 * math.sqrt(tasks))
    t = _student(tasks - 1)
    error, lean = spread / math.sqrt(tasks), abs(bend)
    long = max(t, (1 - math.cbrt(1 - 3 * lean * (t + lean / 2))) / lean) if lean > 1e-6 else t
    # Hall would also pull the short end in. It stays put, since a sample understates its skew.
    down, up = (t, long) if bend > 0 else (long, t)
    return max(0.0, mean - down * error), mean + up * error


def ratio_interval(costs: Floats, correct: Floats) -> Interval | None:
    """For a cost per correct answer: the two intervals, joined on a log scale."""
    cost, share = float(costs.mean()), float(correct.mean())
    if len(costs) < 2 or not (cost > 0 and share > 0):
        return None
    cost_low, cost_high = cost_interval(costs) or (cost, cost)
    share_low, share_high = share_interval(correct)
    if cost_low <= 0 or share_low <= 0:
        return None
    linked = float(np.corrcoef(costs, correct)[0, 1]) if np.ptp(costs) and np.ptp(correct) else 0.0

    def reach(cost_end: float, share_end: float) -> float:
        ours, theirs = abs(math.log(cost_end / cost)), abs(math.log(share_end / share))
        return math.exp(math.sqrt(max(0.0, ours**2 + theirs**2 - 2 * linked * ours * theirs)))

    return cost / share / reach(cost_low, share_high), cost / share * reach(cost_high, share_low)


def difference_interval(differences: Floats) -> Interval:
    """For a paired gap in accuracy. One imagined win and one loss keep it honest near zero."""
    padded = np.append(differences, [1.0, -1.0])
    middle, reach = float(padded.mean()), Z * float(padded.std()) / math.sqrt(len(padded))
    return max(-1.0, middle - reach), min(1.0, middle + reach)


def _student(freedom: int) -> float:
    """Student's 97.5% point, by its series in 1/freedom. scipy would slow every pytest run."""
    if freedom < 3:
        return (12.706, 4.303)[freedom - 1]
    return Z + 2.3723 / freedom + 2.8225 / freedom**2 + 2.5558 / freedom**3 + 1.5895 / freedom**4
