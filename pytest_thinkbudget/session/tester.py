"""The hooks of a process that collects and runs marked tests: pytest itself, or an xdist worker."""

import contextlib
from collections.abc import Generator
from functools import cached_property

import pytest

from pytest_thinkbudget.engine.jobs import Job, Reply
from pytest_thinkbudget.engine.locating import model_kind
from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.grading.grader import Grader
from pytest_thinkbudget.records.record import Record, RecordKey
from pytest_thinkbudget.session import cases
from pytest_thinkbudget.session.outcomes import ALREADY_RECORDED, mark_report
from pytest_thinkbudget.session.plan import Link, Options
from pytest_thinkbudget.session.planning import make_plan
from pytest_thinkbudget.session.timeouts import TimeoutClock
from pytest_thinkbudget.session.trial import TRIAL, Bench, Trial
from pytest_thinkbudget.tasks.task import Task

STOPPED = "thinkbudget cannot go on"
_RECORD = pytest.StashKey[Record]()


class Tester:
    def __init__(self, session: pytest.Session, link: Link) -> None:
        self._session = session
        self._link = link
        self._clock = TimeoutClock()
        self._bench: Bench | None = None
        self._tasks: dict[tuple[str, str], Task] = {}
        self._witnessed_suites: set[str] = set()
        session.config.pluginmanager.register(self._clock, "thinkbudget-clock")

    @cached_property
    def _options(self) -> Options:
        return self._link.options()

    def parametrize(self, metafunc: pytest.Metafunc, marker: pytest.Mark) -> None:
        try:
            source = cases.load_source(metafunc, marker, self._options)
            cases.parametrize(metafunc, source, self._options)
        except ThinkBudgetError as error:
            raise pytest.Collector.CollectError(str(error)) from None

    def grade_ahead(self, job: Job, reply: Reply) -> None:
        """Called from the engine's thread as replies arrive, so that all cores grade."""
        bench = self._bench
        if bench and not bench.briefing.covers_cpu:
            bench.grader.prefetch(self._tasks[job.suite, job.task], reply.answer)

    # The outermost wrapper, because --lf filters in a wrapper too and the limit counts after it.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None]:
        yield
        if any(map(cases.case_of, items)):
            dropped = cases.collected_twice(items) | cases.over_limit(items, self._options.limit)
            if dropped:
                self._session.config.hook.pytest_deselected(items=list(dropped))
                items[:] = [item for item in items if item not in dropped]

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> bool | None:
        """The run begins with its first test, so --collect-only and the like load no model."""
        case = cases.case_of(item)
        if case is None or item.config.getoption("setuponly"):
            return None
        try:
            bench = self._bench or self._begin()
        except ThinkBudgetError as error:
            self._link.stop(str(error))
            self._session.shouldfail = STOPPED
            return True
        if case.task:
            item.stash[TRIAL] = Trial(bench, cases.record_key(item, case, case.task))
        return None

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if (trial := item.stash.get(TRIAL, None)) and self._can_skip(trial.key):
            pytest.skip(ALREADY_RECORDED)

    @pytest.hookimpl(wrapper=True)
    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> Generator[None, object, object]:
        """A failed assert about a reply is a measurement, so it does not reach pytest."""
        trial = pyfuncitem.stash.get(TRIAL, None)
        if trial is None:
            return (yield)
        failed_assert = None
        try:
            yield
        except AssertionError as error:
            if not trial.replies:
                raise
            failed_assert = str(error)[:500].encode(errors="replace").decode() or "assert failed"
        pyfuncitem.stash[_RECORD] = trial.record(failed_assert)
        return True

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if (trial := item.stash.get(TRIAL, None)) is None:
            return report
        if call.when == "teardown":
            del item.stash[TRIAL]  # with its thoughts; pytest keeps every item to the end
            return report
        if call.excinfo and isinstance(error := call.excinfo.value, ThinkBudgetError):
            report.longrepr = str(error)
            if self._link.is_stopped():
                report.longrepr = "No reply came. The summary below says why."
                self._session.shouldfail = STOPPED
        record = item.stash.get(_RECORD, None) if call.when == "call" else None
        mark_report(report, item, trial.key, record)
        return report

    def pytest_unconfigure(self) -> None:
        if self._bench:
            self._bench.grader.close()

    def _begin(self) -> Bench:
        options, config = self._options, self._session.config
        with self._clock.paused(), contextlib.ExitStack() as on_failure:
            is_worker = hasattr(config, "workerinput")
            plan, self._tasks = make_plan(self._session.items, options, is_worker=is_worker)
            grader = Grader(trusted=options.is_stub, unconfined=options.unconfined)
            on_failure.callback(grader.close)
            # Where code cannot be graded, say so now and not after an hour of decoding. Replies
            # that cost nothing need no such care, beyond seeing that there is a sandbox.
            code = [task for task in self._tasks.values() if task.kind == "code"]
            is_free = model_kind(options.settings.model) in ("stub", "recording")
            for task in code[:1] if is_free else code:
                grader.check_ready(task)
            self._bench = Bench(self._link, self._link.begin(plan), grader, self._clock)
            on_failure.pop_all()
        return self._bench

    def _can_skip(self, key: RecordKey) -> bool:
        """A suite's first recorded test runs again, on stored replies, to show a changed prompt."""
        if self._bench is None or key not in self._bench.briefing.recorded:
            return False
        is_witness = key[0] not in self._witnessed_suites
        self._witnessed_suites.add(key[0])
        return not is_witness
