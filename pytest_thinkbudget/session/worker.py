"""The hooks of a process that collects and runs marked tests: pytest itself, or an xdist worker."""

import contextlib
import itertools
import logging
import os
from collections.abc import Generator
from functools import cached_property
from typing import cast

import pytest
from _pytest.runner import runtestprotocol  # the only way to run a test again, unreported

from pytest_thinkbudget.budgets import Budget
from pytest_thinkbudget.engine.jobs import Delivery, Job
from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.grading.grader import Grader
from pytest_thinkbudget.records.record import Record
from pytest_thinkbudget.session import cases, outcomes
from pytest_thinkbudget.session.fixtures import CASE_RUN, CaseRun, Services
from pytest_thinkbudget.session.link import Link
from pytest_thinkbudget.session.plan import Options
from pytest_thinkbudget.session.timeouts import TimeoutClock
from pytest_thinkbudget.tasks.task import Task

STOPPED = "thinkbudget cannot go on"
_OWN_FIXTURES = {
    "task", "budget", "budgeted_model", "grade", "energy_meter", "request", cases.PARAMETER,
}  # fmt: skip


class Worker:
    def __init__(self, session: pytest.Session, link: Link) -> None:
        self._session = session
        self._link = link
        self._clock = TimeoutClock()
        self._services: Services | None = None
        self._tasks: dict[tuple[str, str], Task] = {}
        self._ended_suites: set[str] = set()
        self._tests_run = 0
        self._live_outcomes: list[Record | str] | None = None  # a list while a wave runs
        session.config.pluginmanager.register(self._clock, "thinkbudget-clock")
        _show_hangs(session.config)

    @cached_property
    def _options(self) -> Options:
        return self._link.join()

    @cached_property
    def _longest(self) -> dict[int, Budget]:
        """Each sample's longest budget. They are listed in ascending order."""
        return {sample: budget for budget, sample in self._options.attempts}

    def parametrize(self, metafunc: pytest.Metafunc, marker: pytest.Mark) -> None:
        try:
            cases.parametrize(metafunc, marker, self._options)
        except ThinkBudgetError as error:
            raise pytest.Collector.CollectError(str(error)) from None

    def grade_ahead(self, job: Job, delivery: Delivery) -> None:
        """Called from the engine's thread as replies arrive, so that all cores grade."""
        services, reply = self._services, delivery.reply
        if reply and services and not services.run_state.covers_cpu:
            services.grader.prefetch(self._tasks[job.suite, job.task], reply.answer)

    # The outermost wrapper, because --lf filters in a wrapper too and the limit counts after it.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None]:
        for item in items:
            if (case := cases.case_of(item)) and case.task:
                item.extra_keyword_matches.update(case.task.tags)  # for -k
        yield
        if any(map(cases.case_of, items)):
            dropped = cases.collected_twice(items) | cases.over_limit(items, self._options)
            if dropped:
                self._session.config.hook.pytest_deselected(items=list(dropped))
            items[:] = cases.in_turns([item for item in items if item not in dropped])

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        """The last worker to finish runs the tests again for the live policies."""
        result = yield
        if session.shouldfail or session.shouldstop or not any(map(cases.case_of, session.items)):
            return result
        keys = self._link.finish(self._tests_run) if self._options.live else []
        items = {cases.record_key(item): item for item in session.items if keys}
        while keys:
            self._live_outcomes = []
            # After the last, all is torn down but the session's fixtures.
            wave = [*map(items.__getitem__, keys), cast(pytest.Item, session)]
            for item, following in itertools.pairwise(wave):
                item.ihook.pytest_runtest_protocol(item=item, nextitem=following)
            keys = self._link.next_wave(self._live_outcomes)
        return result

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> object:
        """The run begins with its first test, so --collect-only and the like load no model."""
        case = cases.case_of(item)
        if case is None or item.config.getoption("setuponly"):
            return None
        try:
            services = self._services or self._begin()
        except ThinkBudgetError as error:
            self._link.stop(str(error))
            self._session.shouldfail = STOPPED
            return True
        if case.task and (key := cases.record_key(item)):
            reads_budget = "budget" in getattr(item, "fixturenames", ())
            item.stash[CASE_RUN] = CaseRun(services, key, case.task, reads_budget)
            item.stash[CASE_RUN].tries_reference = _tries_reference_itself(item)
            item.stash[CASE_RUN].keeps_probes = key.budget == self._longest[key.sample]
        if self._live_outcomes is None:
            return None
        reports = runtestprotocol(item, log=False, nextitem=nextitem)
        self._live_outcomes.append(outcomes.live_outcome(reports))
        return True

    def pytest_runtest_logfinish(self) -> None:
        self._tests_run += 1

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if (run := item.stash.get(CASE_RUN, None)) is None or self._live_outcomes is not None:
            return
        if run.key in run.services.run_state.kept:
            pytest.skip(outcomes.ALREADY_RECORDED)
        suite, may_end = run.key.suite, self._options.seconds or self._options.until_settled
        if suite in self._ended_suites or (may_end and not self._link.goes_on(suite)):
            pytest.skip(outcomes.NOT_REACHED)

    @pytest.hookimpl(wrapper=True)
    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> Generator[None, object, object]:
        run = pyfuncitem.stash.get(CASE_RUN, None)
        if run is None:
            return (yield)
        if subtests := pyfuncitem.funcargs.get("subtests"):
            vars(subtests)["test"] = run.asserts  # pytest's own would swallow a failure
        with run.asserts():
            yield
        run.finish()
        return True

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if (run := item.stash.get(CASE_RUN, None)) is None:
            return report
        if call.when == "teardown":
            del item.stash[CASE_RUN]  # with its thoughts; pytest keeps every item to the end
            return report
        if call.excinfo and isinstance(error := call.excinfo.value, ThinkBudgetError):
            report.longrepr = str(error)
            if self._link.is_stopped():
                report.longrepr = "No reply came. The summary below says why."
                self._session.shouldfail = STOPPED
        if outcomes.skipped_as(report, outcomes.NOT_REACHED):
            self._ended_suites.add(run.key.suite)
        if run.record:
            outcomes.mark_report(report, item, run.record)
        return report

    def pytest_unconfigure(self) -> None:
        if self._services:
            self._services.grader.close()

    def _begin(self) -> Services:
        options = self._options
        with self._clock.paused(), contextlib.ExitStack() as on_failure:
            plan, self._tasks = cases.make_plan(self._session.items, options)
            grader = Grader(trusted=options.is_stub, unconfined=options.unconfined)
            on_failure.callback(grader.close)
            grader.try_tests(_tasks_to_try(self._session.items))
            self._services = Services(self._link, self._link.begin(plan), grader, self._clock)
            on_failure.pop_all()
        return self._services


