"""Chooses a token from logits, and scores the choice."""

import hashlib
import math

import numpy as np
from numpy.typing import NDArray

from pytest_thinkbudget.engine.settings import Sampling

Logits = NDArray[np.float32]

_COLUMNS = 512


class Sampler:
    def __init__(self, settings: Sampling, vocabulary_size: int) -> None:
        self._settings = settings
        self._shifted = np.empty(vocabulary_size, np.float32)
        self._weights = np.empty(vocabulary_size, np.float32)

    def choose(self, logits: Logits, seed: int | None, position: int) -> int:
        """The draw depends on the seed and position alone, so forks and batches cannot move it."""
        settings = self._settings
        if seed is None or settings.temperature == 0:
            return int(logits.argmax())
        candidates = _best_first(logits, settings.top_k or len(logits))
        scaled = (logits[candidates] - logits[candidates[0]]) / settings.temperature
        cumulative = np.exp(scaled, dtype=np.float64).cumsum()
        last = cumulative.searchsorted(settings.top_p * cumulative[-1])
        draw = int.from_bytes(hashlib.sha256(b"%d %d" % (seed, position)).digest()[:6]) / 2**48
        return int(candidates[cumulative.searchsorted(draw * cumulative[last], side="right")])

    def score(self, logits: Logits, token: int) -> tuple[float, float]:
        """The token's log-probability and the entropy, in nats, before any sampling setting."""
        best = logits.max()
        shifted = np.subtract(logits, best, out=self._shifted)
        weights = np.exp(shifted, out=self._weights)
        total = float(weights.sum())
        # Not np.dot: its BLAS threads would fight the decoder's.
        mean_shifted = float(np.einsum("i,i", weights, shifted)) / total
        if math.isnan(mean_shifted):  # A banned token's logit is minus infinity.
            mean_shifted = float(np.einsum("i,i", weights, np.nan_to_num(shifted))) / total
        return float(logits[token] - best) - math.log(total), math.log(total) - mean_shifted


def _best_first(logits: Logits, count: int) -> NDArray[np.intp]:
    """The `count` best tokens. Sorting a whole vocabulary would cost more than decoding."""
    floor = -np.inf
    if count <= _COLUMNS <= len(logits):
        # At least `count` logits reach the count-th highest of the columns' maxima.
        table = logits[: len(logits) // _COLUMNS * _COLUMNS].reshape(-1, _COLUMNS)
        floor = np.partition(table.max(axis=0), -count)[-count]
    candidates = np.flatnonzero(logits >= floor)
    return candidates[np.argsort(-logits[candidates], kind="stable")[:count]]
