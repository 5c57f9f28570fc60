"""Serves replies from a file of records, so that they can be graded afresh."""

import hashlib
from pathlib import Path

from pytest_thinkbudget.budgets import Budget
from pytest_thinkbudget.energy.ledger import Ledger
from pytest_thinkbudget.engine.jobs import Delivery, Job, JobQueue, TokenCount
from pytest_thinkbudget.engine.markers import answer_in_text
from pytest_thinkbudget.engine.settings import ModelInfo, Settings
from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.records.reading import read_records
from pytest_thinkbudget.records.record import Record, RecordKey, reply_of

JOBS_PER_STEP = 32


class Recording:
    kept_thoughts: int | None = None

    def __init__(self, settings: Settings) -> None:
        path = settings.model
        self.ledger = Ledger("recorded replies use no energy here")
        self.queue = JobQueue()
        self.tokens = TokenCount()
        self.notes: list[str] = []
        self._records = {record.key: record for record in read_records(path, self.notes)}
        if all(record.answer is None for record in self._records.values()):
            raise ThinkBudgetError(
                f"{path} holds no `answer` texts, so there is nothing to grade. To replay its "
                f"labels, run: pytest-thinkbudget report {path}"
            )
        self.info = ModelInfo(
            name=Path(path).name,
            backend="recorded",
            sha256=hashlib.sha256(Path(path).read_bytes()).hexdigest(),
            simulated=any(record.simulated for record in self._records.values()),
        )
        self._found: list[Delivery] = []

    def tasks_by_suite(self) -> dict[str, set[str]]:
        tasks: dict[str, set[str]] = {}
        for record in self._records.values():
            tasks.setdefault(record.suite, set()).add(record.task)
        return tasks

    def check(self, budget: Budget) -> None:
        held = dict.fromkeys(record.budget for record in self._records.values())
        if budget not in held:
            raise ThinkBudgetError(
                f"{self.info.name} has no replies at budget {budget}. It has budgets "
                f"{','.join(map(str, held))}; a run needs 0 and those in --budget."
            )

    def cancel(self, job_id: int) -> None:
        self.queue.discard(job_id)

    def has_work(self) -> bool:
        return bool(self.queue)

    def step(self, width: int) -> None:
        while self.queue and len(self._found) < JOBS_PER_STEP:
            job_id, job = self.queue.pop()
            self._found += [self._look_up(job_id, job, budget) for budget in job.budgets]

    def drain(self) -> bool:
        return True

    def collect(self) -> list[Delivery]:
        found, self._found = self._found, []
        return found

    def forget_prefixes(self) -> None:
        """A recording has no cache to empty."""

    def close(self) -> None:
        self._records.clear()

    def _look_up(self, job_id: int, job: Job, budget: Budget) -> Delivery:
        record = self._records.get(RecordKey(job.suite, job.task, budget, job.sample))
        if record is None:
            fault = "no reply"
        elif record.calls != 1:
            fault = "only the sum of several replies"
        elif record.answer is None and record.finish != "cut_off":
            fault = "no `answer` text"
        else:
            return Delivery(job_id, (budget,), reply_of(record, _answer(record)))
        error = (
            f"{self.info.name} has {fault} for task {job.task} of {job.suite} at budget {budget}, "
            f"sample {job.sample}. Select what it holds, with -k, --think-limit and "
            "--think-samples."
        )
        return Delivery(job_id, (budget,), error=error)


def _answer(record: Record) -> str:
    """Other tools may leave the thought in `answer`. Only our own records have a prompt's hash."""
    if record.finish == "cut_off" and record.think_tokens == record.tokens:
        return ""
    if record.prompt_hash:
        return record.answer or ""
    is_open = False if record.think_tokens == 0 else None
    return answer_in_text(record.answer or "", is_open=is_open).text
