"""Pairs each run with the first, task by task: other models, or quantizations of one."""

from collections.abc import Sequence
from string import ascii_uppercase
from typing import NamedTuple

import msgspec
import numpy as np

from pytest_thinkbudget.analysis.choosing import ModelChoice, choose_model
from pytest_thinkbudget.analysis.costs import Price
from pytest_thinkbudget.analysis.paired import compare_paired
from pytest_thinkbudget.analysis.replay import Outcomes, SuiteReplay, pool
from pytest_thinkbudget.analysis.rows import EPSILON
from pytest_thinkbudget.analysis.summarizing import (
    samples_of,
    suite_replays,
    summary_name,
    why_incomplete,
)
from pytest_thinkbudget.analysis.summary import POOLED, Comparison
from pytest_thinkbudget.engine.settings import REPLY_SETTINGS
from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.policies import parse_policy
from pytest_thinkbudget.policies.attempts import NotApplicableError
from pytest_thinkbudget.policies.base import BasePolicy
from pytest_thinkbudget.policies.ladders import Fixed
from pytest_thinkbudget.records.reading import Run
from pytest_thinkbudget.records.shards import changed_tasks


class PairedRow(msgspec.Struct, frozen=True, kw_only=True):
    run: str  # the letter of the run that stands as B here
    policy: str
    suite: str
    tasks: int
    accuracy_a: float
    accuracy_b: float
    tokens_a: float
    tokens_b: float
    change: Comparison  # of B against A
    lost: list[str]  # the tasks on which B did worse; a pooled row repeats none
    gained: list[str]


class RunComparison(msgspec.Struct, frozen=True, kw_only=True):
    a: str
    b: str
    runs: dict[str, str]  # the titles of them all, by letter
    samples: int
    rows: list[PairedRow]
    notes: list[str]
    gaps: list[str]  # what should have been compared and could not be
    choice: ModelChoice

    @property
    def losses(self) -> list[PairedRow]:
        return [row for row in self.rows if row.change.verdict == "worse"]


class _Pair(NamedTuple):
    """Two runs' outcomes on the same tasks."""

    tasks: list[str]
    before: Outcomes
    after: Outcomes


def compare_runs(
    named: Sequence[tuple[str, Run]],
    specs: Sequence[str] = (),
    samples: int | None = None,
    *,
    cost: str | None = None,
    prices: Sequence[Price] = (),
    margin_points: float | None = None,
    baseline: str | None = None,
) -> RunComparison:
    """Without specs, pairs each fixed budget that A has, and chooses among each run's policies."""
    runs = {_letter(at): run for at, (_, run) in enumerate(named)}
    titles = {_letter(at): _title(run, name) for at, (name, run) in enumerate(named)}
    samples = min(samples_of(run, samples) for run in runs.values())
    budgets = {each.budget for each in runs["A"].records}
    policies = [parse_policy(spec) for spec in specs]
    policies = policies or [Fixed((budget,)) for budget in sorted(budgets)]
    notes = [note for run in runs.values() for note in run.notes]
    gaps: list[str] = []
    before = suite_replays(runs["A"].records, samples)
    pairs = {
        (letter, *key): pair
        for letter in list(runs)[1:]
        for key, pair in _pairs(runs, letter, before, policies, samples, notes, gaps).items()
    }
    gaps += [
        f"{x} is incomplete: {why}." for x, run in runs.items() if (why := why_incomplete(run))
    ]
    choice = choose_model(
        runs,
        specs,
        samples,
        cost=cost,
        prices=prices,
        margin_points=margin_points,
        baseline=baseline,
    )
    if not pairs and not choice.cost:
        causes = " ".join([*notes, *gaps][:3])
        raise ThinkBudgetError(
            f"{' and '.join(name for name, _ in named)} have no suite, task and budget in common "
            f"to compare. Run them on the same tasks and budgets. {causes}"
        )
    return RunComparison(
        a=titles["A"],
        b=titles["B"],
        runs=titles,
        samples=samples,
        rows=[_row(*key, pair, samples, len(pairs)) for key, pair in pairs.items()],
        notes=notes,
        gaps=gaps,
        choice=choice,
    )


