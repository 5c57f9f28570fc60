"""The hooks of the one process that owns the engine and the run's folder."""

import contextlib
import itertools
import math
import threading
import time
from collections.abc import Callable
from functools import cached_property
from typing import Any

import pytest
from msgspec.structs import replace

from pytest_thinkbudget.energy.figures import Cost
from pytest_thinkbudget.engine.jobs import Delivery, Job, Reply
from pytest_thinkbudget.engine.location import model_source
from pytest_thinkbudget.errors import NotReachedError, ThinkBudgetError
from pytest_thinkbudget.inference.client import Engine
from pytest_thinkbudget.records.journal import ThoughtKey
from pytest_thinkbudget.records.record import Record, RecordKey
from pytest_thinkbudget.reports.blocks import printable
from pytest_thinkbudget.rpc import Peer
from pytest_thinkbudget.session import outcomes
from pytest_thinkbudget.session.ending import Ending, end_run, end_without_run
from pytest_thinkbudget.session.link import Request, RunState
from pytest_thinkbudget.session.live import Call, LiveRun
from pytest_thinkbudget.session.open_run import OpenRun
from pytest_thinkbudget.session.options import read_options
from pytest_thinkbudget.session.plan import Options, Plan

# Once decoding has stopped, tests whose replies are there go on for this part of the time limit.
GRACE_SHARE = 0.05
MOST_GRACE_SECONDS = 20.0


