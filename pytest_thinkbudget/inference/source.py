"""The one way to get a reply, for tests, live policies and the Thinker alike."""

from collections.abc import Callable, Iterable
from itertools import filterfalse

from msgspec.structs import replace

from pytest_thinkbudget.budgets import Budget
from pytest_thinkbudget.conversations import transcript
from pytest_thinkbudget.engine.jobs import Delivery, Job, Reply
from pytest_thinkbudget.errors import NotReachedError, PromptError, ThinkBudgetError
from pytest_thinkbudget.inference.client import Engine
from pytest_thinkbudget.records.journal import Entry, ReplyStore, ThoughtKey


class ReplySource:
    """`get` is all that a caller needs; `prefetch` lets the engine work in batches.

    No reply is made twice: each is in the store, or owed by one job. All state is guarded by
    `engine.changed`.
    """

    def __init__(
        self,
        engine: Engine,
        store: ReplyStore | None = None,
        on_delivery: Callable[[Job, Delivery], None] | None = None,
    ) -> None:
        self.store = store or ReplyStore()
        self.delivered = 0
        self.owed: dict[tuple[ThoughtKey, Budget], int] = {}  # the id of the job that owes it
        self.jobs: dict[int, Job] = {}  # those that owe something
        self._keys: dict[int, ThoughtKey] = {}  # theirs
        self._engine = engine
        self._on_delivery = on_delivery
        self._errors: dict[tuple[ThoughtKey, Budget], Delivery] = {}
        self._is_closed = False
        self._closed_suites: set[str] = set()

    def get(self, job: Job, budget: Budget) -> Reply:
        """The job's other budgets are made too, from the same thought."""
        key = ThoughtKey.of(job)
        with self._engine.changed:
            while budget not in self.store.budgets(key):
                if failed := self._errors.get((key, budget)):
                    error = PromptError if failed.blames_prompt else ThinkBudgetError
                    raise error(failed.error or "No reply came.")
                if self._refuses(job):
                    raise NotReachedError("The run has ended.")
                self.prefetch([job])
                self._engine.wait_until(lambda: (key, budget) not in self.owed)
            return self.store.reply(key, budget)

    def prefetch(self, jobs: Iterable[Job]) -> None:
        with self._engine.changed:
            new: list[tuple[ThoughtKey, Job]] = []
            for job in filterfalse(self._refuses, jobs):
                key = ThoughtKey.of(job)
                if budgets := self.lacking(key, job.budgets):
                    new.append((key, replace(job, budgets=budgets)))
            job_ids = self._engine.submit([job for _, job in new], self._receive) if new else []
            for job_id, (key, job) in zip(job_ids, new, strict=True):
                self.jobs[job_id], self._keys[job_id] = job, key
                self.owed |= {(key, budget): job_id for budget in job.budgets}

    def lacking(self, key: ThoughtKey, budgets: Iterable[Budget]) -> tuple[Budget, ...]:
        """Those that have no outcome, and none on its way."""
        unstored = (budget for budget in budgets if budget not in self.store.budgets(key))
        return tuple(
            b for b in unstored if (key, b) not in self.owed and (key, b) not in self._errors
        )

    def cancel(self, is_unwanted: Callable[[Job], bool]) -> None:
        with self._engine.changed:
            job_ids = [job_id for job_id, job in self.jobs.items() if is_unwanted(job)]
            for job_id in job_ids:
                self._strike_off(job_id, self.jobs[job_id].budgets)
                del self.jobs[job_id], self._keys[job_id]
            self._engine.drop(job_ids)
            self._engine.changed.notify_all()  # Whoever waited for one asks again.

    def close(self, suite: str | None = None) -> None:
        """Stop decoding, for one suite or for all. What is stored can still be had."""
        if suite is None:
            self._is_closed = True
        else:
            self._closed_suites.add(suite)
        self.cancel(self._refuses)

    def _refuses(self, job: Job) -> bool:
        return self._is_closed or job.suite in self._closed_suites

    def _strike_off(self, job_id: int, budgets: Iterable[Budget]) -> list[Budget]:
        """Strikes off and returns those of the budgets that the job still owed."""
        key = self._keys[job_id]
        struck = [budget for budget in budgets if self.owed.get((key, budget)) == job_id]
        for budget in struck:
            del self.owed[key, budget]
        return struck

    def _receive(self, delivery: Delivery) -> None:
        job_id, reply = delivery.job_id, delivery.reply
        key, job = self._keys[job_id], self.jobs[job_id]
        for budget in self._strike_off(job_id, delivery.budgets):
            self.delivered += 1
            if reply is None:
                self._errors[key, budget] = delivery
            else:
                self.store.add(Entry(key, budget, transcript(job.prompt), reply, job.script))
        if self._on_delivery:
            self._on_delivery(job, delivery)
        if not any(self.owed.get((key, budget)) == job_id for budget in job.budgets):
            del self.jobs[job_id], self._keys[job_id]
            self._engine.drop([job_id], are_done=True)
