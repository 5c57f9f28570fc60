"""Decodes ahead on the prompts that tests are expected to ask, and hands the replies out."""

from collections.abc import Callable, Collection, Iterable

from msgspec.structs import replace

from pytest_thinkbudget.budgets import UNLIMITED, Budget
from pytest_thinkbudget.engine.jobs import Delivery, Job, Reply
from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.records.journal import Entry, Journal, ThoughtKey
from pytest_thinkbudget.records.record import RecordKey
from pytest_thinkbudget.service.client import Engine
from pytest_thinkbudget.session.plan import PlannedTask

_TOKEN_BYTES = 4
Wrapping = tuple[str, str]  # the words that a test puts before and after each task's prompt


class Broker:
    """All of its state is guarded by `engine.changed`."""

    def __init__(
        self,
        engine: Engine,
        journal: Journal,
        tasks: Iterable[PlannedTask],
        recorded: Collection[RecordKey],
        on_reply: Callable[[Job, Reply], None],
    ) -> None:
        self._engine = engine
        self._journal = journal
        self._on_reply = on_reply
        self._tasks = {(task.suite, task.task): task for task in tasks}
        self._wanted: dict[tuple[str, str, int], list[Budget]] = {}
        for (suite, task_id), task in self._tasks.items():
            for budget, sample in task.attempts:
                if (suite, task_id, budget, sample) not in recorded:
                    self._wanted.setdefault((suite, task_id, sample), []).append(budget)
        self._wrappings: dict[str, Wrapping | None] = {}  # None where there is no pattern
        self._pending: dict[ThoughtKey, tuple[int, set[Budget]]] = {}
        self._errors: dict[tuple[ThoughtKey, Budget], str] = {}
        self._has_begun = False

    def ask(self, job: Job, *, is_first: bool) -> Reply:
        key, [budget] = ThoughtKey.of(job), job.budgets
        with self._engine.changed:
            budgets = [budget]
            if is_first:
                self._look_ahead(job)
                # A later prompt may depend on an earlier reply, so other budgets may not ask it.
                budgets += self._wanted.get((job.suite, job.task, job.sample), ())
            while not self._is_answered(key, budget):
                self._submit([replace(job, budgets=tuple(dict.fromkeys(budgets)))], urgent=True)
                self._engine.wait_until(
                    lambda: self._is_answered(key, budget) or key not in self._pending
                )
            if (key, budget) in self._errors:
                raise ThinkBudgetError(self._errors[key, budget])
            return self._journal.reply(key, budget)

    def asked_otherwise(self, job: Job) -> bool:
        """Whether the stored replies to this task are all to other prompts."""
        with self._engine.changed:
            is_stored = self._journal.budgets(ThoughtKey.of(job))
            return not is_stored and self._journal.has_task(job.suite, job.task)

    def forget(self, key: RecordKey) -> None:
        """This test will ask nothing (more)."""
        suite, task, budget, sample = key
        with self._engine.changed:
            wanted = self._wanted.get((suite, task, sample), [])
            if budget in wanted:
                wanted.remove(budget)
                if not wanted and (job := self._expected(suite, task, sample)):
                    self._cancel([ThoughtKey.of(job)])

    def _look_ahead(self, asked: Job) -> None:
        """Begin at the first question, and think again if a suite's prompts are not as expected."""
        suite = asked.suite
        expected = self._expected(suite, asked.task, asked.sample)
        is_surprise = expected is not None and expected.prompt != asked.prompt
        if is_surprise:
            before, found, after = asked.prompt.partition(self._tasks[suite, asked.task].prompt)
            is_pattern = found and suite not in self._wrappings
            self._wrappings[suite] = (before, after) if is_pattern else None
            self._cancel([key for key in self._pending if key.suite == suite])
        if is_surprise or not self._has_begun:
            places = [place for place in self._wanted if place[0] == suite or not self._has_begun]
            jobs = [job for place in places if (job := self._expected(*place))]
            self._submit(jobs, urgent=self._has_begun)
            self._has_begun = True

    def _expected(self, suite: str, task: str, sample: int) -> Job | None:
        wrapping = self._wrappings.get(suite, ("", ""))
        if wrapping is None:
            return None
        prompt = self._tasks[suite, task].prompt.join(wrapping)
        budgets = tuple(self._wanted.get((suite, task, sample), ()))
        return Job(suite=suite, task=task, prompt=prompt, sample=sample, budgets=budgets)

    def _submit(self, jobs: list[Job], *, urgent: bool) -> None:
        keyed = {ThoughtKey.of(job): job for job in jobs}
        rests = {
            key: self._rest_of(key, job) for key, job in keyed.items() if key not in self._pending
        }
        needed = {key: job for key, job in rests.items() if job.budgets}
        if needed:
            job_ids = self._engine.submit(needed.values(), self._receive, urgent=urgent)
            for (key, job), job_id in zip(needed.items(), job_ids, strict=True):
                self._pending[key] = (job_id, set(job.budgets))

    def _rest_of(self, key: ThoughtKey, job: Job) -> Job:
        """What is not stored yet, to be made from the longest thought that is."""
        budgets = [budget for budget in job.budgets if not self._is_answered(key, budget)]
        stored = [self._journal.reply(key, b) for b in self._journal.budgets(key) if budgets]
        thoughts = [reply for reply in stored if reply.trace]
        earlier = max(thoughts, key=lambda reply: len(reply.trace), default=None)
        if earlier and earlier.thought_ended:
            for budget in budgets[:]:
                if self._thought_room(budget) >= len(earlier.trace) // _TOKEN_BYTES:
                    self._journal.add(
                        Entry(key=key, budget=budget, prompt=job.prompt, reply=earlier)
                    )
                    budgets.remove(budget)
        script = self._tasks[job.suite, job.task].script
        return replace(job, budgets=tuple(budgets), earlier=earlier, script=script)

    def _thought_room(self, budget: Budget) -> int:
        return self._engine.settings.thought_limit if budget == UNLIMITED else budget

    def _receive(self, job: Job, delivery: Delivery) -> None:
        key, budget = ThoughtKey.of(job), delivery.budget
        if delivery.reply is None:
            self._errors[key, budget] = delivery.error or "No reply came."
        else:
            self._journal.add(
                Entry(key=key, budget=budget, prompt=job.prompt, reply=delivery.reply)
            )
            self._on_reply(job, delivery.reply)
        owed = self._pending[key][1]
        owed.discard(budget)
        if not owed:
            del self._pending[key]

    def _cancel(self, keys: list[ThoughtKey]) -> None:
        if job_ids := [self._pending.pop(key)[0] for key in keys if key in self._pending]:
            self._engine.cancel(job_ids)
            self._engine.changed.notify_all()  # Whoever waited for one asks again.

    def _is_answered(self, key: ThoughtKey, budget: Budget) -> bool:
        return budget in self._journal.budgets(key) or (key, budget) in self._errors
