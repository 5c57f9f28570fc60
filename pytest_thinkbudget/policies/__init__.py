"""Rules that decide how long to think."""

from pytest_thinkbudget.policies.agreement import answers_agree
from pytest_thinkbudget.policies.attempts import Attempt, Attempts, Policy
from pytest_thinkbudget.policies.specs import parse_policy, register_policy

__all__ = ["Attempt", "Attempts", "Policy", "answers_agree", "parse_policy", "register_policy"]
