"""One test's use of the model, the grader and the meter, and the record that comes of it."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import pytest

from pytest_thinkbudget.budgets import Budget
from pytest_thinkbudget.energy.figures import Basis, Cost, add_costs
from pytest_thinkbudget.engine.jobs import Job, Reply, checked_prompt
from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.grading.grader import Grader
from pytest_thinkbudget.grading.thought import after_thought
from pytest_thinkbudget.grading.verdict import Verdict
from pytest_thinkbudget.records.building import build_record
from pytest_thinkbudget.records.record import Record, RecordKey
from pytest_thinkbudget.session.plan import Briefing, Link, Request
from pytest_thinkbudget.session.timeouts import TimeoutClock
from pytest_thinkbudget.tasks.task import Task

Grade = Callable[[Task, Reply | str], Verdict]


@dataclass(frozen=True)
class Bench:
    """What all the tests of one process share."""

    link: Link
    briefing: Briefing
    grader: Grader
    clock: TimeoutClock


@dataclass(frozen=True)
class BudgetedModel:
    budget: Budget
    sample: int
    ask: Callable[[str], Reply]


@dataclass
class Measurement:
    """What a block has cost. Read it after the block has ended."""

    _costs: list[Cost] = field(default_factory=list)

    @property
    def joules(self) -> float | None:
        return add_costs(self._costs).joules

    @property
    def seconds(self) -> float | None:
        return add_costs(self._costs).seconds

    @property
    def basis(self) -> Basis | None:
        return add_costs(self._costs).basis


class EnergyMeter(Measurement):
    """Its own figures are those of the test's replies so far."""

    def __init__(self, bench: Bench) -> None:
        super().__init__()
        self._bench = bench
        self._blocks: list[Measurement] = []
        self._hold_id: int | None = None

    @contextmanager
    def measure(self) -> Iterator[Measurement]:
        """The engine pauses meanwhile, so that other tests' decoding is not in the figure."""
        block = Measurement()
        with self.suspended():
            self._blocks.append(block)
        try:
            yield block
        finally:
            with self.suspended():
                self._blocks.pop()

    @contextmanager
    def suspended(self) -> Iterator[None]:
        """Lets the engine run, and charges the open blocks nothing for the wait."""
        link = self._bench.link
        with self._bench.clock.paused():
            if self._hold_id is not None:
                hold_id, self._hold_id = self._hold_id, None
                cost = link.release(hold_id) or Cost()
                for block in self._blocks:
                    block._costs.append(cost)
            try:
                yield
            finally:
                if self._blocks:
                    self._hold_id = link.hold(True)

    def charge(self, cost: Cost) -> None:
        for measurement in (self, *self._blocks):
            measurement._costs.append(cost)


class Trial:
    def __init__(self, bench: Bench, key: RecordKey) -> None:
        self.key = key
        self.meter = EnergyMeter(bench)
        self.replies: list[Reply] = []
        self._bench = bench
        self._asked: Counter[str] = Counter()
        self._graded: tuple[Reply | str, Verdict] | None = None

    @property
    def model(self) -> BudgetedModel:
        return BudgetedModel(self.key[2], self.key[3], self.ask)

    def ask(self, prompt: str) -> Reply:
        suite, task, budget, sample = self.key
        prompt = checked_prompt(prompt)
        repeat = self._asked[prompt] if sample else 0  # Greedy replies repeat.
        is_first = not self._asked
        self._asked[prompt] += 1
        job = Job(
            suite=suite, task=task, prompt=prompt, sample=sample, repeat=repeat, budgets=(budget,)
        )
        request = Request(job, is_first, is_recorded=self.key in self._bench.briefing.recorded)
        with self.meter.suspended():
            reply = self._bench.link.ask(request)
        self.replies.append(reply)
        self.meter.charge(reply.cost)
        return reply

    def grade(self, task: Task, reply: Reply | str) -> Verdict:
        """The last verdict is the one recorded."""
        if not isinstance(task, Task) or not isinstance(reply, Reply | str):
            raise ThinkBudgetError("Call grade(task, reply), with a reply or its text.")
        if task.answer is None and not (task.visible or task.hidden):
            raise ThinkBudgetError(
                f"Task {task.id} has nothing to grade by. Give it an answer or tests, or judge "
                "the reply with the test's own asserts."
            )
        answer = reply.answer if isinstance(reply, Reply) else after_thought(reply)
        bench = self._bench
        with bench.clock.paused():
            hold_id = bench.link.hold(False) if bench.briefing.covers_cpu else None
        try:
            verdict = self._judge(task, answer)
        finally:
            if hold_id is not None:
                with bench.clock.paused():
                    bench.link.release(hold_id)
        self._graded = (reply, verdict)
        return verdict

    def record(self, failed_assert: str | None) -> Record:
        """A test's own asserts count as hidden tests."""
        if not self.replies:
            raise ThinkBudgetError(
                "This test never called budgeted_model.ask(), so there is nothing to record."
            )
        graded, verdict = self._graded or ("", Verdict(visible_pass=None, hidden_pass=True))
        judged = graded if isinstance(graded, Reply) else self.replies[-1]
        # An assert such as `"sorry" not in answer` would pass a reply that never answered.
        failure = failed_assert or (None if graded or judged.answer else "no answer")
        if failure and verdict.hidden_pass:
            verdict = replace(verdict, hidden_pass=False, failure=failure)
        return build_record(self.key, self.replies, judged, verdict)

    def _judge(self, task: Task, answer: str) -> Verdict:
        # A user's own check has no limit but the test's timeout.
        if callable(task.visible) or callable(task.hidden):
            return self._bench.grader.grade(task, answer)
        with self._bench.clock.paused():
            return self._bench.grader.grade(task, answer)


TRIAL = pytest.StashKey[Trial]()
