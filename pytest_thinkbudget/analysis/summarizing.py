"""From a run's records to its summary."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from pytest_thinkbudget.analysis.costs import Price, check_priced, parse_cost
from pytest_thinkbudget.analysis.defaults import default_samples, default_specs
from pytest_thinkbudget.analysis.energy import joules_source, live_rows, replayed_label
from pytest_thinkbudget.analysis.gates import Gate, check_gates
from pytest_thinkbudget.analysis.limits import ASSUMED_LIMITS, Limits, known_settings
from pytest_thinkbudget.analysis.recommend import best_sure, largest_budget, recommend
from pytest_thinkbudget.analysis.replay import Outcomes, SuiteReplay, pool
from pytest_thinkbudget.analysis.replies import (
    answers_are_bare,
    count_failures,
    record_notes,
    share_after_final_answer,
    thinking_views,
    thoughts_are_separate,
)
from pytest_thinkbudget.analysis.rows import (
    THINKING_OFF,
    compare_with_best_fixed,
    fill_row,
    mark_frontier,
    tag_rows,
)
from pytest_thinkbudget.analysis.summary import (
    POOLED,
    PolicyRow,
    Recommendation,
    SuiteSummary,
    Summary,
)
from pytest_thinkbudget.defaults import DEFAULT_COST, DEFAULT_MARGIN_POINTS
from pytest_thinkbudget.engine.settings import REPLY_SETTINGS, Settings
from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.policies import parse_policy
from pytest_thinkbudget.policies.attempts import NotApplicableError
from pytest_thinkbudget.policies.base import BasePolicy
from pytest_thinkbudget.policies.ladders import Fixed
from pytest_thinkbudget.policies.specs import deployable_policy
from pytest_thinkbudget.records.reading import MAX_SAMPLES, Run
from pytest_thinkbudget.records.record import Record

_SEPARATE_THOUGHTS = (
    "these records have a separate thought at each budget, so the replay gets a fresh try for the "
    "price of carrying one on"
)


@dataclass
class Replayed:
    """One suite's policies, on the tasks that all of them can be replayed on."""

    suite: SuiteSummary
    tasks: list[str] = field(default_factory=list)  # in the outcomes' order; a pool lists none
    records: list[Record] = field(default_factory=list)  # of those tasks
    named: set[str] = field(default_factory=set)  # the policies that somebody asked for
    outcomes: dict[str, Outcomes] = field(default_factory=dict)
    obstacles: dict[str, str] = field(default_factory=dict)
    caveats: dict[str, str] = field(default_factory=dict)


def summarize(
    run: Run,
    specs: Sequence[str] = (),
    *,
    samples: int | None = None,
    cost: str | None = None,
    price: Price | None = None,
    margin_points: float | None = None,
    baseline: str | None = None,
    gates: Sequence[Gate] = (),
    also: Sequence[str] = (),
) -> Summary:
    """`specs` replace the run's own policies, or the defaults; gates and `also` add to them."""
    summary = summary_header(run, samples, cost, price, margin_points)
    baseline = named_baseline(run, baseline)
    also = [*also, *filter(None, [baseline, *(gate.spec for gate in gates)])]
    parts, policies = replay_run(run, summary, specs, also)
    settings = known_settings(run.info)
    if parts and not settings:
        summary.notes.append(ASSUMED_LIMITS)
    for part in parts:
        suite = part.suite
        _add_rows(summary, part, policies, settings)
        rows = summary.rows(suite.name)
        against = baseline or largest_budget(rows, policies)
        suite.recommendation = recommend(rows, part.outcomes, policies, against, summary)
        shown = filter(None, (suite.recommended, THINKING_OFF, suite.best_fixed))
        correct = {spec: part.outcomes[spec].correct for spec in shown if spec in part.outcomes}
        suite.tags = tag_rows(part.records, part.tasks, correct)
    if len(parts) == 1:  # the pool is that suite over again
        only = parts[0].suite
        summary.suites.append(replace(only, name=POOLED, recommendation=None, tags=[]))
        summary.policies += [replace(row, suite=POOLED) for row in summary.rows(only.name)]
    elif parts:
        pooled = pool_suites(parts, policies)
        summary.suites.append(pooled.suite)
        _add_rows(summary, pooled, policies, settings)
    for suite in summary.suites:
        suite.best_sure = best_sure(summary.rows(suite.name), suite.recommended, summary)
    summary.gates = check_gates(gates, summary)
    return summary


def advice_so_far(run: Run, also: Sequence[str]) -> Recommendation | None:
    """What `summarize` would advise for a run of one suite, with no more work than that takes."""
    summary, baseline = summary_header(run, None, None, None, None), named_baseline(run, None)
    parts, policies = replay_run(run, summary, (), [*also, *filter(None, [baseline])])
    if not parts:
        return None
    rows = policy_rows(summary, parts[0], policies, None)
    against = baseline or largest_budget(rows, policies)
    return recommend(rows, parts[0].outcomes, policies, against, summary, cross_validates=False)


