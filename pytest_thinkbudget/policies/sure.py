"""The policy that stops a thought at a probe, once the model is sure of its answer."""

from dataclasses import dataclass

from pytest_thinkbudget.budgets import in_turn, join_budgets
from pytest_thinkbudget.policies.agreement import answers_agree
from pytest_thinkbudget.policies.attempts import Attempt, Attempts
from pytest_thinkbudget.policies.base import BasePolicy
from pytest_thinkbudget.policies.ladders import last_answered


@dataclass(frozen=True)
class Sure(BasePolicy):
    at_least: float  # the mean probability of the answer's tokens
    name = "sure"
    keeps_last = reads_answers = True
    relies_on = "probes"

    @property
    def spec(self) -> str:
        return f"sure:{self.at_least!r}/{join_budgets(self.needs)}"

    @property
    def description(self) -> str:
        first, *later = self.needs
        chance = f"{100 * self.at_least:g}%"
        again = f". If it runs out unsure, start afresh with {in_turn(later)}" if later else ""
        return f"{first.instruction}, but stop once the model is {chance} sure of its answer{again}"

    @property
    def care(self) -> tuple[float, ...]:
        return *super().care, self.at_least

    def decide(self, attempts: Attempts) -> Attempt:
        """A thought that reaches its budget unsure is mostly wrong, so a fresh one follows it."""
        unsure: list[Attempt] = []
        for budget in self.needs:
            latest = attempts.probe(budget, self.at_least)
            is_trusted = latest.is_probe or latest.finish == "stop" or latest.visible_pass
            if is_trusted or any(answers_agree(latest, earlier) for earlier in unsure):
                return latest
            unsure.append(latest)
        return last_answered(unsure)
