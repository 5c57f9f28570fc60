"""Bounds a loss of accuracy by betting, which holds however often one looks at the results.

With d the baseline's score less a candidate's on a task, a bet against "it loses m or more" returns
(1 - d) / (1 - m) times its stake. If that claim is true the bet is at best fair, so the bettor's
wealth ever grows N-fold with a chance of at most 1 in N (Ville's inequality).
"""

import numpy as np

from pytest_thinkbudget.analysis.intervals import Floats

# The share of its wealth that each of several bettors stakes on every task. They start as equals.
# The bold ones win soonest where the two policies seldom differ, and the timid ones where they do.
STAKES = np.array([0.1, 0.3, 0.6, 0.85, 0.97])
_HALVINGS = 16


def count_gaps(gaps: Floats, samples: int) -> Floats:
    """For each column, how many tasks have each gap from -1 to 1, in steps of one sample."""
    steps, columns = 2 * samples + 1, gaps.shape[1]
    places = np.rint((gaps + 1) * samples).astype(int) + steps * np.arange(columns)
    counts = np.bincount(places.ravel(), minlength=steps * columns)
    return counts.reshape(columns, steps).astype(float)


def mean_gaps(counts: Floats) -> Floats:
    return np.asarray(counts @ np.linspace(-1, 1, counts.shape[1]) / counts[0].sum())


def most_lost(counts: Floats, chance: float) -> Floats:
    """For each row of counts, a bound on its mean gap that is false with at most this chance."""
    seen = np.flatnonzero(counts.sum(axis=0))
    counts, left = counts[:, seen, None], 1 - np.linspace(-1, 1, counts.shape[1])[seen, None]
    bounds = np.ones(len(counts))
    for step in 0.5 ** np.arange(_HALVINGS):
        returns = left / (1 - bounds + step)[:, None, None]
        log_wealth = (counts * np.log1p(STAKES * (returns - 1))).sum(axis=1)
        bounds -= step * (np.logaddexp.reduce(log_wealth, axis=1) >= np.log(len(STAKES) / chance))
    return bounds
