"""Chooses the policy to ship, and measures that choice on tasks that had no part in it."""

import numpy as np

from pytest_thinkbudget.analysis.intervals import Floats, share_interval
from pytest_thinkbudget.analysis.paired import compare_paired
from pytest_thinkbudget.analysis.replay import Outcomes
from pytest_thinkbudget.analysis.rows import EPSILON, THINKING_OFF
from pytest_thinkbudget.analysis.summary import CostName, Recommendation

ENOUGH_TASKS = 30  # with fewer, only a gain that passes the exact test is acted on
FOLDS = 10
REPEATS = 10


def recommend(
    deployable: dict[str, Outcomes], cost: CostName, margin_points: float, samples: int
) -> Recommendation:
    if reason := _obstacle(deployable, cost):
        return Recommendation(outcome="no_choice", reason=reason)
    specs = list(deployable)
    correct = np.column_stack([outcomes.correct for outcomes in deployable.values()])
    costs = np.column_stack([getattr(outcomes, cost) for outcomes in deployable.values()])
    margin = margin_points / 100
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
        most_accurate=most_accurate,
        accuracy=accuracy,
        accuracy_interval=share_interval(correct[:, chosen], centre=accuracy),
        cost=float((shares * costs).sum(axis=1).mean()),
        stability=float(shares[:, chosen].mean()),
        versus_cheapest=gain,
    )


def _obstacle(deployable: dict[str, Outcomes], cost: CostName) -> str | None:
    if len(deployable) < 2:
        return "It takes two deployable policies to choose. Add a budget with --budget."
    if not any(outcomes.correct.any() for outcomes in deployable.values()):
        return "No policy solved any task. Look at the answers, or try a stronger model."
    if any(np.isnan(getattr(outcomes, cost)).any() for outcomes in deployable.values()):
        return f"The cost in {cost} is not known for every policy. Choose tokens as the cost."
    return None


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
