"""Lets policies decide on live replies, generating only what they ask for, batched across tasks.

Work goes in waves. Every undecided policy is run from its start until it asks for a reply that is
not there yet; those replies are decoded together, then checked. So decoding never overlaps
grading, and the batches do not depend on the clock.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from pytest_thinkbudget.budgets import Budget
from pytest_thinkbudget.engine.jobs import Job, Reply, Script
from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.grading.grader import Grader
from pytest_thinkbudget.policies import (
    Attempt,
    Attempts,
    Policy,
    attempt_of,
    is_deployable,
    parse_policy,
    run_policy,
)
from pytest_thinkbudget.records.building import build_record
from pytest_thinkbudget.service.client import Engine
from pytest_thinkbudget.tasks.simulated import simulated_answers
from pytest_thinkbudget.tasks.task import Task


def deployable_policy(spec: str) -> Policy:
    policy = parse_policy(spec)
    if not is_deployable(policy):
        raise ThinkBudgetError(
            f"{policy.spec} cannot run live: it is a yardstick that knows what an application "
            "cannot. Replay it with --think-policy."
        )
    return policy


def script_for(task: Task) -> Script:
    return Script(*simulated_answers(task))


class _NotYetError(BaseException):
    """Not an Exception, so that a policy's own `except Exception` lets it by."""

    def __init__(self, job: Job) -> None:
        self.job = job


@dataclass
class Question:
    """One task for one policy, and the replies that it has had so far."""

    policy: Policy
    task: Task
    suite: str = ""
    samples: int = 1
    rotation: int = 0
    script: Script | None = None
    seen: dict[tuple[Budget, int], tuple[Attempt, Reply]] = field(default_factory=dict)

    @cached_property
    def visible_task(self) -> Task:
        """The task as an application would know it."""
        return replace(self.task, answer=None, hidden=(), reference=None)

    def fetch(
        self, budget: Budget, sample: int, earlier: Attempt | None, total_limit: int | None
    ) -> Attempt:
        if (budget, sample) in self.seen:
            return self.seen[budget, sample][0]
        job = Job(
            suite=self.suite,
            task=self.task.id if self.suite else "",
            prompt=self.task.prompt,
            sample=sample,
            budgets=(budget,),
            total_limit=total_limit,
            earlier=self.reply_of(earlier) if earlier else None,
            script=self.script,
        )
        raise _NotYetError(job)

    def reply_of(self, attempt: Attempt) -> Reply:
        return self.seen[attempt.budget, attempt.sample][1]


def decide(
    engine: Engine, grader: Grader, questions: Sequence[Question]
) -> list[tuple[Attempt, Attempts]]:
    """For each question, the attempt that its policy commits and its bill."""
    decided: dict[int, tuple[Attempt, Attempts]] = {}
    while len(decided) < len(questions):
        wave: list[tuple[Question, Job]] = []
        for number, each in enumerate(questions):
            try:
                if number not in decided:
                    decided[number] = run_policy(
                        each.policy, each.fetch, each.samples, each.rotation
                    )
            except _NotYetError as wanted:
                wave.append((each, wanted.job))
        answered = list(zip(wave, engine.answer([job for _, job in wave]), strict=True))
        for (question, _), reply in answered:
            grader.prefetch(question.visible_task, reply.answer)
        for (question, job), reply in answered:
            verdict = grader.grade(question.visible_task, reply.answer)
            key = (job.suite, job.task, job.budgets[0], job.sample)
            question.seen[key[2:]] = (attempt_of(build_record(key, [reply], reply, verdict)), reply)
    return [decided[number] for number in range(len(questions))]
