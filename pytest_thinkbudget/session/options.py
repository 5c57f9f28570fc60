"""Reads and checks the options: the command line, then the ini file, then the run to resume."""

import math
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import pytest

from pytest_thinkbudget import defaults
from pytest_thinkbudget.analysis import check_priced, parse_cost, parse_gate
from pytest_thinkbudget.analysis.costs import parse_price
from pytest_thinkbudget.budgets import OFF, UNLIMITED, Budget, as_budget, parse_budgets
from pytest_thinkbudget.energy.meters.meter import parse_meter_spec
from pytest_thinkbudget.engine.location import model_source
from pytest_thinkbudget.engine.settings import Settings, checked_settings
from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.policies import parse_policy
from pytest_thinkbudget.policies.attempts import needed_attempts
from pytest_thinkbudget.policies.specs import deployable_policy
from pytest_thinkbudget.records.folder import stored_info
from pytest_thinkbudget.records.reading import MAX_SAMPLES
from pytest_thinkbudget.records.record import Slot
from pytest_thinkbudget.records.run_info import ALL, FIRST, RunInfo
from pytest_thinkbudget.session.flags import SINGLE, flag
from pytest_thinkbudget.session.plan import Options
from pytest_thinkbudget.tasks.files import checked_encoding
from pytest_thinkbudget.tasks.files.names import parse_fields

_SECONDS_BY_UNIT = {"s": 1, "m": 60, "h": 3600}


def read_options(config: pytest.Config) -> Options:
    given = _Given(config)
    resume, out = given.path("resume"), given.path("out")
    if resume and out and resume != out:
        raise ThinkBudgetError(
            "--think-resume writes into the run's own folder. Leave out --think-out."
        )
    stored = stored_info(Path(resume)) if resume else None
    settings = _settings(given, stored)
    samples = given.value(
        "samples", partial(_number, int, 1, MAX_SAMPLES), defaults.DEFAULT_SAMPLES
    )
    budgets = given.value(
        "budget", parse_budgets, [] if stored else [as_budget(defaults.DEFAULT_BUDGET)]
    )
    if stored:
        budgets, samples = [*budgets, *stored.budgets], max(samples, stored.samples)
    budgets = sorted({OFF, *budgets})
    specs = given.lines("policy") or (stored.policies if stored else [])
    policies = [parse_policy(spec) for spec in specs]
    live = [deployable_policy(spec) for spec in given.lines("live")]
    gates = [parse_gate(text) for text in given.lines("require")]
    if live and model_source(settings.model) == "recording":
        raise ThinkBudgetError("Recorded replies cannot be run live. Use --think-policy for them.")
    attempts = {Slot(budget, sample) for budget in budgets for sample in range(samples)}
    baseline = given.value(
        "baseline", lambda text: deployable_policy(text).spec, stored.baseline if stored else None
    )
    others = filter(None, [baseline, *(gate.spec for gate in gates)])
    for policy in [*policies, *live, *map(parse_policy, others)]:
        attempts |= needed_attempts(policy, samples)
    cost = given.value("cost", parse_cost, stored.cost if stored else defaults.DEFAULT_COST)
    price = given.value("price", parse_price, stored.price if stored else None)
    check_priced(cost, price)
    _check_thought_limit({budget for budget, _ in attempts}, settings)
    is_told_to_settle = given.value("until", _until, False)
    return Options(
        settings=settings,
        budgets=budgets,
        samples=samples,
        attempts=sorted(attempts, key=lambda slot: (slot.sample, slot.budget)),
        limit=given.value("limit", _limit, ALL if is_told_to_settle else stored and stored.limit),
        until_settled=given.value("until", _until, bool(stored and stored.until_settled)),
        seconds=given.value("time", _seconds, None),
        data=_data_folder(given.path("data") or (stored.data if stored else None)),
        fields=given.value("fields", parse_fields, stored.fields if stored else {}),
        encoding=given.value("encoding", checked_encoding, stored.encoding if stored else None),
        out=resume or out,
        resumes=bool(resume),
        policies=[policy.spec for policy in policies],
        live=list(dict.fromkeys(policy.spec for policy in live)),
        live_passes=given.value(
            "live_passes", partial(_number, int, 1, 100), defaults.DEFAULT_LIVE_PASSES
        ),
        gates=[gate.text for gate in gates],
        cost=cost,
        price=price,
        margin_points=given.value(
            "margin",
            partial(_number, float, 0, 100),
            stored.margin_points if stored else defaults.DEFAULT_MARGIN_POINTS,
        ),
        baseline=baseline,
        unconfined=bool(config.getoption("think_no_sandbox") or config.getini("think_no_sandbox")),
        verbose=config.get_verbosity() > 0,
    )


