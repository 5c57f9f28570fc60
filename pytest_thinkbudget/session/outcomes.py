"""How a record travels on pytest's report, and how an unsolved task is shown.

The attribute holds JSON text: xdist loses a test whose report has anything but plain values.
"""

from typing import Literal

import pytest

from pytest_thinkbudget import codec
from pytest_thinkbudget.records.record import Record

ALREADY_RECORDED = "already recorded in this run"
NOT_REACHED = "not reached before its suite was settled or the time was up"
UNSOLVED = "unsolved"

_JUNIT_FIELDS = (
    "suite", "task", "budget", "sample", "tokens", "think_tokens", "finish", "visible_pass",
    "hidden_pass", "unreadable", "joules", "joules_basis", "simulated",
)  # fmt: skip
_decode_record = codec.decoder(Record).decode


def mark_report(report: pytest.TestReport, item: pytest.Item, record: Record) -> None:
    vars(report)["thinkbudget_record"] = codec.encode(record).decode()
    if item.config.getoption("xmlpath", None):
        values = {name: getattr(record, name) for name in _JUNIT_FIELDS}
        values["budget"] = record.budget.plain
        item.user_properties += [(name, "null" if x is None else x) for name, x in values.items()]
    if not record.hidden_pass:
        # Like an expected failure, it neither fails the run, stops -x, nor comes back with --lf.
        report.outcome = "skipped"
        # As a literal, so that a model's words cannot steer the terminal.
        report.wasxfail = f"{UNSOLVED}: {record.failure!a:.300}" if record.failure else UNSOLVED


def add_to_junit(config: pytest.Config, name: str, failure: str | None) -> None:
    """A test case for that file alone: as a real test it would be counted, and rerun by --lf."""
    outcome: Literal["passed", "failed"] = "failed" if failure else "passed"
    place = ("thinkbudget", None, name)
    for plugin in config.pluginmanager.get_plugins():
        if hasattr(plugin, "add_global_property"):
            report = pytest.TestReport(f"thinkbudget::{name}", place, {}, outcome, failure, "call")
            plugin.pytest_runtest_logreport(report)


def record_on(report: pytest.TestReport) -> Record | None:
    text = getattr(report, "thinkbudget_record", None)
    return _decode_record(text) if text else None


def skipped_as(report: pytest.TestReport, reason: str) -> bool:
    match report.longrepr:
        case [_file, _line, str(message)] if report.skipped:
            return message.endswith(reason)
    return False


def live_outcome(reports: list[pytest.TestReport]) -> Record | str:
    for report in reports:
        if record := record_on(report):
            return record
        if not report.passed:
            break
    return f"{report.nodeid} {report.outcome}: {report.longreprtext[-1000:]}"


def status_of(report: pytest.TestReport) -> pytest.TestShortLogReport | None:
    if report.skipped and hasattr(report, "thinkbudget_record"):
        return pytest.TestShortLogReport(UNSOLVED, "u", ("UNSOLVED", {"yellow": True}))
    if skipped_as(report, ALREADY_RECORDED):
        return pytest.TestShortLogReport("resumed", "r", ("RESUMED", {"green": True}))
    if skipped_as(report, NOT_REACHED):
        return pytest.TestShortLogReport("not reached", "", "")
    return None
