"""What follows the last test: live passes, the summary, the reports and the gates."""

import os
from dataclasses import dataclass, field

import pytest

from pytest_thinkbudget.analysis import check_gates, parse_gate, summarize
from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.grading.grader import Grader
from pytest_thinkbudget.live.passes import live_passes
from pytest_thinkbudget.records.reading import Run
from pytest_thinkbudget.reports import terminal_lines, write_reports
from pytest_thinkbudget.reports.blocks import as_terminal, printable
from pytest_thinkbudget.session.plan import Plan
from pytest_thinkbudget.session.sitting import Sitting
from pytest_thinkbudget.tasks.task import Task

# After Ctrl-C, the page of a larger run would keep the user waiting.
MOST_RECORDS_IN_HASTE = 10_000


@dataclass
class Ending:
    lines: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)  # any of them fails the run
    failure_status: pytest.ExitCode = pytest.ExitCode.TESTS_FAILED

    @property
    def status(self) -> pytest.ExitCode:
        return self.failure_status if self.faults else pytest.ExitCode.OK


def end_without_run(plan: Plan | None, gates: list[str], stop_reason: str | None) -> Ending:
    if stop_reason:
        return Ending(faults=[stop_reason], failure_status=pytest.ExitCode.USAGE_ERROR)
    suites = plan.suites if plan else {}
    skipped = [f"{name} was skipped: {suite.skipped}" for name, suite in suites.items()]
    return Ending(as_terminal(skipped), [f"NOT MET: {gate} (no task ran)" for gate in gates])


def end_run(sitting: Sitting, stop_reason: str | None, is_interrupted: bool) -> Ending:
    ending = Ending(faults=[stop_reason] if stop_reason else [])
    if sitting.options.live and (stop_reason or is_interrupted or sitting.missing):
        ending.faults.append("The live policies were not run, since the tests did not all finish.")
    elif sitting.options.live:
        try:
            _run_live(sitting)
        except ThinkBudgetError as error:
            ending.faults.append(f"The live run failed. {error}")
        except KeyboardInterrupt:
            ending.faults.append("The live run was interrupted.")
            ending.failure_status, is_interrupted = pytest.ExitCode.INTERRUPTED, True
    run = sitting.end(in_haste=is_interrupted)
    folder = os.path.relpath(sitting.folder.path)
    folder = str(sitting.folder.path) if folder.startswith("..") else folder
    ending.lines.append(printable(f"Written to {folder}"))
    try:
        _report(sitting, run, ending, is_interrupted)
    except ThinkBudgetError as error:
        if str(error) not in ending.faults:
            ending.faults.append(str(error))
    if sitting.missing:
        ending.faults.append(
            f"{sitting.missing} of the selected tests have no record. The others are kept; "
            f"finish the run with --think-resume={folder}"
        )
    return ending


def _run_live(sitting: Sitting) -> None:
    options = sitting.options
    records = list(sitting.folder.records.values())
    tested = {record.key[:2] for record in records}
    suites: dict[str, list[Task]] = {}
    for planned in sitting.plan.tasks:
        if planned.fields and (planned.suite, planned.task) in tested:
            suites.setdefault(planned.suite, []).append(Task(**planned.fields))
    for finished in live_passes(
        sitting.engine,
        lambda: Grader(trusted=options.is_stub, unconfined=options.unconfined),
        options.live,
        suites,
        records,
        samples=options.samples,
        passes=options.live_passes,
    ):
        sitting.info.live.append(finished)
        sitting.folder.write_info(sitting.info)


def _report(sitting: Sitting, run: Run, ending: Ending, is_interrupted: bool) -> None:
    gates = [parse_gate(text) for text in sitting.options.gates]
    try:
        summary = summarize(run, also=[gate.spec for gate in gates])
        ending.lines += terminal_lines(summary)
    finally:  # A user's policy may fail in the replay, and the run is whole all the same.
        sitting.folder.write_info(sitting.info)
    for result in check_gates(gates, summary):
        (ending.lines if result.passed else ending.faults).append(printable(result.line))
    if is_interrupted and len(run.records) > MOST_RECORDS_IN_HASTE:
        ending.lines.append("To write the report files: pytest-thinkbudget report RUN --out=RUN")
    else:
        write_reports(sitting.folder.path, run, summary)
