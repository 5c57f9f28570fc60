"""One choice of a model and a policy, among several runs.

Each run's deployable policies are candidates, on the tasks that all runs share, with the suites
pooled. They are gathered into the summary of one suite, and chosen among as a run's own are.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import msgspec
import numpy as np

from pytest_thinkbudget.analysis.costs import COSTS, NEEDS_PRICE, Price, parse_cost
from pytest_thinkbudget.analysis.limits import known_settings
from pytest_thinkbudget.analysis.recommend import largest_budget, recommend
from pytest_thinkbudget.analysis.replay import Outcomes
from pytest_thinkbudget.analysis.rows import mark_frontier
from pytest_thinkbudget.analysis.summarizing import (
    Replayed,
    named_baseline,
    policy_rows,
    pool_suites,
    replay_run,
    summary_header,
)
from pytest_thinkbudget.analysis.summary import (
    POOLED,
    PolicyRow,
    Recommendation,
    SuiteSummary,
    Summary,
)
from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.policies.base import BasePolicy
from pytest_thinkbudget.records.reading import Run
from pytest_thinkbudget.records.shards import changed_tasks

CURRENCIES = ("dollars", "joules", "seconds")  # by default, the first that every run has


class ModelChoice(msgspec.Struct, frozen=True, kw_only=True):
    run: str | None = None  # its letter; these three are None if there is no choice
    model: str | None = None  # None too for records that do not name it
    policy: str | None = None
    cost: str | None = None  # None if no cost is known for every run
    margin_points: float
    tasks: int
    prices: dict[str, Price | None]  # by letter
    recommendation: Recommendation
    candidates: list[PolicyRow]  # each is named by a run's letter and a spec, as in "B fixed:0"
    incomplete: str | None = None
    notes: list[str] = []


@dataclass(frozen=True)
class _Entrant:
    run: Run
    summary: Summary
    parts: list[Replayed]
    policies: dict[str, BasePolicy]

    @property
    def tasks(self) -> set[tuple[str, str]]:
        return {(part.suite.name, task) for part in self.parts for task in part.tasks}


def choose_model(
    runs: dict[str, Run],
    specs: Sequence[str],
    samples: int,
    *,
    cost: str | None = None,
    prices: Sequence[Price] = (),
    margin_points: float | None = None,
    baseline: str | None = None,
) -> ModelChoice:
    """`runs` are by letter. `prices` replace their own, in order. `baseline` is a policy of A."""
    if prices and len(prices) != len(runs):
        raise ThinkBudgetError(f"Give --price once for each of the {len(runs)} runs, in order.")
    given = dict(zip(runs, prices, strict=False))
    headers = {
        letter: summary_header(run, samples, "tokens", given.get(letter), margin_points)
        for letter, run in runs.items()
    }
    currencies = _currencies(cost, headers)
    baseline = named_baseline(runs["A"], baseline)
    also = {"A": [baseline] if baseline else []}
    entrants = {
        letter: _Entrant(
            run, headers[letter], *replay_run(run, headers[letter], specs, also.get(letter, ()))
        )
        for letter, run in _on_common_tasks(runs).items()
    }
    tasks = set.intersection(*(each.tasks for each in entrants.values()))
    rows, outcomes, notes = _candidates(entrants, tasks) if tasks else ([], {}, [])
    fixed = [row for row in rows if row.kind == "fixed"] or rows
    known = [name for name in currencies if all(getattr(row, name) is not None for row in fixed)]
    unfinished = (f"in {name}, {s.incomplete}" for name, s in headers.items() if s.incomplete)
    choice = ModelChoice(
        margin_points=next(iter(headers.values())).margin_points,
        tasks=len(tasks),
        prices={letter: header.price for letter, header in headers.items()},
        recommendation=Recommendation(outcome="no_choice"),
        candidates=rows,
        incomplete="; ".join(unfinished) or None,
        notes=notes,
    )
    if obstacle := _obstacle(headers, rows, known, currencies):
        refusal = Recommendation(outcome="no_choice", reason=obstacle)
        return msgspec.structs.replace(choice, recommendation=refusal)
    mark_frontier(rows, known[0])
    choice = msgspec.structs.replace(choice, cost=known[0])
    policies = {
        f"{letter} {spec}": policy
        for letter, each in entrants.items()
        for spec, policy in each.policies.items()
    }
    own = [row for row in rows if row.policy.startswith("A ")]
    against = f"A {baseline}" if baseline else largest_budget(own, policies)
    advice = recommend(rows, outcomes, policies, against, as_summary(choice, samples))
    choice = msgspec.structs.replace(choice, recommendation=advice)
    if advice.policy is None:
        return choice
    letter, _, spec = advice.policy.partition(" ")
    return msgspec.structs.replace(choice, run=letter, model=headers[letter].model, policy=spec)


def as_summary(choice: ModelChoice, samples: int) -> Summary:
    """For the code that advises on a run's summary, and draws it."""
    return Summary(
        simulated=any(row.simulated for row in choice.candidates),
        cost=choice.cost or "tokens",
        margin_points=choice.margin_points,
        samples=samples,
        incomplete=choice.incomplete,
        policies=choice.candidates,
        suites=[
            SuiteSummary(name=POOLED, tasks=choice.tasks, recommendation=choice.recommendation)
        ],
    )