class _Given:
    """What the user wrote."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config

    def text(self, name: str) -> str | None:
        typed: str | None = self._config.getoption(f"think_{name}")
        return typed if typed is not None else self._ini(name)

    def lines(self, name: str) -> list[str]:
        return self._config.getoption(f"think_{name}") or self._ini(name) or []

    def value(self, name: str, parse: Callable[[str], Any], default: Any) -> Any:
        text = self.text(name)
        try:
            return default if text is None else parse(text)
        except ThinkBudgetError as error:
            raise ThinkBudgetError(f"{flag(name)}: {error}") from error

    def path(self, name: str) -> str | None:
        """Absolute. One in an ini file is relative to that file."""
        text = self.text(name)
        if not text:
            return None
        base = self._config.invocation_params.dir
        if self._config.getoption(f"think_{name}") is None and self._config.inipath:
            base = self._config.inipath.parent
        return str((base / Path(text).expanduser()).absolute())

    def _ini(self, name: str) -> Any:
        try:
            return self._config.getini(f"think_{name}")
        except TypeError as error:  # TOML has types of its own
            raise ThinkBudgetError(f"{error}. Put the value in quotes.") from error


def _settings(given: _Given, stored: RunInfo | None) -> Settings:
    fields = msgspec.structs.asdict(stored.settings) if stored else {}
    texts = {name: given.text(name) for name in Settings.__struct_fields__ if name in SINGLE}
    fields |= {name: text for name, text in texts.items() if text is not None}
    if given.text("model") and model_source(fields["model"]) in ("file", "recording"):
        fields["model"] = given.path("model")
    given.value("meter", parse_meter_spec, None)
    return checked_settings(fields, name_of=flag)


def _check_thought_limit(budgets: set[Budget], settings: Settings) -> None:
    largest = max(budgets - {UNLIMITED})
    if UNLIMITED in budgets and largest.tokens > settings.thought_limit:
        raise ThinkBudgetError(
            f"Budget {largest} is more than an unlimited thought gets ({settings.thought_limit} "
            "tokens). Raise --think-thought-limit."
        )


def _data_folder(path: str | None) -> str | None:
    if path and not Path(path).is_dir():
        raise ThinkBudgetError(
            f"--think-data: {path} is not a folder. Give the one that holds the benchmark files."
        )
    return path


def _seconds(text: str) -> float:
    found = re.fullmatch(r"([0-9]{1,6}(?:\.[0-9]+)?) ?([smh])", text.strip().lower())
    if not found or not float(found[1]):
        raise ThinkBudgetError(f"{text[:40]!r} is not a time. Write it as in 90s, 20m or 1.5h.")
    return float(found[1]) * _SECONDS_BY_UNIT[found[2]]


def _until(text: str) -> bool:
    if (word := text.strip().lower()) not in ("settled", "end"):
        raise ThinkBudgetError(f"{text[:40]!r} cannot be used. Give settled, or end.")
    return word == "settled"


def _limit(text: str) -> int | str:
    if (word := text.strip().lower()) == ALL:
        return ALL
    try:
        count = int(_number(int, 1, 10**9, word.removeprefix(FIRST)))
    except ThinkBudgetError:
        raise ThinkBudgetError(
            f"{text[:40]!r} cannot be used. Give a number of tasks, first:NUMBER, or all."
        ) from None
    return f"{FIRST}{count}" if word.startswith(FIRST) else count


def _number(parse: type[int] | type[float], least: int, most: int, text: str) -> float:
    try:
        number = parse(text)
    except ValueError:
        number = math.nan
    if not least <= number <= most:
        what = "a whole number" if parse is int else "a number"
        raise ThinkBudgetError(f"{text[:40]!r} cannot be used. Give {what} from {least} to {most}.")
    return number
