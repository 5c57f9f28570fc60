"""Fits `confident`, so that no task is decided by a rule that has seen its hidden result."""

import zlib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

import msgspec
import numpy as np
from numpy.typing import NDArray

from pytest_thinkbudget.budgets import Budget
from pytest_thinkbudget.policies.agreement import best_left, plausible
from pytest_thinkbudget.policies.attempts import (
    Policy,
    attempt_of,
    ladder_slots,
    needed_attempts,
)
from pytest_thinkbudget.policies.base import BasePolicy, described
from pytest_thinkbudget.policies.confident import (
    Confident,
    Fitted,
    Fold,
    Rule,
    Scorer,
    signals,
)
from pytest_thinkbudget.records.record import Record

FOLDS = 5
MOST_EXAMPLES = 10_000  # tasks times samples: ample for a dozen weights
RIDGE = 3.0  # in tasks: how firmly a weight is held at zero
WORTH_DOUBLING = 0.02  # the accuracy that twice the tokens must buy
NEVER = 1e9  # a threshold that no score reaches

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class _Examples:
    """A row for each task and rotation, and a column for each budget."""

    names: list[str]
    signals: Floats  # with a third axis for the names; NaN where unknown
    may_stop: NDArray[np.bool_]
    correct: Floats  # on stopping there
    tokens: Floats  # spent on stopping there


def task_policies(
    policy: Policy, records: Iterable[Record], samples: int = 1
) -> dict[str, BasePolicy]:
    """The policy that decides each task of one suite. For `confident`, it is fitted on others."""
    records = list(records)
    tasks = dict.fromkeys(record.task for record in records)
    if not isinstance(policy, Confident) or not records:
        return dict.fromkeys(tasks, described(policy))
    fitted = policy.fitted or fit(policy.needs, records, samples)
    policies: dict[str, BasePolicy] = dict.fromkeys(tasks, replace(policy, fitted=fitted))
    if fitted.suite == records[0].suite:
        for fold in fitted.folds:
            unseen = replace(policy, fitted=msgspec.structs.replace(fitted, rule=fold.rule))
            policies.update({task: unseen for task in fold.held_out if task in tasks})
    return policies


def fit(needs: tuple[Budget, ...], records: list[Record], samples: int = 1) -> Fitted:
    """A rule from one suite's records, and a rule for each fold from the tasks outside it."""
    by_task: dict[str, dict[tuple[Budget, int], Record]] = defaultdict(dict)
    for record in records:
        by_task[record.task][record.budget, record.sample] = record
    needed = needed_attempts(Confident(needs), samples)
    # Ordered by a hash, so that folds depend neither on the records' order nor on the subject.
    tasks = sorted(
        (task for task, found in by_task.items() if needed <= found.keys()),
        key=lambda task: (zlib.crc32(task.encode()), task),
    )[: max(FOLDS, MOST_EXAMPLES // samples)]
    suite = records[0].suite
    if not tasks:
        return Fitted(needs, suite, _never_stop(len(needs)))
    examples = _examples(needs, [by_task[task] for task in tasks], samples)
    fold_of_row = np.repeat(np.arange(len(tasks)) % FOLDS, samples)
    folds = tuple(
        Fold(tuple(tasks[fold::FOLDS]), _fit_rule(examples, fold_of_row != fold, samples))
        for fold in range(min(FOLDS, len(tasks)))
    )
    return Fitted(needs, suite, _fit_rule(examples, fold_of_row >= 0, samples), folds)


def _examples(
    needs: tuple[Budget, ...], tasks: list[dict[tuple[Budget, int], Record]], samples: int
) -> _Examples:
    ladders = [ladder_slots(needs, samples, rotation) for rotation in range(samples)]
    seen, may_stop, correct, tokens = [], [], [], []
    for found in tasks:
        for ladder in ladders:
            tried = [attempt_of(found[key]) for key in ladder]
            for place, attempt in enumerate(tried[:-1]):
                named = signals(attempt, tried[:place])
                seen.append(list(named.values()))
                may_stop.append(plausible(attempt))
            commits = [*tried[:-1], best_left(tried)]
            correct.append([found[each.budget, each.sample].hidden_pass for each in commits])
            tokens.append([attempt.tokens for attempt in tried])
    shape = (len(correct), len(needs) - 1)
    return _Examples(
        names=list(named),
        signals=np.array(seen, dtype=float).reshape(*shape, -1),
        may_stop=np.array(may_stop).reshape(shape),
        correct=np.array(correct, dtype=float),
        tokens=np.cumsum(tokens, axis=1, dtype=float),
    )


def _never_stop(steps: int) -> Rule:
    return Rule((Scorer(0.0, {}),) * (steps - 1), NEVER)


def _fit_rule(examples: _Examples, rows: NDArray[np.bool_], samples: int) -> Rule:
    may_stop, correct = examples.may_stop[rows], examples.correct[rows]
    if not may_stop.any():
        return _never_stop(correct.shape[1])
    scores = np.full(correct.shape, np.inf)  # the last budget always stops
    scorers = []
    for step, usable in enumerate(may_stop.T):
        seen = examples.signals[rows, step][usable]
        scores[:, step] = -np.inf
        # A task's samples are not independent, so together they weigh as one example.
        scorer, scores[usable, step] = _fit_scorer(
            examples.names, seen, correct[usable, step], RIDGE * samples
        )
        scorers.append(scorer)
    return Rule(tuple(scorers), _threshold(scores, correct, examples.tokens[rows]))


def _fit_scorer(
    names: list[str], seen: Floats, correct: Floats, ridge: float
) -> tuple[Scorer, Floats]:
    """Ridge logistic regression on standardized signals, by Newton's method."""
    known = np.isfinite(seen)
    count = np.maximum(known.sum(axis=0), 1)
    means = np.where(known, seen, 0.0).sum(axis=0) / count
    centred = np.where(known, seen - means, 0.0)
    spread = np.sqrt((centred**2).sum(axis=0) / count)
    varied = np.flatnonzero(spread > 1e-9)
    design = np.column_stack([np.ones(len(seen)), centred[:, varied] / spread[varied]])
    penalty = np.array([ridge / 10, *[ridge] * len(varied)])
    weights = np.zeros(len(penalty))
    for _ in range(25):
        chance = (1 + np.tanh(design @ weights / 2)) / 2
        curvature = (design.T * (chance * (1 - chance))) @ design + np.diag(penalty)
        step = np.linalg.solve(curvature, design.T @ (correct - chance) - penalty * weights)
        weights += step
        if np.abs(step).max() < 1e-6:
            break
    terms = {
        names[column]: (float(means[column]), float(weight / spread[column]))
        for column, weight in zip(varied, weights[1:], strict=True)
    }
    return Scorer(float(weights[0]), terms), design @ weights


def _threshold(scores: Floats, correct: Floats, tokens: Floats) -> float:
    """The threshold with the best trade of accuracy against tokens."""
    # Just under each score, so that rounding cannot turn a stop here into none in `decide`.
    levels = np.quantile(scores[np.isfinite(scores)], np.linspace(0.05, 0.95, 19)) - 1e-9
    candidates = [-NEVER, *levels, NEVER]
    rows = np.arange(len(scores))
    stops = [(scores >= level).argmax(axis=1) for level in candidates]
    accuracy = np.array([correct[rows, stop].mean() for stop in stops])
    cost = np.array([tokens[rows, stop].mean() for stop in stops])
    return float(candidates[(accuracy - WORTH_DOUBLING * np.log2(1 + cost)).argmax()])
