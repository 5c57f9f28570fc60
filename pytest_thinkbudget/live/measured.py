"""What a run measured on one suite, and whether a question can be answered as it was there."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import cast

import msgspec

from pytest_thinkbudget.analysis.replay import SuiteReplay
from pytest_thinkbudget.analysis.summarizing import summarize, summary_name
from pytest_thinkbudget.engine.jobs import Script
from pytest_thinkbudget.engine.markers import THOUGHT_AGAIN
from pytest_thinkbudget.engine.probes import FORMS
from pytest_thinkbudget.errors import PromptError, ThinkBudgetError
from pytest_thinkbudget.live.decisions import deployable_policy
from pytest_thinkbudget.policies import BasePolicy
from pytest_thinkbudget.policies.confident import Confident
from pytest_thinkbudget.policies.fitting import fit, task_policies
from pytest_thinkbudget.records.journal import read_entries
from pytest_thinkbudget.records.reading import INFO_NAME, Run, load_run
from pytest_thinkbudget.records.record import Record
from pytest_thinkbudget.records.run_info import RunInfo
from pytest_thinkbudget.reports.files import rule_file_name
from pytest_thinkbudget.tasks.task import Kind, Task


@dataclass(frozen=True)
class Measured:
    """With only a policy, nothing was measured, and so nothing is held to it."""

    policy: BasePolicy
    info: RunInfo | None = None
    kinds: tuple[Kind, ...] = ()
    checked: bool | None = None  # whether its tasks had a visible test; None if some had
    obstacle: str | None = None  # why the run has no figures for this policy
    # Whether the thought was cut, for the replies that were never seen to take an answer back.
    steady: frozenset[bool] = frozenset([False])
    # These two are by a prompt's hash. A learned rule is flattered by the tasks that it has seen.
    unseen_policies: dict[str | None, BasePolicy] = field(default_factory=dict)
    scripts: dict[str, Script] = field(default_factory=dict)

    def usual_kind(self) -> Kind | None:
        """For a question that names none."""
        if len(self.kinds) == 1 and self.policy.reads_answers:
            return self.kinds[0]
        if self.policy.relies_on == "probes" or (self.info and self.policy.reads_answers):
            raise PromptError(
                f"{self.spec} reads the answer. Give its `kind`: one of "
                f"{', '.join(self.kinds or FORMS)}."
            )
        is_plain = len(self.kinds) == 1 and self.kinds[0] in FORMS
        return self.kinds[0] if is_plain and self.policy.kind == "custom" else None

    @property
    def spec(self) -> str:
        """Without the path of a rule's file, which clients have no business with."""
        return self.policy.spec.partition("@")[0]

    @property
    def needs_check(self) -> bool:
        policy = self.policy
        return policy.relies_on == "visible" or (policy.reads_answers and self.checked is True)

    def check_fits(self, task: Task) -> None:
        policy, spec = self.policy, self.spec
        if self.needs_check and not task.has_visible_test:
            raise PromptError(
                f"{spec} goes by a check, and none was given. Give a check or a schema, or use "
                "a policy that needs none, such as fixed or fallback."
            )
        if not (self.info and policy.reads_answers):
            return
        if self.kinds and task.kind not in self.kinds:
            raise PromptError(
                f"{spec} was measured on answers of the kind {' or '.join(self.kinds)}, and this "
                f"one is {task.kind}. Measure it on such tasks, or use a fixed budget."
            )
        if task.has_visible_test and self.checked is False:
            raise PromptError(
                f"{spec} was measured without a check, and one changes what it does. Leave it out."
            )
        if task.kind == "code" and not task.visible and policy.relies_on != "probes":
            raise PromptError(
                f"{spec} compares code by running it on the inputs of its asserts. Give those as "
                "the check, in Python, or use a policy such as escalate."
            )


