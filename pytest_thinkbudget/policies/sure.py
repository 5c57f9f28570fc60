"""The policy that stops a thought at the first probe of which the model is sure."""

from dataclasses import dataclass

from pytest_thinkbudget.policies.attempts import Attempt, Attempts
from pytest_thinkbudget.policies.base import BasePolicy, one_try


@dataclass(frozen=True)
class Sure(BasePolicy):
    at_least: float  # the mean probability of the answer's tokens
    kind = "sure"
    keeps_last = reads_answers = True
    relies_on = "probes"

    @property
    def spec(self) -> str:
        return f"sure:{self.at_least!r}/{self.needs[0]}"

    @property
    def description(self) -> str:
        chance = f"{100 * self.at_least:g}%"
        return f"{one_try(self.needs[0])}, but stop once the model is {chance} sure of its answer"

    def decide(self, attempts: Attempts) -> Attempt:
        while True:
            attempt = attempts.probe(self.needs[0], self.at_least)
            if not attempt.is_probe or attempt.extracted is not None:
                return attempt