def _letter(at: int) -> str:
    """A to Z, then A2 to Z2, and so on."""
    turn, place = divmod(at, len(ascii_uppercase))
    return ascii_uppercase[place] + (str(turn + 1) if turn else "")


def _pairs(
    runs: dict[str, Run],
    letter: str,
    before: dict[str, SuiteReplay],
    policies: Sequence[BasePolicy],
    samples: int,
    notes: list[str],
    gaps: list[str],
) -> dict[tuple[str, str], _Pair]:
    """One run against A, by suite and spec. Adds to the notes and the gaps."""
    a, b = runs["A"], runs[letter]
    changed = set(changed_tasks(a.info, b.info)) if a.info and b.info else set()
    after = suite_replays((r for r in b.records if (r.suite, r.task) not in changed), samples)
    notes += _remarks(a, b, letter, before, after)
    suites = {record.suite for record in b.records}
    gaps += [f"{letter} has no suite {suite}." for suite in before if suite not in suites]
    if changed:
        gaps.append(
            f"{len(changed)} of {letter}'s tasks have another prompt or other tests: left out."
        )
    pairs: dict[tuple[str, str], _Pair] = {}
    for suite in (name for name in before if name in after):
        for policy in policies:
            try:
                pair = _pair(before[suite], after[suite], policy)
            except NotApplicableError as error:
                notes.append(f"{policy.spec} is not compared on {suite} for {letter}: {error}.")
            else:
                pairs[summary_name(suite), policy.spec] = pair
            absent = before[suite].covered(policy) - after[suite].covered(policy)
            if lacking := sum((suite, task) not in changed for task in absent):
                gaps.append(f"{letter} lacks {lacking} of A's tasks in {suite} for {policy.spec}.")
    for spec in dict.fromkeys(policy.spec for policy in policies):
        parts = [pair for (_, name), pair in pairs.items() if name == spec]
        if len(parts) > 1:
            pairs[POOLED, spec] = _Pair(
                [], pool(p.before for p in parts), pool(p.after for p in parts)
            )
    if not pairs:
        gaps.append(f"Nothing of {letter} could be paired with A.")
    return pairs


def _title(run: Run, name: str) -> str:
    model = f" ({run.info.model.name})" if run.info else ""
    return name + model + (" SIMULATED" if any(each.simulated for each in run.records) else "")


def _remarks(
    a: Run, b: Run, letter: str, before: dict[str, SuiteReplay], after: dict[str, SuiteReplay]
) -> list[str]:
    notes = []
    if a.info and b.info:
        ours, theirs = a.info.settings, b.info.settings
        differing = [key for key in REPLY_SETTINGS if getattr(ours, key) != getattr(theirs, key)]
        if differing:
            notes.append(f"These settings differ too in {letter}: {', '.join(differing)}.")
    for suite, replay in after.items():
        known = before[suite].by_task.keys() if suite in before else set()
        if extra := len(replay.by_task.keys() - known):
            notes.append(
                f"{extra} tasks of {suite} are in {letter} and not in A, and are left out."
            )
    return notes


def _pair(before: SuiteReplay, after: SuiteReplay, policy: BasePolicy) -> _Pair:
    if obstacle := before.obstacle(policy) or after.obstacle(policy):
        raise NotApplicableError(obstacle)
    tasks = sorted(before.covered(policy) & after.covered(policy))
    if not tasks:
        raise NotApplicableError("the runs share no task")
    return _Pair(tasks, before.replay(policy, tasks), after.replay(policy, tasks))


def _row(run: str, suite: str, spec: str, pair: _Pair, samples: int, comparisons: int) -> PairedRow:
    tasks, before, after = pair
    change = (after.correct - before.correct)[: len(tasks)]
    return PairedRow(
        run=run,
        policy=spec,
        suite=suite,
        tasks=len(before.correct),
        accuracy_a=float(before.correct.mean()),
        accuracy_b=float(after.correct.mean()),
        tokens_a=float(before.tokens.mean()),
        tokens_b=float(after.tokens.mean()),
        change=compare_paired(after.correct, before.correct, "A", samples, comparisons),
        lost=[tasks[at] for at in np.flatnonzero(change < -EPSILON)],
        gained=[tasks[at] for at in np.flatnonzero(change > EPSILON)],
    )
