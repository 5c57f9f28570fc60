"""The learned controller: it stops when a fitted rule expects the answer to be right."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import msgspec

from pytest_thinkbudget import codec
from pytest_thinkbudget.budgets import Budget, in_turn, join_budgets
from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.policies.agreement import best_left, plausible
from pytest_thinkbudget.policies.attempts import Attempt, Attempts
from pytest_thinkbudget.policies.base import BasePolicy
from pytest_thinkbudget.policies.fitting import Fitted, fit, signals
from pytest_thinkbudget.records.record import Record

MAX_RULE_BYTES = 64_000_000


@dataclass(frozen=True)
class Confident(BasePolicy):
    fitted: Fitted | None = None
    file: str | None = None
    name = "confident"
    reads_answers = True

    @property
    def spec(self) -> str:
        return super().spec + (f"@{self.file}" if self.file else "")

    @property
    def description(self) -> str:
        first, later = self.needs[0].instruction, in_turn(self.needs[1:])
        return f"{first}, and if a learned rule doubts the answer, try again with {later}"

    def fitted_to(self, records: Sequence[Record], samples: int) -> "Confident":
        return self if self.fitted else replace(self, fitted=fit(self.needs, records, samples))

    def for_task(self, suite: str, task: str) -> "Confident":
        return self._by_held_out_task.get((suite, task), self)

    @cached_property
    def _by_held_out_task(self) -> dict[tuple[str, str], "Confident"]:
        if (fitted := self.fitted) is None:
            return {}
        return {
            (fitted.suite, task): unseen
            for fold in fitted.folds
            for unseen in [replace(self, fitted=Fitted(self.needs, fitted.suite, fold.rule))]
            for task in fold.held_out
        }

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
            fitted = codec.decoder(Fitted).decode(stream.read(MAX_RULE_BYTES))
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
