"""Pairs two runs task by task: two models, or two quantizations of one."""

from collections.abc import Sequence

import msgspec
import numpy as np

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
from pytest_thinkbudget.budgets import budget_size
from pytest_thinkbudget.engine.settings import REPLY_SETTINGS
from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.policies import NotApplicableError, Policy, parse_policy
from pytest_thinkbudget.policies.ladders import Fixed
from pytest_thinkbudget.records.reading import Run
from pytest_thinkbudget.records.shards import changed_tasks


class PairedRow(msgspec.Struct, frozen=True, kw_only=True):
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
    samples: int
    rows: list[PairedRow]
    notes: list[str]
    gaps: list[str]  # what should have been compared and could not be

    @property
    def losses(self) -> list[PairedRow]:
        return [row for row in self.rows if row.change.verdict == "worse"]


_Pair = tuple[list[str], Outcomes, Outcomes]  # the tasks, and each run's outcomes on them


def compare_runs(
    a: Run, b: Run, names: tuple[str, str], specs: Sequence[str] = (), samples: int | None = None
) -> RunComparison:
    """Without specs, compares each fixed budget that A has."""
    samples = min(samples_of(a, samples), samples_of(b, samples))
    budgets = {each.budget for each in a.records}
    policies = [parse_policy(spec) for spec in specs]
    policies = policies or [Fixed((budget,)) for budget in sorted(budgets, key=budget_size)]
    changed = set(changed_tasks(a.info, b.info)) if a.info and b.info else set()
    before, after = (
        suite_replays((r for r in run.records if (r.suite, r.task) not in changed), samples)
        for run in (a, b)
    )
    notes, gaps = _remarks(a, b, before, after)
    if changed:
        gaps.append(f"{len(changed)} tasks have another prompt or other tests, and are left out.")

    pairs: dict[tuple[str, str], _Pair] = {}
    for suite in (name for name in before if name in after):
        for policy in policies:
            try:
                pair = _pair(before[suite], after[suite], policy)
            except NotApplicableError as error:
                notes.append(f"{policy.spec} is not compared on {suite}: {error}.")
            else:
                pairs[summary_name(suite), policy.spec] = pair
            if lacking := len(before[suite].covered(policy) - after[suite].covered(policy)):
                gaps.append(f"B lacks {lacking} of A's tasks in {suite} for {policy.spec}.")
    if not pairs:
        raise ThinkBudgetError(
            f"{names[0]} and {names[1]} have no suite, task and budget in common to compare. "
            f"Run both on the same tasks and budgets. {' '.join([*notes, *gaps][:3])}".strip()
        )
    for spec in dict.fromkeys(policy.spec for policy in policies):
        parts = [pair for (_, name), pair in pairs.items() if name == spec]
        if len(parts) > 1:
            pairs[POOLED, spec] = ([], pool(p[1] for p in parts), pool(p[2] for p in parts))
    rows = [_row(*key, pair, samples, len(pairs)) for key, pair in pairs.items()]
    return RunComparison(
        a=_title(a, names[0]),
        b=_title(b, names[1]),
        samples=samples,
        rows=rows,
        notes=notes,
        gaps=gaps,
    )


def _title(run: Run, name: str) -> str:
    model = f" ({run.info.model.name})" if run.info else ""
    return name + model + (" SIMULATED" if any(each.simulated for each in run.records) else "")


def _remarks(
    a: Run, b: Run, before: dict[str, SuiteReplay], after: dict[str, SuiteReplay]
) -> tuple[list[str], list[str]]:
    notes = [*a.notes, *b.notes]
    if a.info and b.info:
        ours, theirs = a.info.settings, b.info.settings
        differing = [key for key in REPLY_SETTINGS if getattr(ours, key) != getattr(theirs, key)]
        if differing:
            notes.append(f"These settings differ too: {', '.join(differing)}.")
    for suite, replay in after.items():
        known = before[suite].by_task.keys() if suite in before else set()
        if extra := len(replay.by_task.keys() - known):
            notes.append(f"{extra} tasks of {suite} are only in B, and are left out.")
    gaps = [f"B has no suite {suite}." for suite in before if suite not in after]
    for side, run in (("A", a), ("B", b)):
        if why := why_incomplete(run):
            gaps.append(f"{side} is incomplete: {why}.")
    return notes, gaps


def _pair(before: SuiteReplay, after: SuiteReplay, policy: Policy) -> _Pair:
    if obstacle := before.obstacle(policy) or after.obstacle(policy):
        raise NotApplicableError(obstacle)
    tasks = sorted(before.covered(policy) & after.covered(policy))
    if not tasks:
        raise NotApplicableError("the runs share no task")
    return tasks, before.replay(policy, tasks), after.replay(policy, tasks)


def _row(suite: str, spec: str, pair: _Pair, samples: int, comparisons: int) -> PairedRow:
    tasks, before, after = pair
    change = (after.correct - before.correct)[: len(tasks)]
    return PairedRow(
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
