"""Turns the outcomes of policies on the same tasks into rows of figures."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import msgspec
import numpy as np

from pytest_thinkbudget.analysis.costs import SECONDS_LABEL
from pytest_thinkbudget.analysis.intervals import (
    Floats,
    cost_interval,
    ratio_interval,
    share_interval,
)
from pytest_thinkbudget.analysis.paired import ALPHA, compare_paired, exact_p
from pytest_thinkbudget.analysis.replay import Outcomes
from pytest_thinkbudget.analysis.summary import Comparison, PolicyRow, TagRow
from pytest_thinkbudget.records.record import Record

THINKING_OFF, THINKING_FREELY = "fixed:0", "fixed:unlimited"
EPSILON = 1e-9  # sums of the same shares in another order differ by less


def mean(values: Floats) -> float | None:
    value = float(values.mean())
    return None if math.isnan(value) else value


def ratio(amount: float | None, unit: float | None) -> float | None:
    return amount / unit if amount is not None and unit else None


def fill_row(
    row: PolicyRow,
    outcomes: Outcomes,
    off: Outcomes | None,
    ceilings: dict[str, float],
    checked: bool,
) -> None:
    """`off` is the outcome of not thinking; `checked` says whether any task has a visible test."""
    row.tasks = len(outcomes.correct)
    row.accuracy, row.accuracy_interval = mean(outcomes.correct), share_interval(outcomes.correct)
    for name, ceiling in ceilings.items():
        setattr(row, name, mean(getattr(outcomes, name)))
        setattr(row, f"{name}_interval", cost_interval(getattr(outcomes, name), ceiling))
    row.cut_off, row.unreadable = mean(outcomes.cut_off), mean(outcomes.unreadable)
    row.seconds_label = None if row.seconds is None else SECONDS_LABEL
    if not np.isnan(outcomes.waits).any():
        row.latency_p50, row.latency_p95 = map(float, np.percentile(outcomes.waits, [50, 95]))
    if checked:
        row.false_visible_commit = mean(outcomes.false_visible_commit)
        row.false_visible_commit_interval = share_interval(outcomes.false_visible_commit)
    row.joules_per_token = ratio(row.joules, row.tokens)
    row.joules_per_correct = ratio(row.joules, row.accuracy)
    row.joules_per_correct_interval = ratio_interval(
        outcomes.joules, outcomes.correct, ceilings["joules"]
    )
    if off is not None:
        row.tokens_ratio = ratio(row.tokens, mean(off.tokens))
        off_per_correct = ratio(mean(off.joules), mean(off.correct))
        row.joules_per_correct_ratio = ratio(row.joules_per_correct, off_per_correct)


def mark_frontier(rows: list[PolicyRow], cost: str) -> None:
    points = [
        (row, row.accuracy, getattr(row, cost))
        for row in rows
        if row.may_be_recommended
        if row.accuracy is not None and getattr(row, cost) is not None
    ]
    for row, accuracy, price in points:
        row.frontier = not any(
            other_accuracy >= accuracy - EPSILON
            and other_price <= price * (1 + EPSILON)
            and (other_accuracy > accuracy + EPSILON or other_price < price * (1 - EPSILON))
            for _, other_accuracy, other_price in points
        )


def compare_with_best_fixed(
    rows: list[PolicyRow], outcomes: dict[str, Outcomes], samples: int
) -> str | None:
    """Gives each deployable row its comparison, and returns the best fixed budget's spec.

    The best budget is picked from the same data, so every budget that might have been picked
    counts as a comparison. Fixed budgets get half of the 5%, and the other policies half.
    """
    rivals = [row for row in rows if row.deployable and row.policy in outcomes]
    fixed = [row for row in rivals if row.kind == "fixed"]
    if not fixed:
        return None
    best = min(fixed, key=lambda row: (-round(row.accuracy or 0.0, 9), row.tokens))
    others = len(rivals) - len(fixed)
    halves = 2 if others and len(fixed) > 1 else 1
    budgets = [outcomes[row.policy].correct for row in fixed]
    for row in rivals:
        if row is best:
            continue
        ours = outcomes[row.policy].correct
        ahead = (row.accuracy or 0.0) > (best.accuracy or 0.0) + EPSILON
        if row.kind == "fixed":
            comparisons = halves * math.comb(len(fixed), 2)
        else:
            comparisons = halves * others * (1 if ahead else len(fixed))
        result = compare_paired(
            ours, outcomes[best.policy].correct, best.policy, samples, comparisons
        )
        if result.verdict == "better":
            result = _against_all(result, ours, budgets, samples, comparisons)
        row.versus_best_fixed = result
    return best.policy


def _against_all(
    result: Comparison, ours: Floats, budgets: list[Floats], samples: int, comparisons: int
) -> Comparison:
    """To be called better, a policy must beat every budget, and so whichever is truly the best."""
    p = min(1.0, comparisons * max(exact_p(ours - theirs, samples) for theirs in budgets))
    verdict = "better" if p <= ALPHA else "indistinguishable"
    return msgspec.structs.replace(result, p_adjusted=p, verdict=verdict)


def tag_rows(
    records: Iterable[Record], tasks: Sequence[str], correct: Mapping[str, Floats]
) -> list[TagRow]:
    """`correct` has, for each policy, a value for each of `tasks`."""
    places = {task: at for at, task in enumerate(tasks)}
    tagged: dict[str, set[int]] = defaultdict(set)
    for record in records:
        for tag in record.tags:
            tagged[tag].add(places[record.task])
    groups: list[tuple[str | None, set[int]]] = [
        (tag, tagged[tag]) for tag in sorted(tagged, key=lambda tag: (-len(tagged[tag]), tag))
    ]
    if tagged and (untagged := set(places.values()).difference(*tagged.values())):
        groups.append((None, untagged))
    rows = []
    for name, members in groups:
        values = {spec: each[sorted(members)] for spec, each in correct.items()}
        rows.append(
            TagRow(
                tag=name,
                tasks=len(members),
                accuracy={spec: float(each.mean()) for spec, each in values.items()},
                accuracy_interval={spec: share_interval(each) for spec, each in values.items()},
            )
        )
    return rows