class Controller:
    """Also the Link that workers use. Under xdist its methods are called from a thread for each."""

    def __init__(self, config: pytest.Config) -> None:
        self.on_delivery: Callable[[Job, Delivery], None] | None = None
        self._config = config
        self._began = time.monotonic()
        self._changed = threading.Condition()
        self._plan: Plan | None = None
        self._engine: Engine | None = None
        self._run: OpenRun | None = None
        self._holders: dict[int, threading.Thread] = {}  # by the id of their hold on the engine
        self._stop_reason: str | None = None
        self._is_interrupted = False
        self._ending: Ending | None = None
        self._working = 0  # workers
        self._unreported = 0  # tests that finished workers ran, less all the reports so far
        self._calls: dict[RecordKey, list[Call]] = {}
        self._live: LiveRun | None = None
        self._is_live_done = False

    @cached_property
    def options(self) -> Options:
        options = read_options(self._config)
        if model_source(options.settings.model) == "recording":  # It decides what is collected.
            self._engine = Engine(options.settings)
            options = replace(options, recorded_tasks=self._engine.recorded_tasks)
        return options

    def serve_worker(self, channel: Any, first_call: bytes) -> None:
        """Answers an xdist worker until it is gone."""
        worker = Peer(channel.send, self)
        with contextlib.suppress(EOFError, OSError):
            for call in itertools.chain([first_call], channel):
                worker.receive(call)
        # A worker that died while grading must not pause the engine for good.
        for hold_id, holder in list(self._holders.items()):
            if holder is threading.current_thread():
                with contextlib.suppress(ThinkBudgetError):
                    self.release(hold_id)

    def join(self) -> Options:
        with self._changed:
            options = self.options
            self._working += 1
        return options

    def begin(self, plan: Plan) -> RunState:
        with self._changed:
            if self._plan is None:
                self._plan = plan
                try:
                    self._start(plan)
                except ThinkBudgetError as error:
                    self.stop(str(error))
        self._check_going()
        if self._run is None:
            return RunState(covers_cpu=False, kept=set())
        return RunState(self._run.engine.covers_cpu, self._run.kept)

    def goes_on(self, suite: str) -> bool:
        if self._run and suite in self._run.recorder.ended:
            return False
        seconds = self.options.seconds or math.inf
        grace = min(MOST_GRACE_SECONDS, GRACE_SHARE * seconds)
        return time.monotonic() < self._began + seconds + grace

    def ask(self, request: Request) -> Reply:
        run, job = self._running, request.job
        key = RecordKey(job.suite, job.task, job.budgets[0], job.sample)
        is_stored = key.budget in run.journal.budgets(ThoughtKey.of(job))
        if request.is_first and key in run.stored and not is_stored and not self._live:
            change = f"the test of suite {job.suite!r} asks another prompt for task {job.task!r}"
            self.stop(str(run.refusal(change)))
        self._check_going()
        if self._live:
            return self._live.ask(key, job)
        reply = run.prefetcher.ask(
            job, is_first=request.is_first, reads_budget=request.reads_budget
        )
        if run.options.live:
            self._calls[key] = [
                *(() if request.is_first else self._calls[key]),
                Call(job, reply.answer),
            ]
        return reply

    def hold(self, measure: bool) -> int:
        hold_id = self._running.engine.hold(measure=measure)
        self._holders[hold_id] = threading.current_thread()
        return hold_id

    def release(self, hold_id: int) -> Cost | None:
        del self._holders[hold_id]
        return self._running.engine.release(hold_id)

    def finish(self, tests_run: int) -> list[RecordKey]:
        with self._changed:
            self._working -= 1
            self._unreported += tests_run
            if self._working or self._run is None:
                return []
            self._changed.wait_for(lambda: self._unreported <= 0)
        if self._run.recorder.missing or self.is_stopped():
            return []
        self._live = LiveRun(self._run, self._calls)
        return self.next_wave([])

    def next_wave(self, outcomes: list[Record | str]) -> list[RecordKey]:
        waves = self._live.waves if self._live else None
        try:
            if waves:
                return waves.send(outcomes) if outcomes else next(waves)
        except StopIteration:
            self._is_live_done = True
        except NotReachedError:
            pass
        except ThinkBudgetError as error:
            self.stop(f"The live run failed. {error}")
        return []

    def stop(self, reason: str) -> None:
        self._stop_reason = self._stop_reason or reason

    def is_stopped(self) -> bool:
        if self._run and self._run.engine.failure:
            self.stop(self._run.engine.failure)
        return self._stop_reason is not None

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logstart(self) -> None:
        if self._run:
            self._run.erase_progress()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self._run is None:
            return
        self._run.erase_progress()
        recorder, record = self._run.recorder, outcomes.record_on(report)
        key = recorder.keys.get(report.nodeid)
        if key is None or outcomes.skipped_as(report, outcomes.NOT_REACHED):
            return
        if report.skipped and not hasattr(report, "wasxfail"):
            if key not in self._run.kept:
                recorder.expected.discard(key)
            self._run.prefetcher.forget(key)
        if record or report.skipped or (report.failed and not self.is_stopped()):
            try:
                recorder.end_test(key, record)
            except ThinkBudgetError as error:
                self.stop(str(error))

    def pytest_runtest_logfinish(self) -> None:
        with self._changed:
            self._unreported -= 1
            self._changed.notify_all()

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: pytest.TestReport) -> object:
        return outcomes.status_of(report)

    def pytest_keyboard_interrupt(self) -> None:
        self._is_interrupted = True

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._run:
            self.is_stopped()
            self._ending = end_run(
                self._run, self._stop_reason, self._is_interrupted, self._is_live_done
            )
        elif self._plan or self._stop_reason or self._awaited_gates():
            self._ending = end_without_run(self._plan, self.options.gates, self._stop_reason)
        for gate in self._ending.gates if self._ending else ():
            name = printable(f"gate[{gate.suite or 'run'}: {gate.gate}]")
            outcomes.add_to_junit(self._config, name, None if gate.passed else printable(gate.line))
        if self._ending and self._ending.faults:
            if self._run is None and self._stop_reason:
                session.exitstatus = pytest.ExitCode.USAGE_ERROR
            elif session.exitstatus in (0, pytest.ExitCode.NO_TESTS_COLLECTED):
                session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._ending:
            terminalreporter.section("thinkbudget")
            for line in self._ending.lines:
                terminalreporter.line(line)
            for fault in self._ending.faults:
                terminalreporter.line(printable(fault), red=True, bold=True)

    def pytest_unconfigure(self) -> None:
        if self._run:
            self._run.close()
        elif self._engine:
            self._engine.close()

    @property
    def _running(self) -> OpenRun:
        if self._run is None:
            raise ThinkBudgetError("The run has not begun.")
        return self._run

    def _check_going(self) -> None:
        if self._stop_reason:
            raise ThinkBudgetError(self._stop_reason)

    def _awaited_gates(self) -> bool:
        """A gate on the command line is not met by a run in which no task was selected."""
        option = self._config.getoption
        return bool(option("think_require")) and not (option("collectonly") or option("setuponly"))

    def _start(self, plan: Plan) -> None:
        if not plan.tasks and self.options.recorded_tasks:
            reasons = (f"{name}: {suite.skipped}." for name, suite in plan.suites.items())
            raise ThinkBudgetError(f"There is no reply to grade. {' '.join(reasons)}")
        if not plan.tasks:
            return
        reports, seconds = self._config.invocation_params.dir / "reports", self.options.seconds
        deadline = seconds and self._began + seconds
        self._run = OpenRun(self.options, plan, reports, self._engine, self.on_delivery, deadline)
        if terminal := self._config.pluginmanager.get_plugin("terminalreporter"):
            for line in self._run.header_lines():
                terminal.write_line(printable(f"thinkbudget {line}"))
            terminal.flush()
            if len(plan.suites) > 1:  # They take turns, and each turn would get a line.
                terminal.showfspath = False
