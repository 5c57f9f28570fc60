"""Chooses the policy to ship, and measures that choice on tasks that had no part in it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from pytest_thinkbudget.analysis.intervals import Floats, share_interval
from pytest_thinkbudget.analysis.paired import compare_paired
from pytest_thinkbudget.analysis.promise import BASELINE, Contest, Tally
from pytest_thinkbudget.analysis.replay import Outcomes
from pytest_thinkbudget.analysis.rows import THINKING_OFF
from pytest_thinkbudget.analysis.summary import PolicyRow, Recommendation, Summary
from pytest_thinkbudget.policies.base import BasePolicy

ENOUGH_TASKS = 30  # with fewer, advice that is not settled is too shaky to cross-validate
FOLDS = 10
REPEATS = 10


def largest_budget(rows: Sequence[PolicyRow], policies: Mapping[str, BasePolicy]) -> str | None:
    """The baseline, unless the user names another."""
    fixed = [row.policy for row in rows if row.tasks and row.kind == "fixed"]
    return max(fixed, key=lambda spec: policies[spec].needs, default=None)


def recommend(
    rows: Sequence[PolicyRow],
    outcomes: Mapping[str, Outcomes],
    policies: Mapping[str, BasePolicy],
    baseline: str | None,
    summary: Summary,
    *,
    cross_validates: bool = True,
) -> Recommendation:
    """Also gives each candidate's row its saving and its possible loss."""
    cost, samples = summary.cost, summary.samples
    candidates = {row.policy: row for row in rows if row.tasks and row.may_be_recommended}
    unpriced = [spec for spec, row in candidates.items() if getattr(row, cost) is None]
    specs = sorted(
        candidates.keys() - unpriced, key=lambda s: (s != baseline, [*candidates].index(s))
    )
    unknown = f"The cost in {cost} is not known for {', '.join(unpriced[:4])}"
    unknown += f" and {len(unpriced) - 4} more" if len(unpriced) > 4 else ""
    if any(spec == baseline or candidates[spec].kind == "fixed" for spec in unpriced):
        return _no_choice(f"{unknown}. Choose tokens as the cost, or measure it.")
    if len(specs) < 2:
        return _no_choice("It takes two deployable policies to choose. Add a budget with --budget.")
    if baseline not in candidates:
        return _no_choice(f"The baseline {baseline} cannot be replayed here. Name another.")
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
    contest = Contest(_families(specs, policies), summary.margin_points / 100)
    gaps = correct[:, [BASELINE]] - correct
    tally = Tally.of(gaps, costs, samples)
    chosen = contest.advice(tally)
    for spec, saving, loss in zip(
        specs, tally.savings, contest.possible_losses(tally), strict=True
    ):
        candidates[spec].possible_loss = float(loss)
        candidates[spec].saving = float(saving) if tally.costs[BASELINE] else None

    # The advice must stand even if the other side's own unreadable answers were right.
    theirs = -unreadable if chosen == BASELINE else unreadable[:, [BASELINE]]
    at_worst = Tally.of(gaps + theirs * (marks != marks[:, [BASELINE]]), costs, samples)
    needed, as_graded = (contest.tasks_to_settle(each, chosen) for each in (at_worst, tally))
    tasks, accuracy = len(correct), correct.mean(axis=0).round(9)
    cheapest = min(range(len(specs)), key=lambda at: (-tally.savings[at], -accuracy[at]))
    best = min(range(len(specs)), key=lambda at: (-accuracy[at], -tally.savings[at]))
    gain = compare_paired(
        correct[:, chosen], correct[:, cheapest], specs[cheapest], samples, len(specs) - 1
    )
    advice = Recommendation(
        outcome="do_not_think" if specs[chosen] == THINKING_OFF else "use",
        policy=specs[chosen],
        baseline=baseline,
        saving=candidates[specs[chosen]].saving,
        possible_loss=candidates[specs[chosen]].possible_loss,
        settled=needed == tasks,
        more_tasks=_rounded_up(needed - tasks) or None if needed else None,
        unreadable_matters=needed != as_graded and (as_graded == tasks or needed is None),
        reason=f"{unknown}, which could not be considered." if unpriced else None,
        most_accurate=specs[best],
        versus_cheapest=None if chosen == cheapest else gain,
    )
    if tasks < ENOUGH_TASKS and not advice.settled:
        return replace(advice, outcome="too_few_tasks")
    if tasks == 1 or not cross_validates:  # With one task, none is left to choose on.
        return advice
    shares = _cross_validate(contest, gaps, costs, samples)
    expected = min(1.0, float((shares * correct).sum(axis=1).mean()))
    return replace(
        advice,
        accuracy=expected,
        accuracy_interval=share_interval(correct[:, chosen], centre=expected),
        cost=float((shares * costs).sum(axis=1).mean()),
        stability=float(shares[:, chosen].mean()),
    )


def best_sure(rows: list[PolicyRow], recommended: str | None, summary: Summary) -> str | None:
    """The recommended threshold, or else the cheapest within the margin, or else the nearest."""
    sure = [row for row in rows if row.tasks and row.kind == "sure" and "," not in row.policy]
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


def _families(specs: Sequence[str], policies: Mapping[str, BasePolicy]) -> list[list[int]]:
    """A candidate's name is its spec, after its run's letter if there are several runs."""
    families = defaultdict(list)
    for at in sorted(range(1, len(specs)), key=lambda at: policies[specs[at]].care, reverse=True):
        policy = policies[specs[at]]
        families[specs[at].removesuffix(policy.spec), policy.family].append(at)
    return list(families.values())


def _rounded_up(tasks: int) -> int:
    """To two digits, since it is an estimate."""
    unit: int = 10 ** max(0, len(str(tasks)) - 2)
    return -(-tasks // unit) * unit


def _cross_validate(contest: Contest, gaps: Floats, costs: Floats, samples: int) -> Floats:
    """For each task and policy, how often the other folds chose that policy."""
    whole, shares = Tally.of(gaps, costs, samples), np.zeros(gaps.shape)
    by_result = np.lexsort([*gaps.T, *costs.T])  # so that the tasks' names play no part
    generator = np.random.default_rng(0)
    for _ in range(REPEATS):
        for fold in np.array_split(generator.permutation(by_result), min(FOLDS, len(gaps))):
            others = whole.without(Tally.of(gaps[fold], costs[fold], samples))
            shares[fold, contest.advice(others)] += 1
    return shares / REPEATS