def _tasks_to_try(items: list[pytest.Item]) -> list[Task]:
    """Broken tests must show at the start, and not after an hour of decoding.

    Of a pinned benchmark one task will do, to show that this machine has what its tests need.
    """
    tasks: dict[tuple[str, str | None], Task] = {}
    for item in items:
        if (case := cases.case_of(item)) and case.task and not _tries_reference_itself(item):
            task_id = None if case.source.loaded.is_pinned else case.task.id
            tasks.setdefault((case.source.name, task_id), case.task)
    return list(tasks.values())


def _tries_reference_itself(item: pytest.Item) -> bool:
    """A user's check may rely on what its test's fixtures set up."""
    case = cases.case_of(item)
    has_check = case and case.task and any(map(callable, (case.task.visible, case.task.hidden)))
    return bool(has_check and set(getattr(item, "fixturenames", ())) - _OWN_FIXTURES)


def _show_hangs(config: pytest.Config) -> None:
    """A check that cannot be stopped never ends its test, so captured words would never be seen."""
    capture = config.pluginmanager.getplugin("capturemanager")
    with capture.global_and_fixture_disabled() if capture else contextlib.nullcontext():
        stream = os.fdopen(os.dup(2), "w")
    handler, log = logging.StreamHandler(stream), logging.getLogger("pytest_thinkbudget.checks")
    log.addHandler(handler)
    config.add_cleanup(stream.close)
    config.add_cleanup(lambda: log.removeHandler(handler))
