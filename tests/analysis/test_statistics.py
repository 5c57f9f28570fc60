"""Intervals and tests, against simulations whose truth is known."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_thinkbudget.analysis.intervals import (
    cost_interval,
    difference_interval,
    ratio_interval,
    share_interval,
)
from pytest_thinkbudget.analysis.paired import exact_p
from pytest_thinkbudget.analysis.recommend import recommend
from pytest_thinkbudget.analysis.replay import Outcomes
from pytest_thinkbudget.analysis.rows import compare_with_best_fixed
from pytest_thinkbudget.analysis.summary import PolicyRow, Summary
from pytest_thinkbudget.policies import parse_policy

TRIALS = 1000


def outcomes(correct, tokens=1.0):
    ones = np.ones(len(correct))
    return Outcomes(correct * 1.0, *[0 * ones] * 4, *[tokens * ones] * 10)


@pytest.mark.parametrize("tasks", [30, 100])
@pytest.mark.parametrize(
    ("truth", "interval"),
    [
        (0.8, lambda g, n: share_interval(1.0 * (g.random(n) < 0.8))),
        (0.8, lambda g, n: share_interval(g.binomial(9, g.beta(0.8, 0.2, n)) / 9)),
        (0.1, lambda g, n: difference_interval(g.choice([1.0, -1, 0], n, p=[0.2, 0.1, 0.7]))),
    ],
    ids=["accuracy", "nine samples", "paired gap"],
)
def test_intervals_cover_the_truth_about_95_times_in_100(tasks, truth, interval):
    generator = np.random.default_rng(1)
    ends = [interval(generator, tasks) for _ in range(TRIALS)]
    assert 0.925 <= np.mean([low <= truth <= high for low, high in ends]) <= 0.98


def test_a_perfect_score_is_not_certain():
    assert share_interval(np.ones(10)) == pytest.approx((0.7225, 1.0), abs=1e-4)
    assert share_interval(np.zeros(10)) == pytest.approx((0.0, 0.2775), abs=1e-4)


@pytest.mark.parametrize("tasks", [30, 44, 100, 300])
@pytest.mark.parametrize("runaways", [0, 0.01, 0.02])
def test_cost_intervals_cover_rare_runaways(tasks, runaways):
    generator = np.random.default_rng(6)
    cost, accuracy = 120 * (1 - runaways) + 4096 * runaways, 0.8 * (1 - runaways)
    covered = []
    for _ in range(300):
        ran_away = generator.random(tasks) < runaways
        costs = np.where(ran_away, 4096, generator.gamma(4, 30, tasks))
        correct = 1.0 * (~ran_away & (generator.random(tasks) < 0.8))
        (low, high), (least, most) = (
            cost_interval(costs, 4096),
            ratio_interval(costs, correct, 4096),
        )
        covered.append((low <= cost <= high, least <= cost / accuracy <= most))
    assert np.mean(covered, axis=0).min() >= 0.94


def test_a_cost_interval_is_no_wider_than_an_unseen_runaway_calls_for():
    # Tasks that cost nothing or the ceiling are a binomial, whose exact limits are known.
    assert cost_interval(np.zeros(100), 1000) == pytest.approx((0, 36.2), abs=0.4)
    assert cost_interval(np.repeat([0.0, 1000], [90, 10]), 1000) == pytest.approx(
        (49.0, 176.2), abs=1
    )
    assert cost_interval(np.zeros(20), 0) is None


@given(st.lists(st.integers(-3, 3), min_size=1, max_size=8))
def test_the_exact_test_counts_every_toss_of_the_signs(steps):
    sums = [np.dot(signs, steps) for signs in itertools.product([1, -1], repeat=len(steps))]
    expected = np.mean(np.abs(sums) >= abs(sum(steps)))
    assert exact_p(np.array(steps) / 3, 3) == pytest.approx(expected)


def claims(correct_by_spec, samples):
    results = {spec: outcomes(correct) for spec, correct in correct_by_spec.items()}
    rows = [PolicyRow(policy=spec, suite="s", kind=spec.split(":")[0]) for spec in results]
    for row in rows:
        row.accuracy, row.tokens = results[row.policy].correct.mean(), 1.0
    compare_with_best_fixed(rows, results, samples)
    return {row.policy: row.versus_best_fixed.verdict for row in rows if row.versus_best_fixed}


@pytest.mark.parametrize(("fixed", "others", "samples"), [(2, 0, 1), (6, 8, 1), (3, 3, 9)])
def test_equal_policies_are_seldom_told_apart(fixed, others, samples):
    generator = np.random.default_rng(2)
    specs = [f"fixed:{n}" for n in range(fixed)] + [f"escalate:0,{n}" for n in range(others)]
    false_claims = 0
    for _ in range(300):
        ease = generator.beta(2, 1, 200)
        verdicts = claims({s: generator.binomial(samples, ease) / samples for s in specs}, samples)
        false_claims += set(verdicts.values()) != {"indistinguishable"}
    assert false_claims / 300 <= 0.06


def test_real_gaps_are_found():
    generator = np.random.default_rng(3)
    truth = {"fixed:0": 0.5, "fixed:100": 0.7, "escalate:0,100": 0.9}
    verdicts = claims({spec: generator.random(300) < share for spec, share in truth.items()}, 1)
    assert verdicts == {"fixed:0": "worse", "escalate:0,100": "better"}


def test_cross_validation_takes_the_winners_luck_away():
    generator = np.random.default_rng(5)
    in_sample, held_out = [], []
    for _ in range(60):
        rivals = {f"fixed:{n}": outcomes(generator.random(50) < 0.5, n + 1) for n in range(20)}
        rows = [PolicyRow(policy=spec, suite="s", tasks=50, tokens=1.0) for spec in rivals]
        policies = {spec: parse_policy(spec) for spec in rivals}
        advice = recommend(rows, rivals, policies, "fixed:19", Summary())
        in_sample.append(rivals[advice.policy].correct.mean())
        held_out.append(advice.accuracy)
    assert np.mean(in_sample) > 0.6
    assert np.mean(held_out) == pytest.approx(0.5, abs=0.03)
