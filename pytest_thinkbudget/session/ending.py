"""What follows the last test: the summary, the reports and the gates."""

import os
from dataclasses import dataclass, field

from pytest_thinkbudget.analysis import parse_gate, summarize
from pytest_thinkbudget.analysis.summary import GateResult
from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.records.reading import Run
from pytest_thinkbudget.reports import terminal_lines, write_reports
from pytest_thinkbudget.reports.blocks import as_terminal, printable
from pytest_thinkbudget.session.open_run import OpenRun
from pytest_thinkbudget.session.plan import Plan

# After Ctrl-C, the page of a larger run would keep the user waiting.
MOST_RECORDS_IN_HASTE = 10_000


@dataclass
class Ending:
    lines: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)  # any of them fails the run
    gates: list[GateResult] = field(default_factory=list)


def end_without_run(plan: Plan | None, gates: list[str], stop_reason: str | None) -> Ending:
    if stop_reason:
        return Ending(faults=[stop_reason])
    suites = plan.suites if plan else {}
    skipped = [f"{name} was skipped: {suite.skipped}" for name, suite in suites.items()]
    unmet = [
        GateResult(gate=gate, suite=None, passed=False, line=f"NOT MET: {gate} (no task ran)")
        for gate in gates
    ]
    return Ending(as_terminal(skipped), [gate.line for gate in unmet], unmet)


def end_run(
    opened: OpenRun, stop_reason: str | None, is_interrupted: bool, is_live_done: bool
) -> Ending:
    ending, recorder = Ending(faults=[stop_reason] if stop_reason else []), opened.recorder
    run = opened.end(in_haste=is_interrupted)
    folder = os.path.relpath(opened.folder.path)
    folder = str(opened.folder.path) if folder.startswith("..") else folder
    ending.lines.append(printable(f"Written to {folder}"))
    try:
        _report(opened, run, ending, is_interrupted)
    except ThinkBudgetError as error:
        if str(error) not in ending.faults:
            ending.faults.append(str(error))
    gaps = ["The time limit ended the run."] if opened.is_time_up and recorder.missing else []
    if opened.options.live and not is_live_done:
        gaps.append("The live policies were not all run, since the tests did not all finish.")
    if stale := len(recorder.withdrawn - recorder.expected):
        gaps.append(
            f"Verdicts have changed, so {stale} records of tests that were not selected were "
            f"taken out. To grade their stored replies, select them with --think-resume={folder}"
        )
    if recorder.missing:
        gaps.append(
            f"{recorder.missing} of the selected tests have no record. The others are kept; "
            f"finish the run with --think-resume={folder}"
        )
    if opened.is_time_up:  # as was asked for, so it is no fault
        ending.lines += as_terminal(gaps)
    else:
        ending.faults += gaps
    return ending


def _report(opened: OpenRun, run: Run, ending: Ending, is_interrupted: bool) -> None:
    gates = [parse_gate(text) for text in opened.options.gates]
    try:
        summary = summarize(run, gates=gates, also=opened.options.live)
        ending.lines += terminal_lines(summary, verbose=opened.options.verbose)
    finally:  # A user's policy may fail in the replay, and the run is whole all the same.
        opened.folder.write_info(opened.info)
    ending.gates = summary.gates
    for result in summary.gates:
        (ending.lines if result.passed else ending.faults).append(printable(result.line))
    if is_interrupted and len(run.records) > MOST_RECORDS_IN_HASTE:
        ending.lines.append("To write the report files: pytest-thinkbudget report RUN --out=RUN")
    else:
        write_reports(opened.folder.path, run, summary)
