"""Turns a spec such as escalate:0,1024 into a policy."""

import inspect
import re
from collections.abc import Callable

from pytest_thinkbudget.budgets import OFF, UNLIMITED, Budget, parse_budgets
from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.policies.agreement import Agree, Converge
from pytest_thinkbudget.policies.attempts import Policy
from pytest_thinkbudget.policies.base import BasePolicy, described
from pytest_thinkbudget.policies.confident import Confident, load_confident
from pytest_thinkbudget.policies.ladders import (
    Continue,
    Escalate,
    Fallback,
    Fixed,
    Oracle,
    Random,
)
from pytest_thinkbudget.policies.split import Split
from pytest_thinkbudget.policies.sure import Sure

Factory = Callable[[str], Policy]  # takes what follows the colon

_registered: dict[str, Factory] = {}
_registering_files: dict[str, str] = {}


def parse_policy(spec: str) -> BasePolicy:
    first, *others = parts = list(map(_one_policy, _parts(spec)))
    if others and (others[1:] or not all(part.deployable for part in parts)):
        raise ThinkBudgetError(
            f"Policy {spec[:60]!r}: A+B takes two deployable policies, for the tasks with a "
            "visible test and for the others. Example: escalate:0,1024+sure:0.99/1024"
        )
    return Split.of(first, *others) if others else first


def _parts(spec: str) -> list[str]:
    """A plus that no policy's name follows belongs to a path, or to a user's own arguments."""
    names = "|".join([*_BUILT_IN, *_registered])
    return re.split(rf"\+(?=\s*(?:{names})\s*(?::|$))", spec)


def _one_policy(spec: str) -> BasePolicy:
    name, _, arguments = (part.strip() for part in spec.partition(":"))
    if name in _registered:
        return _checked(name, _registered[name](arguments))
    if name not in _BUILT_IN:
        raise ThinkBudgetError(
            f"{spec[:60]!r} is not a known policy. Use one of "
            f"{', '.join([*_BUILT_IN, *_registered])}, as in escalate:0,1024. Register your own in "
            "conftest.py, and give the command that file with --policies-from."
        )
    factory, example = _BUILT_IN[name]
    try:
        if not arguments:
            raise ThinkBudgetError("it names no budget.")
        return factory(arguments)
    except ThinkBudgetError as error:
        raise ThinkBudgetError(f"Policy {spec[:60]!r}: {error} Example: {example}") from error


def deployable_policy(spec: str) -> BasePolicy:
    policy = parse_policy(spec)
    if not policy.deployable:
        raise ThinkBudgetError(
            f"{policy.spec} cannot run live: it is a control that knows what an application "
            "cannot. Replay it with --think-policy."
        )
    return policy


def register_policy(name: str, factory: Factory) -> None:
    """Makes `name:ARGUMENTS` a spec. The factory gets ARGUMENTS as text and returns the policy."""
    if name in _BUILT_IN or not re.fullmatch(r"[A-Za-z][\w-]*", name):
        raise ThinkBudgetError(
            f"{name!r} cannot name a policy. Choose one word that is not {', '.join(_BUILT_IN)}."
        )
    _registered[name] = factory
    _registering_files[name] = inspect.stack(0)[1].filename


def registering_file(spec: str) -> str | None:
    """What another process must run to know a user's policy."""
    files = (_registering_files.get(part.partition(":")[0]) for part in _parts(spec))
    return next(filter(None, files), None)


def _checked(name: str, policy: Policy) -> BasePolicy:
    spec, needs = getattr(policy, "spec", None), getattr(policy, "needs", None)
    if not isinstance(spec, str) or spec.partition(":")[0] != name:
        fault = f"a `spec` that reads {name!r} or starts with '{name}:'"
    elif not (isinstance(needs, tuple | list) and needs and all(map(_is_budget, needs))):
        fault = '`needs`, a tuple of the budgets that it may ask for, such as (0, "unlimited")'
    elif not callable(getattr(policy, "decide", None)):
        fault = "a method `decide(attempts)`"
    else:
        return described(policy)
    raise ThinkBudgetError(f"The policy registered as {name!r} is incomplete. Give it {fault}.")


def _is_budget(value: object) -> bool:
    return value == "unlimited" or (isinstance(value, int) and value >= 0)


def _budgets(text: str, least: int = 1) -> tuple[Budget, ...]:
    budgets = tuple(parse_budgets(text))
    if len(budgets) < least:
        raise ThinkBudgetError(f"it takes at least {least} budgets.")
    return budgets


def _rising(text: str, least: int = 1) -> tuple[Budget, ...]:
    budgets = _budgets(text, least)
    if list(budgets) != sorted(budgets):
        raise ThinkBudgetError("a thought is only carried forward, so list the smallest first.")
    return budgets


def _fixed(text: str) -> BasePolicy:
    budgets = _budgets(text)
    if len(budgets) > 1:
        raise ThinkBudgetError("it takes one budget.")
    return Fixed(budgets)


def _fallback(text: str) -> BasePolicy:
    limit, *others = _budgets(text)
    if others or not limit.cuts:
        raise ThinkBudgetError("it takes one number of tokens, above 0.")
    return Fallback((UNLIMITED, OFF), int(limit.tokens))


def _agree(text: str) -> BasePolicy:
    drafts, _, later = text.partition("/")
    if "," not in drafts or not later:
        raise ThinkBudgetError("it takes two or more drafts, a slash, and the budgets to go on to.")
    first = _budgets(drafts)
    return Agree(first + _budgets(later), len(first))


def _converge(text: str) -> BasePolicy:
    budgets = _rising(text, least=2)
    if len(set(budgets)) < len(budgets):
        raise ThinkBudgetError("its checkpoints lie on one thought, so none can repeat.")
    return Converge(budgets)


def _sure(text: str) -> BasePolicy:
    found = re.fullmatch(r"(0?\.[0-9]{1,9}|[01](?:\.0*)?) ?/(.+)", text)
    if not found or OFF in _budgets(found[2]):
        raise ThinkBudgetError("it takes a probability, a slash, and budgets above 0.")
    if len(set(_budgets(found[2]))) > 1:
        raise ThinkBudgetError("its fresh thoughts are further samples, so repeat one budget.")
    return Sure(_budgets(found[2]), float(found[1]))


def _confident(text: str) -> BasePolicy:
    budgets, at, file = text.partition("@")
    needs = _budgets(budgets, least=2)
    return load_confident(needs, file) if at else Confident(needs)


_BUILT_IN: dict[str, tuple[Callable[[str], BasePolicy], str]] = {
    "fixed": (_fixed, "fixed:1024"),
    "escalate": (lambda text: Escalate(_budgets(text)), "escalate:0,1024"),
    "continue": (lambda text: Continue(_rising(text)), "continue:256,512,1024"),
    "fallback": (_fallback, "fallback:2048"),
    "agree": (_agree, "agree:0,0/1024,1024"),
    "converge": (_converge, "converge:256,512,1024"),
    "confident": (_confident, "confident:0,1024"),
    "sure": (_sure, "sure:0.99/4096"),
    "oracle": (lambda text: Oracle(_budgets(text)), "oracle:0,256,1024"),
    "random": (lambda text: Random(_budgets(text)), "random:0,1024"),
}