def named_baseline(run: Run, given: str | None) -> str | None:
    spec = given or (run.info.baseline if run.info else None)
    return spec and deployable_policy(spec).spec


def replay_run(
    run: Run, summary: Summary, specs: Sequence[str], also: Sequence[str] = ()
) -> tuple[list[Replayed], dict[str, BasePolicy]]:
    """Each suite that has records, and every policy by spec. The summary gains suites and notes."""
    replays = suite_replays(run.records, summary.samples)
    usual, named = _policies(run, specs, also, summary)
    asked = usual | named
    budgets = [Fixed((budget,)) for budget in sorted({record.budget for record in run.records})]
    known = run.info.suites if run.info else {}
    parts = []
    for name in sorted({*replays, *known}):
        suite = SuiteSummary(name=summary_name(name))
        if name in known:
            suite.total_tasks, suite.skipped = known[name].total_tasks or None, known[name].skipped
            suite.kinds = list(known[name].kinds)
        summary.suites.append(suite)
        if name in replays:
            is_mixed = len(replays[name].checks) > 1  # Elsewhere A+B only repeats A or B.
            own = [p for p in asked.values() if is_mixed or p.spec in named or p.name != "split"]
            parts.append(_replay_suite(suite, replays[name], own, budgets, summary))
            parts[-1].named = set(named)
    return parts, {policy.spec: policy for policy in budgets} | asked


def summary_name(suite: str) -> str:
    """A user's suite may be called "all" too, and must not be taken for the pool."""
    return f"{suite} (suite)" if suite == POOLED else suite


def suite_replays(records: Iterable[Record], samples: int) -> dict[str, SuiteReplay]:
    by_suite: dict[str, list[Record]] = defaultdict(list)
    for record in records:
        by_suite[record.suite].append(record)
    return {name: SuiteReplay(by_suite[name], samples) for name in sorted(by_suite)}


def samples_of(run: Run, asked: int | None = None) -> int:
    if asked is None:
        asked = run.info.samples if run.info else default_samples(run.records)
    if not 1 <= asked <= MAX_SAMPLES:
        raise ThinkBudgetError(f"{asked} is not a number of samples. Give 1 to {MAX_SAMPLES}.")
    return asked


def why_incomplete(run: Run) -> str | None:
    if run.info and run.info.missing_records is None:
        return "the run did not finish"
    if run.info and run.info.missing_records:
        return f"{run.info.missing_records} of the planned records are missing"
    return "a file stops in mid-record" if run.torn else None


def summary_header(
    run: Run, samples: int | None, cost: str | None, price: Price | None, margin: float | None
) -> Summary:
    info = run.info
    if margin is None:
        margin = info.margin_points if info else DEFAULT_MARGIN_POINTS
    if not 0 <= margin <= 100:
        raise ThinkBudgetError(f"{margin} is not a margin. Give points of accuracy, from 0 to 100.")
    cost = parse_cost(cost or (info.cost if info else DEFAULT_COST))
    price = price or (info.price if info else None)
    check_priced(cost, price)
    notes = [*run.notes, *record_notes(run.records)]
    uncounted = sum(record.prompt_tokens is None for record in run.records)
    if cost == "weighted_tokens" and uncounted:  # to count some prompts would favour the others
        cost = "tokens"
        if uncounted < len(run.records):
            notes.append(
                f"{uncounted} of {len(run.records)} replies have no count of prompt tokens, so "
                "the cost is generated tokens alone."
            )
    basis, batch = joules_source(run.records)
    usual = Settings()
    used = info.settings if info else usual
    return Summary(
        model=info.model.name if info else None,
        folder=_resumable_folder(run),
        plain_switches=info.model.plain_switches if info else {},
        settings={
            name: getattr(used, name)
            for name in REPLY_SETTINGS
            if getattr(used, name) != getattr(usual, name)
        },
        simulated=bool(info and info.model.simulated) or any(r.simulated for r in run.records),
        cost=cost,
        price=price,
        margin_points=margin,
        samples=samples_of(run, samples),
        records=len(run.records),
        incomplete=why_incomplete(run),
        joules_basis=basis,
        batch=batch,
        busy_records=sum(record.busy for record in run.records),
        notes=notes,
        live=live_rows(info.live) if info else [],
        sessions=info.sessions if info else [],
    )


def _resumable_folder(run: Run) -> str | None:
    if len(run.folders) != 1 or not known_settings(run.info):
        return None
    folder = run.folders[0].absolute()
    path = folder.relative_to(Path.cwd()) if folder.is_relative_to(Path.cwd()) else folder
    return os.fsencode(path).decode(errors="replace")  # JSON cannot hold a name that is not text


