"""Measures policies live: each alone on the engine, over one suite at a time."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from statistics import fmean

from pytest_thinkbudget.analysis.replay import SuiteReplay
from pytest_thinkbudget.energy.figures import total_if_known
from pytest_thinkbudget.grading.grader import Grader
from pytest_thinkbudget.live.deciding import Question, decide, deployable_policy, script_for
from pytest_thinkbudget.policies.fitting import task_policies
from pytest_thinkbudget.records.record import Record
from pytest_thinkbudget.records.run_info import LivePass
from pytest_thinkbudget.service.client import Engine
from pytest_thinkbudget.service.messages import Spent
from pytest_thinkbudget.tasks.task import Task


def mirrored(specs: Sequence[str], passes: int) -> list[str]:
    """A, B, B, A and so on, so that a steady drift in heat or load falls on each alike."""
    return [spec for number in range(passes) for spec in specs[:: -1 if number % 2 else 1]]


def live_passes(
    engine: Engine,
    new_grader: Callable[[], Grader],
    specs: Sequence[str],
    suites: Mapping[str, Sequence[Task]],
    records: Sequence[Record],
    *,
    samples: int,
    passes: int,
) -> Iterator[LivePass]:
    """`records` are the sweep's. A policy that does not apply to them is not run."""
    for suite, tasks in suites.items():
        own = [record for record in records if record.suite == suite]
        replay = SuiteReplay(own, samples)
        for spec in mirrored(specs, passes):
            policy = deployable_policy(spec)
            if replay.obstacle(policy):
                continue
            policies = task_policies(policy, own, samples)
            is_stub = engine.info.backend == "stub"
            scripts = {task.id: script_for(task) for task in tasks if is_stub}
            questions = [
                Question(policies[task.id], task, suite, samples, rotation, scripts.get(task.id))
                for task in tasks
                for rotation in range(samples)
            ]
            # A new grader remembers no verdict, so that a later pass is not the quicker for it.
            with new_grader() as grader:
                yield _run_pass(engine, grader, spec, questions, check_idle=passes > 1)


def _run_pass(
    engine: Engine, grader: Grader, spec: str, questions: list[Question], *, check_idle: bool
) -> LivePass:
    idle = engine.check_idle(force=check_idle)
    before, began = engine.spent(), time.perf_counter()
    decisions = decide(engine, grader, questions)
    seconds, after = time.perf_counter() - began, engine.spent()
    if after.energy.basis == "simulated":
        seconds = after.energy.seconds - before.energy.seconds
    answers = [
        (q.task, done.answer or "") for q, (done, _) in zip(questions, decisions, strict=True)
    ]
    for task, answer in answers:
        grader.prefetch(task, answer)
    verdicts = [grader.grade(task, answer) for task, answer in answers]
    checked = any(verdict.visible_pass is not None for verdict in verdicts)
    thinking = total_if_known([bill.think_tokens for _, bill in decisions])
    replies = [reply for question in questions for _, reply in question.seen.values()]
    joules = _reply_joules(after) - _reply_joules(before)
    is_metered = joules > 0 and all(reply.cost.joules for reply in replies)
    # The policy had the meter to itself, so nothing in its total is shared with another.
    basis = "measured" if after.energy.basis == "shared" else after.energy.basis
    count = len(questions)
    return LivePass(
        policy=spec,
        suite=questions[0].suite,
        tasks=count // questions[0].samples,
        accuracy=fmean(verdict.hidden_pass for verdict in verdicts),
        false_visible_commit=(
            fmean(bool(v.visible_pass) and not v.hidden_pass for v in verdicts) if checked else None
        ),
        tokens=(after.generated_tokens - before.generated_tokens) / count,
        think_tokens=None if thinking is None else thinking / count,
        seconds=seconds / count,
        joules=joules / count if is_metered else None,
        joules_basis=basis if is_metered else None,
        idle=idle,
        busy=idle.busy or fmean(reply.cost.busy for reply in replies) > 0.5,
    )


def _reply_joules(spent: Spent) -> float:
    return spent.energy.joules_by_use.get("replies", 0.0)
