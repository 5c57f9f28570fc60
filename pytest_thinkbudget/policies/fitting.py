"""Fits `confident`, so that no task is decided by a rule that has seen its hidden result."""

import math
import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
import numpy as np
from numpy.typing import NDArray

from pytest_thinkbudget.budgets import Budget
from pytest_thinkbudget.policies.agreement import answers_agree, best_left, plausible
from pytest_thinkbudget.policies.attempts import (
    Attempt,
    attempt_of,
    ladder_slots,
)
from pytest_thinkbudget.records.record import Record, Slot

FOLDS = 5
MOST_EXAMPLES = 10_000  # tasks times samples: ample for a dozen weights
RIDGE = 3.0  # in tasks: how firmly a weight is held at zero
WORTH_DOUBLING = 0.02  # the accuracy that twice the tokens must buy
NEVER = 1e9  # a threshold that no score reaches

Floats = NDArray[np.float64]


def signals(attempt: Attempt, earlier: Sequence[Attempt]) -> dict[str, float | None]:
    """What a rule may weigh. None marks a signal that this reply or back end does not give."""
    thinking, results = attempt.think_tokens, attempt.behaviour
    rivals = [other for other in earlier if plausible(other)]
    return {
        "mean_logprob": attempt.mean_logprob,
        "min_logprob": attempt.min_logprob,
        "entropy": attempt.entropy,
        "log_answer_tokens": math.log1p(attempt.tokens - (thinking or 0)),
        "log_think_tokens": None if thinking is None else math.log1p(thinking),
        "forced": attempt.finish == "forced",
        "cut_off": attempt.finish == "cut_off",
        "checked": attempt.visible_pass is not None,
        "readable": attempt.extracted is not None,
        "raised_share": results.count(None) / len(results) if results else None,
        "variety": len(set(results)) / len(results) if results else None,
        "agrees": any(answers_agree(attempt, other) for other in rivals) if rivals else None,
        "earlier_failed": len(rivals) < len(earlier),
    }


class Scorer(msgspec.Struct, frozen=True):
    """The log-odds that one attempt's answer is right. A missing signal counts as average."""

    bias: float
    terms: dict[str, tuple[float, float]]  # each signal's mean and weight

    def score(self, seen: dict[str, float | None]) -> float:
        total = self.bias
        for name, (mean, weight) in self.terms.items():
            value = seen.get(name)
            if value is not None and math.isfinite(value):
                total += weight * (value - mean)
        return total


class Rule(msgspec.Struct, frozen=True):
    scorers: tuple[Scorer, ...]  # one for each budget but the last
    threshold: float  # the lowest score that stops


class Fold(msgspec.Struct, frozen=True):
    held_out: tuple[str, ...]
    rule: Rule  # fitted on all the other tasks


class Fitted(msgspec.Struct, frozen=True):
    """A saved rule. The folds let it be scored fairly on the very tasks that it learned from."""

    budgets: tuple[Budget, ...]
    suite: str
    rule: Rule
    folds: tuple[Fold, ...] = ()


@dataclass(frozen=True)
class _Examples:
    """A row for each task and rotation, and a column for each budget."""

    names: list[str]
    signals: Floats  # with a third axis for the names; NaN where unknown
    may_stop: NDArray[np.bool_]
    correct: Floats  # on stopping there
    tokens: Floats  # spent on stopping there


def fit(needs: tuple[Budget, ...], records: Sequence[Record], samples: int = 1) -> Fitted:
    """A rule from one suite's records, and a rule for each fold from the tasks outside it."""
    by_task: dict[str, dict[Slot, Record]] = defaultdict(dict)
    for record in records:
        by_task[record.task][record.key.slot] = record
    needed = {slot for turn in range(samples) for slot in ladder_slots(needs, samples, turn)}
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
    needs: tuple[Budget, ...], tasks: list[dict[Slot, Record]], samples: int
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
            correct.append([found[Slot(each.budget, each.sample)].hidden_pass for each in commits])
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
