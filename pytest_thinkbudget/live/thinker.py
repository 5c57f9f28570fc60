"""Runs a policy in an application: the same object that was replayed and measured."""

import itertools
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Self

from pytest_thinkbudget.budgets import Budget
from pytest_thinkbudget.conversations import Message, checked_conversation
from pytest_thinkbudget.energy.figures import Basis, add_costs
from pytest_thinkbudget.energy.meters.choice import parse_meter_spec
from pytest_thinkbudget.engine.jobs import Finish, Job, Reply, Script
from pytest_thinkbudget.engine.location import model_kind
from pytest_thinkbudget.engine.probes import FORMS
from pytest_thinkbudget.engine.settings import checked_settings
from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.grading.grader import Grader
from pytest_thinkbudget.grading.verdict import Verdict
from pytest_thinkbudget.live.decisions import Decision, deployable_policy, waves
from pytest_thinkbudget.records.assembly import build_record
from pytest_thinkbudget.records.journal import prompt_hash
from pytest_thinkbudget.records.record import Record
from pytest_thinkbudget.service.client import Engine
from pytest_thinkbudget.service.source import ReplySource
from pytest_thinkbudget.tasks.simulated import simulated_answers
from pytest_thinkbudget.tasks.task import Check, Kind, Task


@dataclass(frozen=True, kw_only=True)
class Result:
    """The committed answer, and the cost of every attempt that it took."""

    answer: str
    thought: str
    budget: Budget
    finish: Finish
    passed_check: bool | None  # None without a check
    extracted: str | None  # the number, letter or text read from the answer
    attempts: int
    tokens: int
    think_tokens: int | None
    prompt_tokens: int | None
    seconds: float | None  # their share of the engine's time
    latency: float | None
    joules: float | None
    joules_basis: Basis | None
    simulated: bool


class Thinker:
    """Loads the model once. Threads may share it, and their questions are batched together."""

    def __init__(
        self,
        model: str | os.PathLike[str],
        policy: str,
        *,
        no_sandbox: bool = False,
        **settings: object,
    ) -> None:
        """`settings` are the plugin's options by their own names, such as `answer_limit`."""
        self._policy = deployable_policy(policy)
        checked = checked_settings({"model": os.fspath(model), **settings})
        parse_meter_spec(checked.meter)
        if model_kind(checked.model) == "recording":
            raise ThinkBudgetError("Recorded replies cannot answer new prompts. Give a model.")
        self._is_stub = model_kind(checked.model) == "stub"
        self._numbers = itertools.count()
        self._grader = Grader(trusted=self._is_stub, unconfined=no_sandbox)
        self._engine = Engine(checked)
        try:
            self._engine.check(set(self._policy.needs))
            if self._policy.relies_on == "probes" and self._engine.info.backend == "chat":
                raise ThinkBudgetError("A server that offers only chat cannot be probed.")
        except ThinkBudgetError:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def ask(
        self,
        prompt: str | Sequence[Mapping[str, str] | Message],
        check: Check | str | None = None,
        *,
        system: str | None = None,
        kind: Kind | None = None,
        choices: Sequence[str] = (),
    ) -> Result:
        """`check` is a function of the answer's text, or asserts for its code.

        `kind` says how answers are read, for the policies that compare or probe them.
        """
        if kind is None and not choices and self._policy.relies_on == "probes":
            raise ThinkBudgetError(
                f"A probe asks for a short answer. Give its `kind`: one of {', '.join(FORMS)}."
            )
        if kind is None and not (check or choices):
            kind = "text"
        task = Task(
            id="prompt",
            system=system,
            messages=checked_conversation(prompt),
            visible=check,
            kind=kind or ("choice" if choices else None),
            choices=choices,
        )
        return self.ask_all([task])[0]

    def ask_all(self, tasks: Iterable[Task]) -> list[Result]:
        """Answer many tasks in one batch. Their hidden tests and gold answers play no part."""
        asked = {Decision(self._policy, task.id): self._question(task) for task in tasks}
        for wave in waves(list(asked), self._engine):
            jobs = {each: job for each in wave if (job := each.job(asked[each][1]))}
            with closing(ReplySource(self._engine)) as source:
                source.prefetch(jobs.values())
                replies = {each: source.get(job, *job.budgets) for each, job in jobs.items()}
            for each, reply in replies.items():
                if asked[each][0].visible:
                    self._grader.prefetch(asked[each][0], reply.answer)
            for each, reply in replies.items():
                each.take(self._record(asked[each][0], jobs[each], reply), reply)
        return list(map(_result, asked))

    def close(self) -> None:
        self._engine.close()
        self._grader.close()

    def _question(self, task: Task) -> tuple[Task, Job]:
        """The task as an application would know it, and what to ask for it."""
        if not task.has_visible_test and self._policy.relies_on == "visible":
            raise ThinkBudgetError(
                f"{self._policy.spec} goes by a check, and none was given. Pass `check`, or "
                "use a policy such as fixed, fallback or agree."
            )
        script = Script(*simulated_answers(task)) if self._is_stub else None
        job = Job(
            task=str(next(self._numbers)),
            prompt=task.conversation,
            budgets=(),
            script=script,
            probe=task.kind if task.kind in FORMS and not task.visible else None,
        )
        task = replace(task, answer=None, hidden=(), reference=None)
        if task.kind == "code":  # The grader remembers these, and needs none of their words.
            task = replace(task, prompt="code", system=None, messages=())
        if task.visible:
            self._grader.check_ready(task)
        return task, job

    def _record(self, task: Task, job: Job, reply: Reply) -> Record:
        verdict = Verdict(visible_pass=None, hidden_pass=True)
        if task.visible or task.kind != "code":
            verdict = self._grader.grade(task, reply.answer)
        key = (job.suite, job.task, job.budgets[0], job.sample)
        return build_record(key, [reply], reply, verdict, prompt_hash(job.prompt))


def _result(decision: Decision) -> Result:
    (record, reply), bill = decision.committed, decision.bill
    cost = add_costs([each.cost for _, each in decision.made.values()])
    return Result(
        answer=reply.answer,
        thought=reply.thought,
        budget=record.budget,
        finish=reply.finish,
        passed_check=record.visible_pass,
        extracted=record.extracted,
        attempts=len(decision.made),
        tokens=bill.tokens,
        think_tokens=bill.think_tokens,
        prompt_tokens=bill.prompt_tokens,
        seconds=bill.seconds,
        latency=bill.latency,
        joules=bill.joules,
        joules_basis=cost.basis if bill.joules else None,
        simulated=reply.simulated,
    )
