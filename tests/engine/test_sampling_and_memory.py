from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_softmax, softmax

from pytest_thinkbudget.engine.backends.llama.memory import GIB, Shape, fit
from pytest_thinkbudget.engine.sampling import Sampler
from pytest_thinkbudget.engine.settings import Sampling, Settings
from pytest_thinkbudget.errors import ThinkBudgetError

QWEN35_4B = Shape(8 * 4, 256, 256, state_elements=24 * (4096 * 128 + 8192 * 4))


@given(st.integers(0, 99), st.sampled_from([3, 600, 50_000]), st.sampled_from([0.1, 3.0, 40.0]))
def test_scores_match_scipy(seed, size, spread):
    logits = (np.random.default_rng(seed).normal(size=size) * spread).astype(np.float32)
    logits[1] = -np.inf
    logprob, entropy = Sampler(Sampling(), size).score(logits, 2)
    exact = log_softmax(np.delete(logits, 1).astype(float))
    assert logprob == pytest.approx(exact[1], abs=1e-3)
    assert entropy == pytest.approx(-(np.exp(exact) * exact).sum(), abs=1e-3)


@pytest.mark.parametrize(("top_k", "top_p", "kept"), [(0, 1.0, 4), (3, 1.0, 3), (20, 0.7, 2)])
def test_draws_follow_temperature_top_k_and_top_p(top_k, top_p, kept):
    best = [1026, 5, 517, 700]  # the first lies past the last whole row
    logits = np.full(1027, -50, np.float32)
    logits[best] = [1.5, 1.2, 0.9, 0.6]
    sampler = Sampler(Sampling(temperature=0.5, top_k=top_k, top_p=top_p), len(logits))
    counts = Counter(sampler.choose(logits, 1, position) for position in range(3000))
    assert set(counts) == set(best[:kept])
    shares = [counts[token] / 3000 for token in best[:kept]]
    assert shares == pytest.approx(softmax(logits[best[:kept]] / 0.5), abs=0.03)


def test_qwen35_4b_with_default_limits_fits_a_16_gb_machine():
    free_bytes = int((16 - 4 - 2.6) * GIB)  # less the desktop and the weights
    tokens = 500 + Settings().thought_limit + Settings().answer_limit
    capacity = fit(QWEN35_4B, tokens, 16, free_bytes)
    assert capacity.parallel >= 4
    assert (capacity.sequences - 1) * QWEN35_4B.cache_bytes(tokens) < free_bytes
    assert f"Decoding {capacity.parallel} sequences at once, not 16" in capacity.note


def test_a_small_model_runs_where_little_memory_is_free():
    assert fit(Shape(30 * 3, 64, 64), 2000, 32, GIB).parallel >= 2


def test_what_cannot_fit_is_said_with_the_remedy():
    with pytest.raises(ThinkBudgetError, match=r"do not fit in memory.*--think-thought-limit"):
        fit(QWEN35_4B, 200_000, 16, 8 * GIB)