def _policies(
    run: Run, specs: Sequence[str], also: Sequence[str], summary: Summary
) -> tuple[dict[str, BasePolicy], dict[str, BasePolicy]]:
    """The default policies and those that were asked for, each by spec."""
    usual: list[BasePolicy] = []
    policies = [parse_policy(spec) for spec in specs]
    remembered = [row.policy for row in summary.live]
    if not specs and run.info and run.info.policies:
        remembered = [*run.info.policies, *remembered]
    elif not specs:
        usual += map(parse_policy, default_specs(run.records, summary.samples))
    for spec in dict.fromkeys([] if specs else remembered):
        try:
            policies.append(parse_policy(spec))
        except ThinkBudgetError as error:  # a user's policy or a rule's file may not be here
            summary.notes.append(f"One of the run's policies is left out. {error}")
    policies += map(parse_policy, also)
    return {each.spec: each for each in usual}, {each.spec: each for each in policies}


def _replay_suite(
    suite: SuiteSummary,
    replay: SuiteReplay,
    asked: list[BasePolicy],
    budgets: Sequence[BasePolicy],
    summary: Summary,
) -> Replayed:
    obstacles = {policy.spec: why for policy in asked if (why := replay.obstacle(policy))}
    usable = {policy.spec: policy for policy in asked if policy.spec not in obstacles}
    shared = set(replay.by_task).intersection(*map(replay.covered, usable.values()))
    if not shared:
        obstacles |= dict.fromkeys(usable, "no task has the records of all the policies")
        usable = {}
    # Every fixed budget is a rival, asked for or not, unless it would cost the others tasks.
    usable |= {each.spec: each for each in budgets if shared and shared <= replay.covered(each)}
    tasks = sorted(shared if usable else ())
    suite.tasks, suite.left_out = len(tasks), len(replay.by_task) - len(tasks)

    suite.checked = bool(replay.checked_tasks)
    suite.all_checked = len(replay.checked_tasks) == len(replay.by_task)
    part = Replayed(suite, tasks, obstacles=obstacles)
    part.records = [
        record
        for task in tasks
        for record in replay.by_task[task].values()
        if record.sample < replay.samples
    ]
    for spec, policy in usable.items():
        try:
            part.outcomes[spec] = replay.replay(policy, tasks, summary.price)
        except NotApplicableError as error:
            obstacles[spec] = str(error)
    carrying = [spec for spec in part.outcomes if usable[spec].carries_thought_on]
    if carrying and thoughts_are_separate(part.records):
        part.caveats = dict.fromkeys(carrying, _SEPARATE_THOUGHTS)
    unchecked = len(shared - replay.checked_tasks)
    if unchecked and any(each.relies_on == "visible" for each in usable.values()):
        summary.notes.append(
            f"{unchecked} of {suite.tasks} tasks in {suite.name} have no visible test, so "
            "escalation climbs to its last budget on them."
        )
    return part


def pool_suites(parts: list[Replayed], policies: Iterable[str]) -> Replayed:
    pooled = Replayed(SuiteSummary(name=POOLED), named=parts[0].named)
    pooled.suite.tasks = sum(part.suite.tasks for part in parts)
    pooled.suite.left_out = sum(part.suite.left_out for part in parts)
    pooled.records = [record for part in parts for record in part.records]
    for part in parts:
        pooled.caveats |= part.caveats
    for spec in policies:
        if all(spec in part.outcomes for part in parts):
            pooled.outcomes[spec] = pool(part.outcomes[spec] for part in parts)
        elif any(spec in part.outcomes or spec in part.obstacles for part in parts):
            pooled.obstacles[spec] = "not every suite has a figure"
    return pooled


def policy_rows(
    summary: Summary, part: Replayed, policies: dict[str, BasePolicy], settings: Settings | None
) -> list[PolicyRow]:
    checked = any(record.visible_pass is not None for record in part.records)
    label, limits = replayed_label(part.records), Limits(part.records, settings)
    off = part.outcomes.get(THINKING_OFF)
    rows = []
    for spec, policy in policies.items():
        row = PolicyRow(
            policy=spec,
            suite=part.suite.name,
            kind=policy.name,
            relies_on=policy.relies_on,
            description=policy.description,
            deployable=policy.deployable,
            by_default=spec not in part.named,
            not_applicable=part.obstacles.get(spec),
            caveat=part.caveats.get(spec),
            simulated=summary.simulated,
        )
        if spec in part.outcomes:
            fill_row(row, part.outcomes[spec], off, limits.ceilings(policy, summary.price), checked)
            row.joules_label = None if row.joules is None else label
        if row.tasks or row.not_applicable:
            rows.append(row)
    return rows


def _add_rows(
    summary: Summary, part: Replayed, policies: dict[str, BasePolicy], settings: Settings | None
) -> None:
    rows = policy_rows(summary, part, policies, settings)
    mark_frontier(rows, summary.cost)
    part.suite.best_fixed = compare_with_best_fixed(rows, part.outcomes, summary.samples)
    part.suite.thinking = thinking_views(part.records)
    part.suite.thought_after_settled = share_after_final_answer(part.records)
    part.suite.bare_answers = answers_are_bare(part.records)
    part.suite.failures = count_failures(part.records)
    summary.policies += rows
