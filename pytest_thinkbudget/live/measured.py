"""What a run measured on one suite, and whether a question can be answered as it was there."""

import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import cast

import msgspec

from pytest_thinkbudget import codec
from pytest_thinkbudget.analysis.replay import SuiteReplay
from pytest_thinkbudget.analysis.replies import answers_are_bare
from pytest_thinkbudget.analysis.summarizing import summarize, summary_name
from pytest_thinkbudget.engine.jobs import Reply
from pytest_thinkbudget.engine.markers import THOUGHT_AGAIN
from pytest_thinkbudget.errors import PromptError, ThinkBudgetError
from pytest_thinkbudget.kinds import KINDS, unmarked
from pytest_thinkbudget.kinds.question import Question, Script
from pytest_thinkbudget.live.stream import TrackRecord
from pytest_thinkbudget.policies.base import BasePolicy, Requirements
from pytest_thinkbudget.policies.confident import Confident
from pytest_thinkbudget.policies.specs import deployable_policy
from pytest_thinkbudget.records.journal import read_entries
from pytest_thinkbudget.records.reading import INFO_NAME, Run, load_run
from pytest_thinkbudget.records.record import Record
from pytest_thinkbudget.records.run_info import RunInfo
from pytest_thinkbudget.reports.files import rule_file_name


@dataclass(frozen=True)
class Measured:
    """With only a policy, nothing was measured, and so nothing is held to it."""

    required: Requirements
    info: RunInfo | None = None
    suite: str = ""
    obstacle: str | None = None  # why the run has no figures for this policy
    bare_answers: bool = False
    track_record: TrackRecord = field(default_factory=TrackRecord)
    task_ids: dict[str | None, str] = field(default_factory=dict)  # these two by a prompt's hash
    scripts: dict[str, Script] = field(default_factory=dict)

    @property
    def policy(self) -> BasePolicy:
        return self.required.policy

    @property
    def spec(self) -> str:
        """Without the path of a rule's file, which clients have no business with."""
        return re.sub(r"@.*?(?=\+\w+:|$)", "", self.policy.spec)

    def usual_kind(self, prompt: str, *, has_check: bool) -> str:
        """For a question that names none: the one of the suite's kinds that it can be."""
        policy, kinds = self.policy.part(has_check=has_check), self.required.kinds
        if len(kinds) > 1 and policy.reads_answers:
            shown = [kind for kind in kinds if KINDS[kind].is_shown_by(prompt)]
            # A choice may well be about code.
            kinds = [kind for kind in shown if KINDS[kind].probe_form] or shown or unmarked(kinds)
        probed = [name for name, kind in KINDS.items() if kind.probe_form]
        may_read = policy.reads_answers or (policy.name == "custom" and set(kinds) <= set(probed))
        if len(kinds) == 1 and may_read:
            return kinds[0]
        if policy.relies_on == "probes" or (self.info and policy.reads_answers):
            raise PromptError(
                f"{self.spec} reads the answer. Give its `kind`: one of "
                f"{', '.join(kinds or probed)}."
            )
        return "custom" if has_check else "text"

    def as_in_the_run(self, question: Question) -> Question:
        """With the suite's labels. Raises if the policy would treat it unlike the suite's tasks."""
        has_check = question.has_visible_test
        if fault := self.required.part(has_check=has_check).fault(
            question.kind, has_check=has_check
        ):
            raise PromptError(f"{self.spec} {fault}")
        if self.info and "labels" in question.parts and not question.labels:
            return replace(question, labels=tuple(self.info.suites[self.suite].labels))
        return question

    def in_the_callers_form(self, question: Question, reply: Reply) -> Reply:
        """A probe's answer is a sentence, which a caller that asked for a bare value rejects."""
        if not (self.bare_answers and reply.at_probe and (form := question.probe)):
            return reply
        value = form.filling(reply.answer.removeprefix(form.start))
        return msgspec.structs.replace(reply, answer=value.strip()) if value else reply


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
    if obstacle and isinstance(policy, Confident) and policy.fitted is None:
        raise ThinkBudgetError(f"{policy.spec} cannot be fitted to this run: {obstacle}.")
    policy = policy.fitted_to(records, info.samples)
    checks = {record.visible_pass is not None for record in records}
    entries = read_entries(path) if info.model.backend == "stub" else ()
    return Measured(
        Requirements(
            policy, [*info.suites[suite].kinds], checks.pop() if len(checks) == 1 else None
        ),
        info=info,
        suite=suite,
        obstacle=obstacle,
        bare_answers=answers_are_bare(records),
        track_record=TrackRecord(
            has_retracted=any(THOUGHT_AGAIN.intersection(each.flags) for each in run.records),
            has_been_cut=any(map(_was_cut, run.records)),
        ),
        task_ids={record.prompt_hash: record.task for record in records},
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
        text = file.read_text("utf-8-sig") if file.exists() else codec.encode(summarize(run))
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


def _was_cut(record: Record) -> bool:
    budget = record.budget
    return record.finish != "stop" and budget.cuts and record.think_tokens == budget.tokens
