"""The learned controller: it stops when a fitted rule expects the answer to be right."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from pytest_thinkbudget.budgets import Budget
from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.policies.agreement import answers_agree, best_left, plausible
from pytest_thinkbudget.policies.attempts import Attempt, Attempts
from pytest_thinkbudget.policies.base import BasePolicy, in_turn, join_budgets, one_try

MAX_RULE_BYTES = 64_000_000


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
class Confident(BasePolicy):
    fitted: Fitted | None = None
    file: str | None = None
    kind = "confident"
    reads_answers = True

    @property
    def spec(self) -> str:
        return super().spec + (f"@{self.file}" if self.file else "")

    @property
    def description(self) -> str:
        first, later = one_try(self.needs[0]), in_turn(self.needs[1:])
        return f"{first}, and if a learned rule doubts the answer, try again with {later}"

    def decide(self, attempts: Attempts) -> Attempt:
        if self.fitted is None:
            raise ThinkBudgetError(
                f"{self.spec} has no fitted rule. Run it with --think-policy, which saves one in "
                f"the run's folder, and name that file: {self.spec}@FILE.json."
            )
        rule = self.fitted.rule
        for budget, scorer in zip(self.needs, rule.scorers, strict=False):
            earlier = attempts.tried
            attempt = attempts.ask(budget)
            if plausible(attempt) and scorer.score(signals(attempt, earlier)) >= rule.threshold:
                return attempt
        attempts.ask(self.needs[-1])
        return best_left(attempts.tried)


def load_confident(needs: tuple[Budget, ...], file: str) -> Confident:
    try:
        with Path(file).expanduser().open(encoding="utf-8-sig") as stream:
            fitted = msgspec.json.decode(stream.read(MAX_RULE_BYTES), type=Fitted)
    except (OSError, ValueError, RuntimeError, msgspec.DecodeError) as error:
        raise ThinkBudgetError(
            f"The rule {file!r} cannot be read: {error}. Give a confident-*.json file from a "
            "run's folder."
        ) from error
    rules = [fitted.rule, *(fold.rule for fold in fitted.folds)]
    if fitted.budgets != needs or any(len(rule.scorers) != len(needs) - 1 for rule in rules):
        raise ThinkBudgetError(
            f"The rule {file!r} does not fit budgets {join_budgets(needs)}: it was made for "
            f"{join_budgets(fitted.budgets)}. Use those budgets, or fit a rule for these."
        )
    return Confident(needs, fitted, file)
