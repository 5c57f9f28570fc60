"""Chooses the policy to ship, and measures that choice on tasks that had no part in it."""

import numpy as np
from msgspec.structs import replace

from pytest_thinkbudget.analysis.intervals import Floats, share_interval
from pytest_thinkbudget.analysis.paired import compare_paired
from pytest_thinkbudget.analysis.replay import Outcomes
from pytest_thinkbudget.analysis.rows import EPSILON, THINKING_OFF
from pytest_thinkbudget.analysis.settling import Choice
from pytest_thinkbudget.analysis.summary import PolicyRow, Recommendation, Summary

ENOUGH_TASKS = 30  # with fewer, a choice that is not settled is too shaky to cross-validate
FOLDS = 10
REPEATS = 10


def recommend(
    rows: list[PolicyRow], outcomes: dict[str, Outcomes], summary: Summary
) -> Recommendation:
    cost, samples = summary.cost, summary.samples
    rows = [row for row in rows if row.tasks and row.may_be_recommended]
    unpriced = [row.policy for row in rows if getattr(row, cost) is None]
    specs = [row.policy for row in rows if row.policy not in unpriced]
    unknown = f"The cost in {cost} is not known for {', '.join(unpriced[:4])}"
    unknown += f" and {len(unpriced) - 4} more" if len(unpriced) > 4 else ""
    if any(row.kind == "fixed" and row.policy in unpriced for row in rows):
        return _no_choice(f"{unknown}. Choose tokens as the cost, or measure it.")
    if len(specs) < 2:
        return _no_choice("It takes two deployable policies to choose. Add a budget with --budget.")
    correct, costs, unreadable, marks = (
        np.nan_to_num(np.column_stack([getattr(outcomes[spec], name) for spec in specs]))
        for name in ("correct", cost, "unreadable", "unread_mark")
    )
    if not correct.any():
        remedy = "try a stronger model" if len(correct) >= ENOUGH_TASKS else "run more tasks"
        return Recommendation(
            outcome="no_choice",
            reason=f"No policy solved any task. Read the answers, or {remedy}.",
            unreadable_matters=bool(unreadable.any()),
        )
    margin = summary.margin_points / 100
    unit = float(costs.mean()) or 1.0  # or a tolerance that suits tokens would swallow dollars
    costs /= unit
    chosen, cheapest, best = (
        _choose(correct.mean(axis=0), costs.mean(axis=0), within) for within in (margin, 1.0, 0.0)
    )
    gain = compare_paired(
        correct[:, chosen], correct[:, cheapest], specs[cheapest], samples, len(specs) - 1
    )
    evidence = Choice(correct, costs, unreadable, marks, chosen, best, margin, samples).evidence()
    advice = Recommendation(
        outcome="do_not_think" if specs[chosen] == THINKING_OFF else "use",
        policy=specs[chosen],
        settled=evidence.rival is None,
        possible_loss=evidence.possible_loss,
        rival=None if evidence.rival is None else specs[evidence.rival],
        more_tasks=evidence.more_tasks,
        unreadable_matters=evidence.unreadable_matters,
        reason=f"{unknown}, which could not be considered." if unpriced else None,
        most_accurate=specs[best],
        versus_cheapest=None if chosen == cheapest else gain,
    )
    if len(correct) < ENOUGH_TASKS and not advice.settled:
        return replace(advice, outcome="too_few_tasks")
    if len(correct) == 1:  # no task is left to choose on
        return advice
    shares = _cross_validate(correct, costs, margin)
    accuracy = min(1.0, float((shares * correct).sum(axis=1).mean()))
    return replace(
        advice,
        accuracy=accuracy,
        accuracy_interval=share_interval(correct[:, chosen], centre=accuracy),
        cost=unit * float((shares * costs).sum(axis=1).mean()),
        stability=float(shares[:, chosen].mean()),
    )


def best_sure(rows: list[PolicyRow], recommended: str | None, summary: Summary) -> str | None:
    """The recommended threshold, or else the cheapest within the margin, or else the nearest."""
    sure = [row for row in rows if row.tasks and row.kind == "sure"]
    if not sure:
        return None
    if any(row.policy == recommended for row in sure):
        return recommended
    best = max(row.accuracy or 0.0 for row in rows if row.may_be_recommended)

    def rank(row: PolicyRow) -> tuple[bool, float, float]:
        shortfall = best - summary.margin_points / 100 - (row.accuracy or 0.0)
        cost = getattr(row, summary.cost) or row.tokens or 0.0
        return not row.by_default, max(0.0, round(shortfall, 9)), cost

    return min(sure, key=rank).policy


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
