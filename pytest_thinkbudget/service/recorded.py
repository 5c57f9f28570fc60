"""Serves replies from a file of records, so that they can be graded afresh."""

import hashlib
from collections import deque
from pathlib import Path

from pytest_thinkbudget.budgets import Budget
from pytest_thinkbudget.energy.figures import Cost
from pytest_thinkbudget.engine.jobs import Delivery, Job, Reply
from pytest_thinkbudget.engine.settings import ModelInfo
from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.grading.thought import after_thought
from pytest_thinkbudget.records.reading import read_records
from pytest_thinkbudget.records.record import Record

JOBS_PER_STEP = 32


class Recording:
    generated_tokens = 0

    def __init__(self, path: str) -> None:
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
        self._jobs: deque[tuple[int, Job]] = deque()

    def check(self, budget: Budget) -> None:
        held = dict.fromkeys(record.budget for record in self._records.values())
        if budget not in held:
            raise ThinkBudgetError(
                f"{self.info.name} has no replies at budget {budget}. It has budgets "
                f"{','.join(map(str, held))}; a run needs 0 and those in --budget."
            )

    def add(self, job_id: int, job: Job, *, urgent: bool = False) -> None:
        self._jobs.append((job_id, job))

    def cancel(self, job_id: int) -> None:
        """Looking a reply up costs nothing."""

    def has_work(self) -> bool:
        return bool(self._jobs)

    def step(self) -> list[Delivery]:
        jobs = [self._jobs.popleft() for _ in range(min(JOBS_PER_STEP, len(self._jobs)))]
        return [
            self._look_up(*numbered, budget) for numbered in jobs for budget in numbered[1].budgets
        ]

    def collect(self) -> list[Delivery]:
        return []

    def close(self) -> None:
        self._jobs.clear()

    def _look_up(self, job_id: int, job: Job, budget: Budget) -> Delivery:
        record = self._records.get((job.suite, job.task, budget, job.sample))
        if record is None:
            fault = "no reply"
        elif record.calls != 1:
            fault = "only the sum of several replies"
        elif record.answer is None and record.finish != "cut_off":
            fault = "no `answer` text"
        else:
            return Delivery(job_id, budget, _reply_of(record))
        error = (
            f"{self.info.name} has {fault} for task {job.task} of {job.suite} at budget {budget}, "
            f"sample {job.sample}. Select what it holds, with -k, --think-limit and "
            "--think-samples."
        )
        return Delivery(job_id, budget, error=error)


def _reply_of(record: Record) -> Reply:
    in_thought = record.finish == "cut_off" and record.think_tokens == record.tokens
    return Reply(
        answer="" if in_thought else after_thought(record.answer or ""),
        finish=record.finish,
        tokens=record.tokens,
        think_tokens=record.think_tokens,
        spilled_tokens=record.spilled_tokens,
        prompt_tokens=record.prompt_tokens,
        mean_logprob=record.mean_logprob,
        min_logprob=record.min_logprob,
        entropy=record.entropy,
        flags=record.flags,
        simulated=record.simulated,
        cost=Cost(
            seconds=record.seconds,
            joules=record.joules,
            prefill_joules=record.prefill_joules,
            thought_joules=record.thought_joules,
            answer_joules=record.answer_joules,
            basis=record.joules_basis,
            batch=record.batch,
            busy=record.busy,
        ),
    )
