"""The hooks of the one process that owns the engine and the run's folder."""

import threading
from collections.abc import Callable
from functools import cached_property

import pytest

from pytest_thinkbudget.energy.figures import Cost
from pytest_thinkbudget.engine.jobs import Job, Reply
from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.reports.blocks import printable
from pytest_thinkbudget.session import outcomes
from pytest_thinkbudget.session.ending import Ending, end_run, end_without_run
from pytest_thinkbudget.session.header import header_lines
from pytest_thinkbudget.session.options import read_options
from pytest_thinkbudget.session.plan import Briefing, Options, Plan, Request
from pytest_thinkbudget.session.resuming import refusal
from pytest_thinkbudget.session.sitting import Sitting


class Controller:
    """Also the Link that tests use. Under xdist its methods are called from a thread per worker."""

    def __init__(self, config: pytest.Config) -> None:
        self.on_reply: Callable[[Job, Reply], None] = lambda job, reply: None
        self._config = config
        self._lock = threading.Lock()
        self._plan: Plan | None = None
        self._sitting: Sitting | None = None
        self._stop_reason: str | None = None
        self._is_interrupted = False
        self._ending: Ending | None = None

    def options(self) -> Options:
        return self._options

    def begin(self, plan: Plan) -> Briefing:
        with self._lock:
            if self._plan is None:
                self._plan = plan
                try:
                    self._start(plan)
                except ThinkBudgetError as error:
                    self.stop(str(error))
        self._check_going()
        if self._sitting is None:
            return Briefing(covers_cpu=False, recorded=set())
        return Briefing(self._sitting.engine.covers_cpu, self._sitting.recorded)

    def ask(self, request: Request) -> Reply:
        sitting, job = self._running, request.job
        if request.is_recorded and sitting.broker.asked_otherwise(job):
            change = f"the test of suite {job.suite!r} asks another prompt for task {job.task!r}"
            self.stop(str(refusal(sitting.folder.path, change)))
        self._check_going()
        return sitting.broker.ask(job, is_first=request.is_first)

    def hold(self, measure: bool) -> int:
        return self._running.engine.hold(measure=measure)

    def release(self, hold_id: int) -> Cost | None:
        return self._running.engine.release(hold_id)

    def stop(self, reason: str) -> None:
        self._stop_reason = self._stop_reason or reason

    def is_stopped(self) -> bool:
        if self._sitting and self._sitting.engine.failure:
            self.stop(self._sitting.engine.failure)
        return self._stop_reason is not None

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logstart(self) -> None:
        if self._sitting:
            self._sitting.progress.erase()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self._sitting is None:
            return
        self._sitting.progress.erase()
        if record := outcomes.record_on(report):
            try:
                self._sitting.folder.add(record)
            except ThinkBudgetError as error:
                self.stop(str(error))
        elif key := outcomes.skipped_key_on(report):
            self._sitting.skip(key)

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: pytest.TestReport) -> object:
        return outcomes.status_of(report)

    def pytest_keyboard_interrupt(self) -> None:
        self._is_interrupted = True

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._sitting:
            self.is_stopped()
            self._ending = end_run(self._sitting, self._stop_reason, self._is_interrupted)
        elif self._plan or self._stop_reason or self._awaited_gates():
            gates = self._options.gates
            self._ending = end_without_run(self._plan, gates, self._stop_reason)
        if self._ending and self._ending.status:
            is_refused = self._ending.status == pytest.ExitCode.USAGE_ERROR
            if is_refused or session.exitstatus in (0, pytest.ExitCode.NO_TESTS_COLLECTED):
                session.exitstatus = self._ending.status

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._ending:
            terminalreporter.section("thinkbudget")
            for line in self._ending.lines:
                terminalreporter.line(line)
            for fault in self._ending.faults:
                terminalreporter.line(printable(fault), red=True, bold=True)

    def pytest_unconfigure(self) -> None:
        if self._sitting:
            self._sitting.close()

    @cached_property
    def _options(self) -> Options:
        return read_options(self._config)

    @property
    def _running(self) -> Sitting:
        if self._sitting is None:
            raise ThinkBudgetError("The run has not begun.")
        return self._sitting

    def _check_going(self) -> None:
        if self._stop_reason:
            raise ThinkBudgetError(self._stop_reason)

    def _awaited_gates(self) -> bool:
        """A gate on the command line is not met by a run in which no task was selected."""
        option = self._config.getoption
        return bool(option("think_require")) and not (option("collectonly") or option("setuponly"))

    def _start(self, plan: Plan) -> None:
        if not plan.tasks:
            return
        reports = self._config.invocation_params.dir / "reports"
        self._sitting = Sitting(self._options, plan, reports, self.on_reply)
        terminal = self._config.pluginmanager.get_plugin("terminalreporter")
        if terminal:
            for line in header_lines(self._sitting):
                terminal.write_line(printable(line))
            terminal.flush()
