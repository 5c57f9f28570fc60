"""Chooses the policy to ship, and measures that choice on tasks that had no part in it."""

import numpy as np

from pytest_thinkbudget.analysis.intervals import Floats, share_interval
from pytest_thinkbudget.analysis.paired import compare_paired
from pytest_thinkbudget.analysis.replay import Outcomes
from pytest_thinkbudget.analysis.rows import EPSILON, THINKING_OFF
from pytest_thinkbudget.analysis.summary import PolicyRow, Recommendation, Summary

ENOUGH_TASKS = 30  # with fewer, only a gain that passes the exact test is acted on
FOLDS = 10
REPEATS = 10


def recommend(
    rows: list[PolicyRow], outcomes: dict[str, Outcomes], summary: Summary
) -> Recommendation:
    cost, samples = summary.cost, summary.samples
    rows = [row for row in rows if row.tasks and row.deployable and not row.caveat]
    unpriced = [row.policy for row in rows if getattr(row, cost) is None]
    specs = [row.policy for row in rows if row.policy not in unpriced]
    unknown = f"The cost in {cost} is not known for {', '.join(unpriced[:4])}"
    unknown += f" and {len(unpriced) - 4} more" if len(unpriced) > 4 else ""
    if any(row.kind == "fixed" and row.policy in unpriced for row in rows):
        return _no_choice(f"{unknown}. Choose tokens as the cost, or measure it.")
    if len(specs) < 2:
        return _no_choice("It takes two deployable policies to choose. Add a budget with --budget.")
    correct = np.column_stack([outcomes[spec].correct for spec in specs])
    costs = np.column_stack([getattr(outcomes[spec], cost) for spec in specs])
    if not correct.any():
        return _no_choice("No policy solved any task. Read the answers, or try a stronger model.")
    margin = summary.margin_points / 100
    chosen = _choose(correct.mean(axis=0), costs.mean(axis=0), margin)
    cheapest = _choose(correct.mean(axis=0), costs.mean(axis=0), margin=1.0)
    gain = None
    if chosen != cheapest:
        gain = compare_paired(
            correct[:, chosen], correct[:, cheapest], specs[cheapest], samples, len(specs) - 1
        )
    most_accurate = specs[_choose(correct.mean(axis=0), costs.mean(axis=0), margin=0.0)]
    if len(correct) < ENOUGH_TASKS and not (gain and gain.verdict == "better"):
        return Recommendation(
            outcome="too_few_tasks",
            reason=f"So far {specs[chosen]} leads, but a choice takes {ENOUGH_TASKS} tasks or "
            f"a clear gap, and this suite has {len(correct)}.",
            most_accurate=most_accurate,
            versus_cheapest=gain,
        )
    shares = _cross_validate(correct, costs, margin)
    accuracy = min(1.0, float((shares * correct).sum(axis=1).mean()))
    return Recommendation(
        outcome="do_not_think" if specs[chosen] == THINKING_OFF else "use",
        policy=specs[chosen],
        reason=f"{unknown}, which could not be considered." if unpriced else None,
        most_accurate=most_accurate,
        accuracy=accuracy,
        accuracy_interval=share_interval(correct[:, chosen], centre=accuracy),
        cost=float((shares * costs).sum(axis=1).mean()),
        stability=float(shares[:, chosen].mean()),
        versus_cheapest=gain,
    )


def _no_choice(reason: str) -> Recommendation:
    return Recommendation(outcome="no_choice", reason=reason)


def _choose(accuracy: Floats, cost: Floats, margin: float) -> int:
    """The cheapest within the margin of the best; of equals, the more accurate, then the first."""
    near = np.flatnonzero(accuracy >= accuracy.max() - margin - EPSILON)
    return int(
        min(near, key=lambda at: (round(float(cost[at]), 9), -round(float(accuracy[at]), 9)))
    )


def _cross_validate(correct: Floats, costs: Floats, margin: float) -> Floats:
    """For each task and policy, how often the other folds chose that policy."""
    tasks = len(correct)
    shares = np.zeros(correct.shape)
    all_correct, all_costs = correct.sum(axis=0), costs.sum(axis=0)
    generator = np.random.default_rng(0)
    for _ in range(REPEATS):
        for fold in np.array_split(generator.permutation(tasks), min(FOLDS, tasks)):
            others = tasks - len(fold)
            accuracy = (all_correct - correct[fold].sum(axis=0)) / others
            cost = (all_costs - costs[fold].sum(axis=0)) / others
            shares[fold, _choose(accuracy, cost, margin)] += 1
    return shares / REPEATS
