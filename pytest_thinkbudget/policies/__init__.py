"""Rules that decide how long to think. `fitting` needs numpy, so it is imported by name."""

from pytest_thinkbudget.policies.agreement import answers_agree
from pytest_thinkbudget.policies.attempts import (
    Attempt,
    Attempts,
    Fetch,
    NotApplicableError,
    Policy,
    attempt_of,
    needed_attempts,
    run_policy,
)
from pytest_thinkbudget.policies.base import BasePolicy
from pytest_thinkbudget.policies.controls import is_deployable
from pytest_thinkbudget.policies.specs import parse_policy, register_policy

__all__ = [
    "Attempt",
    "Attempts",
    "BasePolicy",
    "Fetch",
    "NotApplicableError",
    "Policy",
    "answers_agree",
    "attempt_of",
    "is_deployable",
    "needed_attempts",
    "parse_policy",
    "register_policy",
    "run_policy",
]
