"""One test's use of the model, the grader and the meter, and the record that comes of it."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import pytest
from msgspec.structs import asdict
from msgspec.structs import replace as replace_fields

from pytest_thinkbudget.conversations import Conversation, Prompt, checked_conversation
from pytest_thinkbudget.energy.figures import Basis, Cost, add_costs
from pytest_thinkbudget.engine.jobs import Job, Reply
from pytest_thinkbudget.engine.markers import answer_in_text
from pytest_thinkbudget.errors import NotReachedError, ThinkBudgetError
from pytest_thinkbudget.grading.grader import Grader
from pytest_thinkbudget.grading.verdict import Verdict
from pytest_thinkbudget.records.journal import prompt_hash
from pytest_thinkbudget.records.record import GradedProbe, Record, RecordKey, build_record
from pytest_thinkbudget.session.link import Link, Request, RunState
from pytest_thinkbudget.session.outcomes import NOT_REACHED
from pytest_thinkbudget.session.timeouts import TimeoutClock
from pytest_thinkbudget.tasks.task import Task

Grade = Callable[[Task, Reply | str], Verdict]


@dataclass(frozen=True)
class Services:
    """What all the tests of one process share."""

    link: Link
    run_state: RunState
    grader: Grader
    clock: TimeoutClock


class BudgetedModel:
    def __init__(self, run: "CaseRun") -> None:
        self.ask, self.sample = run.ask, run.key.sample
        self._run = run

    @property
    def budget(self) -> int | str:
        self._run.reads_budget = True
        return self._run.key.budget.plain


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

    def __init__(self, services: Services) -> None:
        super().__init__()
        self._services = services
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
        link = self._services.link
        with self._services.clock.paused():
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


class _WatchedReply(Reply, frozen=True, kw_only=True):
    """Notes that the test has looked into it. The test's own verdict on a probe is then unknown."""

    looks: list[str]

    def __getattribute__(self, name: str) -> object:
        if name in Reply.__struct_fields__:
            super().__getattribute__("looks").append(name)
        return super().__getattribute__(name)


class CaseRun:
    def __init__(self, services: Services, key: RecordKey, task: Task, reads_budget: bool) -> None:
        self.services, self.key, self.task, self.reads_budget = services, key, task, reads_budget
        self.meter = EnergyMeter(services)
        self.record: Record | None = None
        self.keeps_probes = False
        self.tries_reference = False  # since its checks could not be tried before the run
        self._watched: _WatchedReply | None = None
        self._replies: list[Reply] = []
        self._asked: Counter[Conversation] = Counter()
        self._graded: tuple[Reply | str, Verdict] | None = None
        self._graded_task: Task | None = None
        self._failed_assert: str | None = None

    @property
    def model(self) -> BudgetedModel:
        return BudgetedModel(self)

    def ask(self, prompt: Prompt) -> Reply:
        """Text that holds the task's prompt is sent after the task's earlier messages."""
        suite, task, budget, sample = self.key
        asked, earlier = checked_conversation(prompt), self.task.conversation[:-1]
        if isinstance(prompt, str) and self.task.prompt in prompt:
            asked = earlier + asked
        elif isinstance(prompt, str) and earlier and not self._asked:
            raise ThinkBudgetError(
                f"Task {task} has a system text or earlier messages, and this prompt would go "
                "without them. Put task.prompt in it, or ask with a list of messages."
            )
        repeat, is_first = self._asked[asked], not self._asked
        if is_first and self.tries_reference:
            self.services.grader.try_reference(self.task)
        self._asked[asked] += 1
        job = Job(
            suite=suite, task=task, prompt=asked, sample=sample, repeat=repeat, budgets=(budget,)
        )
        with self.meter.suspended():
            try:
                reply = self.services.link.ask(Request(job, is_first, self.reads_budget))
            except NotReachedError:
                pytest.skip(NOT_REACHED)
        self._replies.append(reply)
        self.meter.charge(reply.cost)
        if is_first and self.keeps_probes and reply.probes is not None:
            self._watched = _WatchedReply(**asdict(reply), looks=[])
            return self._watched
        return reply

    @contextmanager
    def asserts(self, *_: object, **__: object) -> Iterator[None]:
        """A failed assert about a reply is a measurement, so it does not reach pytest."""
        try:
            yield
        except AssertionError as error:
            if not self._replies:
                raise
            text = str(error)[:500].encode(errors="replace").decode()
            self._failed_assert = self._failed_assert or text or "assert failed"

    def grade(self, task: Task, reply: Reply | str) -> Verdict:
        """The last verdict is the one recorded."""
        if not isinstance(task, Task) or not isinstance(reply, Reply | str):
            raise ThinkBudgetError("Call grade(task, reply), with a reply or its text.")
        if task.answer is None and not task.has_tests:
            raise ThinkBudgetError(
                f"Task {task.id} has nothing to grade by. Give it an answer or tests, or judge "
                "the reply with the test's own asserts."
            )
        reply = self._replies[0] if reply is self._watched else reply
        answer = reply.answer if isinstance(reply, Reply) else answer_in_text(reply).text
        with self._engine_paused():
            verdict = self._judge(task, answer)
        self._graded = (reply, verdict)
        self._graded_task = task
        return verdict

    def finish(self) -> None:
        """A test's own asserts count as hidden tests."""
        if not self._replies:
            raise ThinkBudgetError(
                "This test never called budgeted_model.ask(), so there is nothing to record."
            )
        graded, verdict = self._graded or ("", Verdict(hidden_pass=True))
        judged = graded if isinstance(graded, Reply) else self._replies[-1]
        # An assert such as `"sorry" not in answer` would pass a reply that never answered.
        failure = self._failed_assert or (None if graded or judged.answer else "no answer")
        if failure and verdict.hidden_pass:
            verdict = replace(verdict, hidden_pass=False, failure=failure)
        first_hash = prompt_hash(next(iter(self._asked)))
        probes = self._graded_probes() if graded is self._replies[0] else None
        self.record = build_record(
            self.key, self._replies, judged, verdict, first_hash, probes, self.task.tags
        )

    def _graded_probes(self) -> tuple[GradedProbe, ...] | None:
        """Only where the reply's verdict rests on the task alone, as a probe's has to."""
        is_plain = len(self._replies) == 1 and self._graded_task == self.task
        if self._watched is None or self._watched.looks or not is_plain:
            return None
        graded = []
        with self._engine_paused():
            for probe in self._replies[0].probes or ():
                verdict = self._judge(self.task, probe.answer or "")
                fields = asdict(replace_fields(probe, extracted=verdict.extracted))
                graded.append(GradedProbe(**fields, hidden_pass=verdict.hidden_pass))
        return tuple(graded)

    @contextmanager
    def _engine_paused(self) -> Iterator[None]:
        """Where grading would show on the meter."""
        services = self.services
        with services.clock.paused():
            hold_id = services.link.hold(False) if services.run_state.covers_cpu else None
        try:
            yield
        finally:
            if hold_id is not None:
                with services.clock.paused():
                    services.link.release(hold_id)

    def _judge(self, task: Task, answer: str) -> Verdict:
        # A user's own check is the test's own time.
        if callable(task.visible) or callable(task.hidden):
            return self.services.grader.grade(task, answer)
        with self.services.clock.paused():
            return self.services.grader.grade(task, answer)


CASE_RUN = pytest.StashKey[CaseRun]()