def _currencies(asked: str | None, headers: dict[str, Summary]) -> Sequence[str]:
    if asked is None:
        return CURRENCIES
    cost = parse_cost(asked)
    if COSTS[cost].in_tokens:
        others = ", ".join(name for name in COSTS if not COSTS[name].in_tokens)
        raise ThinkBudgetError(
            f"Tokens of different models are not one currency. Choose one of {others}."
        )
    unpriced = [letter for letter, header in headers.items() if header.price is None]
    if cost == "dollars" and unpriced:
        raise ThinkBudgetError(f"There is no price for {', '.join(unpriced)}. {NEEDS_PRICE}")
    return [cost]


def _on_common_tasks(runs: dict[str, Run]) -> dict[str, Run]:
    common = set.intersection(*({(r.suite, r.task) for r in run.records} for run in runs.values()))
    for first, second in combinations([run.info for run in runs.values() if run.info], 2):
        common -= set(changed_tasks(first, second))
    return {
        letter: replace(run, records=[r for r in run.records if (r.suite, r.task) in common])
        for letter, run in runs.items()
    }


def _candidates(
    entrants: dict[str, _Entrant], tasks: set[tuple[str, str]]
) -> tuple[list[PolicyRow], dict[str, Outcomes], list[str]]:
    rows, outcomes, notes = [], {}, []
    for number, (letter, each) in enumerate(entrants.items(), 1):
        parts = [part for whole in each.parts if (part := _narrowed(whole, tasks)).tasks]
        pooled = pool_suites(parts, each.policies)
        found = policy_rows(each.summary, pooled, each.policies, known_settings(each.run.info))
        partly = []
        for row in (row for row in found if row.may_be_recommended):
            if row.tasks:
                own = pooled.outcomes[row.policy]
                row.policy = f"{letter} {row.policy}"
                # Two models never share an unreadable answer, whatever their records are called.
                outcomes[row.policy] = own._replace(unread_mark=own.unread_mark * number)
                rows.append(row)
            elif any(row.policy in part.outcomes for part in parts):
                partly.append(row.kind if row.by_default else row.policy)
        if partly:
            names = ", ".join(dict.fromkeys(partly))
            notes.append(f"{letter}: left out, since they apply to only some suites: {names}.")
        notes += [f"{letter}: {note}" for note in each.summary.notes if note not in each.run.notes]
    return rows, outcomes, notes


def _narrowed(part: Replayed, tasks: set[tuple[str, str]]) -> Replayed:
    """Without the tasks on which another run lacks a record. Every run's stay in one order."""
    suite = part.suite.name
    places = np.flatnonzero([(suite, task) in tasks for task in part.tasks])
    return replace(
        part,
        tasks=[part.tasks[at] for at in places],
        records=[record for record in part.records if (suite, record.task) in tasks],
        outcomes={
            spec: Outcomes(*(values[places] for values in each))
            for spec, each in part.outcomes.items()
        },
    )


def _obstacle(
    headers: dict[str, Summary], rows: list[PolicyRow], known: list[str], currencies: Sequence[str]
) -> str | None:
    if len({header.simulated for header in headers.values()}) > 1:
        return "Some of these runs are SIMULATED and some are a real model's."
    if not rows:
        return "No task has all its records in every run."
    if absent := headers.keys() - {row.policy.partition(" ")[0] for row in rows}:
        return f"No policy of {', '.join(sorted(absent))} applies to all the common tasks."
    if not known:
        return (
            f"Not every run has {' or '.join(currencies)} for all its replies, and tokens of "
            "different models are not one currency. Measure the runs, or give --price IN,OUT once "
            "for each; dollars also need the records' prompt tokens."
        )
    return None