def read_measured(folder: str | os.PathLike[str], suite: str | None, spec: str | None) -> Measured:
    path = Path(folder).expanduser()
    if not (path / INFO_NAME).is_file():
        raise ThinkBudgetError(
            f"{path} is not a run's folder: it has no {INFO_NAME}. Give the folder that a run's "
            "summary names."
        )
    run = load_run([path])
    info = cast(RunInfo, run.info)
    suite = _suite(run, suite)
    records = [record for record in run.records if record.suite == suite]
    spec = spec or _recommended(run, path, summary_name(suite))
    budgets, _, rule = spec.partition("@")
    if rule and (copy := path / rule_file_name(spec, summary_name(suite))).is_file():
        spec = f"{budgets}@{copy}"  # The spec's own path may lead nowhere from here.
    policy = deployable_policy(spec)
    obstacle = SuiteReplay(records, info.samples).obstacle(policy)
    policy, unseen_policies = _fitted(policy, records, info.samples, obstacle)
    checks = {record.visible_pass is not None for record in records}
    entries = read_entries(path) if info.model.backend == "stub" else ()
    return Measured(
        policy=policy,
        info=info,
        kinds=tuple(cast(Kind, kind) for kind in info.suites[suite].kinds),
        checked=checks.pop() if len(checks) == 1 else None,
        obstacle=obstacle,
        steady=_steady(run.records),
        unseen_policies=unseen_policies,
        scripts={e.key.prompt_hash: e.script for e in entries if e.script and e.key.suite == suite},
    )


def _suite(run: Run, asked: str | None) -> str:
    names = sorted({record.suite for record in run.records})
    for name in names:
        if asked in (name, summary_name(name)) or (asked is None and len(names) == 1):
            return name
    if not names:
        raise ThinkBudgetError("The run has no records yet. Finish it with --think-resume.")
    problem = "has several suites" if asked is None else f"has no suite {asked!r}"
    raise ThinkBudgetError(
        f"The run {problem}. Name one, with --suite or `suite`: {', '.join(names)}."
    )


class _Advice(msgspec.Struct):
    policy: str | None = None
    reason: str | None = None


class _Suite(msgspec.Struct):
    name: str
    recommendation: _Advice | None = None


class _Summary(msgspec.Struct):
    suites: list[_Suite]


def _recommended(run: Run, folder: Path, suite: str) -> str:
    """As the user last saw it: a new replay may lack some of the run's candidates."""
    file = folder / "summary.json"
    try:
        text = file.read_text("utf-8-sig") if file.exists() else msgspec.json.encode(summarize(run))
        suites = msgspec.json.decode(text, type=_Summary).suites
    except (OSError, ValueError, RecursionError, msgspec.DecodeError) as error:
        raise ThinkBudgetError(
            f"{file} cannot be read: {error}. Write it again: pytest-thinkbudget report RUN "
            "--out=RUN"
        ) from error
    advice = next((each.recommendation for each in suites if each.name == suite), None)
    if advice is None or advice.policy is None:
        why = f" {advice.reason}" if advice and advice.reason else ""
        raise ThinkBudgetError(
            f"The run recommends nothing for {suite}.{why} Name a policy, with --policy or "
            "`policy`."
        )
    return advice.policy


def _fitted(
    policy: BasePolicy, records: list[Record], samples: int, obstacle: str | None
) -> tuple[BasePolicy, dict[str | None, BasePolicy]]:
    if not isinstance(policy, Confident):
        return policy, {}
    if policy.fitted is None:
        if obstacle:
            raise ThinkBudgetError(f"{policy.spec} cannot be fitted to this run: {obstacle}.")
        policy = Confident(policy.needs, fit(policy.needs, records, samples))
    by_task = task_policies(policy, records, samples)
    return policy, {record.prompt_hash: by_task[record.task] for record in records}


def _steady(records: list[Record]) -> frozenset[bool]:
    if any(THOUGHT_AGAIN.intersection(record.flags) for record in records):
        return frozenset()
    cut = (r.finish != "stop" and r.think_tokens == r.budget != 0 for r in records)
    return frozenset([False, *cut])
