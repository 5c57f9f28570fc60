"""Measures policies live, each alone on the engine, over one suite at a time.

An attempt is a run of the user's own test, at the budget that the policy asks for and on new
replies. So its prompts, asserts and fixtures are those of the sweep, and so is its record.
"""

import contextlib
from collections import defaultdict
from collections.abc import Generator, Sequence
from functools import partial
from statistics import fmean
from typing import NamedTuple

from msgspec.structs import replace

from pytest_thinkbudget.analysis.replay import SuiteReplay
from pytest_thinkbudget.energy.figures import total_if_known
from pytest_thinkbudget.engine.jobs import Job, Reply
from pytest_thinkbudget.errors import NotReachedError, ThinkBudgetError
from pytest_thinkbudget.grading.verdict import Verdict
from pytest_thinkbudget.inference.host import Host, Spent
from pytest_thinkbudget.inference.source import ReplySource
from pytest_thinkbudget.live.driver import Decision, Order, drive
from pytest_thinkbudget.policies.attempts import NotApplicableError, attempt_of, needed_attempts
from pytest_thinkbudget.policies.specs import deployable_policy
from pytest_thinkbudget.records.journal import ThoughtKey
from pytest_thinkbudget.records.record import Record, RecordKey, build_record, probed_thoughts
from pytest_thinkbudget.records.run_info import LivePass
from pytest_thinkbudget.session.open_run import OpenRun


class Call(NamedTuple):
    """What a test asked, and the answer that it got."""

    job: Job
    answer: str


# Gives the tests to run, and is sent each one's record, or why it has none.
Waves = Generator[list[RecordKey], list[Record | str], None]


def mirrored(specs: Sequence[str], passes: int) -> list[str]:
    """A, B, B, A and so on, so that a steady drift in heat or load falls on each alike."""
    return [spec for number in range(passes) for spec in specs[:: -1 if number % 2 else 1]]


