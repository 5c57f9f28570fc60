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


def cost_interval(values: Floats, ceiling: float) -> Interval | None:
    """Gaffke's bounds: each end allows for one more task, at no cost or at the most it can cost.

    So a runaway that the sample lacks is covered. None for a cost that is unknown or cannot vary.
    """
    mean, ceiling = float(values.mean()), max(ceiling, float(values.max()))
    if math.isnan(mean) or ceiling == 0:
        return None
    low, high = mean_bound(np.append(values, 0.0), -Z), mean_bound(np.append(values, ceiling), Z)
    return max(0.0, min(mean, low)), min(ceiling, max(mean, high))


def mean_bound(values: Floats, z: float) -> float:
    """A quantile of the Bayesian bootstrap's mean, from its three moments (Wilson-Hilferty)."""
    count, mean, spread = len(values), float(values.mean()), float(values.std())
    if spread == 0:
        return mean
    skew = 2 * float((((values - mean) / spread) ** 3).mean()) * math.sqrt(count + 1) / (count + 2)
    shift = z - skew / 6
    bend = skew * shift / 6
    return mean + shift * (1 + bend + bend**2 / 3) * spread / math.sqrt(count + 1)


def ratio_interval(costs: Floats, correct: Floats, ceiling: float) -> Interval | None:
    """For a cost per correct answer: the two intervals, joined on a log scale."""
    cost, share = float(costs.mean()), float(correct.mean())
    if len(costs) < 2 or not (cost > 0 and share > 0):
        return None
    cost_low, cost_high = cost_interval(costs, ceiling) or (cost, cost)
    share_low, share_high = share_interval(correct)
    if cost_low <= 0 or share_low <= 0:
        return None
    linked = float(np.corrcoef(costs, correct)[0, 1]) if np.ptp(costs) and np.ptp(correct) else 0.0

    def reach(cost_end: float, share_end: float) -> float:
        ours, theirs = abs(math.log(cost_end / cost)), abs(math.log(share_end / share))
        return math.exp(math.sqrt(max(0.0, ours**2 + theirs**2 - 2 * linked * ours * theirs)))

    return cost / share / reach(cost_low, share_high), cost / share * reach(cost_high, share_low)


def difference_interval(differences: Floats) -> Interval:
    """For a paired gap in accuracy."""
    # One imagined win and one loss keep results that never differed from looking exact.
    padded = np.append(differences, [1.0, -1.0])
    middle, reach = float(padded.mean()), Z * float(padded.std()) / math.sqrt(len(padded))
    return max(-1.0, middle - reach), min(1.0, middle + reach)
