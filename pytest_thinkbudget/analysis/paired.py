"""Says whether two sets of results on the same tasks differ by more than chance."""

import numpy as np

from pytest_thinkbudget.analysis.intervals import Floats, difference_interval
from pytest_thinkbudget.analysis.summary import Comparison, Finding

ALPHA = 0.05
SMALLEST_P = 1e-12  # below this, rounding in the transform shows


def exact_p(differences: Floats, samples: int) -> float:
    """The chance of a gap this large if each task's difference had its sign by a coin's toss.

    With one sample this is McNemar's exact test. With more it weighs each task by the size of its
    difference; counting wins alone would mistake many small wins for a gain.
    """
    steps = np.rint(differences * samples).astype(int)
    sizes, counts = np.unique(np.abs(steps[steps != 0]), return_counts=True)
    total, gained = int(sizes @ counts), int(steps[steps > 0].sum())
    # The sum of the positive steps is a sum of binomials, so its transform is a product.
    length = 1 << (total + 1).bit_length()
    angles = 2 * np.pi * np.arange(length // 2 + 1) / length
    transform = np.exp(-0.5j * angles * total)
    for size, count in zip(sizes, counts, strict=True):
        transform *= np.cos(angles * size / 2) ** count
    tail = np.fft.irfft(transform, length)[: min(gained, total - gained) + 1].sum()
    return min(1.0, max(SMALLEST_P, round(2 * float(tail), 12)))


def compare_paired(
    ours: Floats, theirs: Floats, against: str, samples: int, comparisons: int = 1
) -> Comparison:
    """`comparisons` is the number of tests that share the 5% chance of a false claim."""
    differences = np.rint((ours - theirs) * samples) / samples
    gap = float(np.rint(differences.sum() * samples)) / samples / len(differences)
    p = exact_p(differences, samples)
    p_adjusted = min(1.0, p * comparisons)
    verdict: Finding = "indistinguishable"
    if p_adjusted <= ALPHA:
        verdict = "better" if gap > 0 else "worse"
    return Comparison(
        against=against,
        wins=int((differences > 0).sum()),
        losses=int((differences < 0).sum()),
        difference=gap,
        difference_interval=difference_interval(differences),
        p=p,
        p_adjusted=p_adjusted,
        verdict=verdict,
    )