class LiveRun:
    def __init__(self, run: OpenRun, sweep_calls: dict[RecordKey, list[Call]]) -> None:
        self._run = run
        self._sweep_calls = sweep_calls
        self._tasks = {(task.suite, task.task): task for task in run.plan.tasks}
        self._probed = probed_thoughts(run.folder.records.values())
        self._wave: dict[RecordKey, Order] = {}
        self._records: dict[Order, Record] = {}  # those of the pass under way
        self._replies: dict[RecordKey, list[Reply]] = defaultdict(list)
        self._unasked: set[ThoughtKey] = set()
        self.waves = self._passes()

    def _passes(self) -> Waves:
        run = self._run
        options, records = run.options, run.folder.records.values()
        for suite in run.plan.suites:
            own = [record for record in records if record.suite == suite]
            replay = SuiteReplay(own, options.samples)
            for spec in mirrored(options.live, options.live_passes):
                policy = deployable_policy(spec)
                if replay.obstacle(policy):
                    continue  # The summary says why.
                needed = needed_attempts(policy, options.samples)
                policy = policy.fitted_to(own, options.samples)
                tasks = [
                    each.task
                    for each in run.plan.tasks
                    if each.suite == suite
                    and all((suite, each.task, *slot) in run.recorder.expected for slot in needed)
                ]
                rotations = [
                    {
                        Decision(replay.decider(policy, task), options.samples, turn): task
                        for task in tasks
                    }
                    for turn in range(options.samples)
                ]
                with contextlib.suppress(NotApplicableError):
                    yield from self._pass(spec, suite, rotations) if tasks else ()

    def ask(self, key: RecordKey, asked: Job) -> Reply:
        if self._wave[key].is_given_up(self._replies[key]):
            raise ThinkBudgetError("The policy has given this attempt up.")
        job = self._job(key, asked, self._replies[key])
        self._unasked.discard(ThoughtKey.of(job))
        self._replies[key].append(self._run.source.get(job, key.budget))
        return self._replies[key][-1]

    def _job(self, key: RecordKey, asked: Job, so_far: list[Reply]) -> Job:
        task = self._tasks[key.of_task]
        probe = (
            task.probe if (key.suite, key.task, key.sample) in self._probed else None
        )  # as in the replay
        return self._wave[key].job(replace(asked, script=task.script, probe=probe), so_far)

    def _pass(self, spec: str, suite: str, rotations: list[dict[Decision, str]]) -> Waves:
        """Each rotation has a decision for each task."""
        self._records.clear()
        run, engine = self._run, self._run.engine
        idle = engine.call(Host.check_idle, run.options.live_passes > 1)
        before = engine.call(Host.spent)
        for tasks in rotations:
            engine.call(Host.forget_prefixes)  # What was read before must not come free.
            yield from drive([*tasks], engine, partial(self._attempt, suite, tasks))
        after = engine.call(Host.spent)
        decisions = [decision for rotation in rotations for decision in rotation]
        count, records = (
            len(decisions),
            [self._records[decision.committed] for decision in decisions],
        )
        made = list(self._records.values())
        thinking = total_if_known([decision.bill.think_tokens for decision in decisions])
        joules = _reply_joules(after) - _reply_joules(before)
        is_metered = joules > 0 and all(record.joules for record in made)
        # The policy had the meter to itself, so nothing in its total is shared with another.
        basis = "measured" if after.energy.basis == "shared" else after.energy.basis
        fooled = fmean(record.is_false_pass for record in records)
        finished = LivePass(
            policy=spec,
            suite=suite,
            tasks=len(rotations[0]),
            accuracy=fmean(record.hidden_pass for record in records),
            false_visible_commit=fooled if any(r.visible_pass is not None for r in made) else None,
            tokens=(_charged_tokens(after) - _charged_tokens(before)) / count,
            think_tokens=None if thinking is None else thinking / count,
            seconds=(after.reply_seconds - before.reply_seconds) / count,
            joules=joules / count if is_metered else None,
            joules_basis=basis if is_metered else None,
            idle=idle,
            busy=idle.busy or fmean(record.busy for record in made) > 0.5,
        )
        run.info.live.append(finished)
        run.folder.write_info(run.info)

    def _attempt(self, suite: str, tasks: dict[Decision, str], orders: list[Order]) -> Waves:
        run = self._run
        run.source = ReplySource(run.engine)
        if run.is_time_up:
            run.source.close()
        self._wave = {RecordKey(suite, tasks[each.decision], *each.slot): each for each in orders}
        self._replies.clear()
        self._decode_ahead()
        outcomes = yield list(self._wave)
        for (key, order), outcome in zip(self._wave.items(), outcomes, strict=True):
            replies = self._replies[key]
            if order.is_given_up(replies):
                outcome = build_record(key, replies, replies[-1], Verdict(hidden_pass=False))
            if isinstance(outcome, str):
                raise NotReachedError() if run.is_time_up else ThinkBudgetError(outcome)
            self._records[order] = outcome
            order.attempt, order.reply = attempt_of(outcome), replies[-1]
        if self._unasked:
            raise ThinkBudgetError(
                f"The test of suite {suite!r} asked another prompt for task "
                f"{min(self._unasked).task!r} than in the sweep. Make it the same each time."
            )

    def _decode_ahead(self) -> None:
        """A test asks what it asked in the sweep, for as long as it gets the same answers.

        All of it is decoded before any test runs, so that grading does not slow the engine.
        """
        source = self._run.source
        ahead: dict[RecordKey, list[Reply]] = {key: [] for key in self._wave}
        while ahead:
            jobs = {
                key: self._job(key, call.job, replies)
                for key, replies in ahead.items()
                for call in self._sweep_calls.get(key, [])[len(replies) :][:1]
                if not self._wave[key].is_given_up(replies)
            }
            source.prefetch(jobs.values())
            self._unasked.update(map(ThoughtKey.of, jobs.values()))
            ahead = {key: [*ahead[key], source.get(job, key.budget)] for key, job in jobs.items()}
            ahead = {
                key: replies
                for key, replies in ahead.items()
                if replies[-1].answer == self._sweep_calls[key][len(replies) - 1].answer
            }


def _charged_tokens(spent: Spent) -> int:
    return spent.tokens.generated + spent.tokens.inserted


def _reply_joules(spent: Spent) -> float:
    return spent.energy.joules_by_use.get("replies", 0.0)
