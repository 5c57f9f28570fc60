"""How a record travels on pytest's report, and how an unsolved task is shown.

The attributes hold JSON text: xdist loses a test whose report has anything but plain values.
"""

import msgspec
import pytest

from pytest_thinkbudget.records.record import Record, RecordKey

ALREADY_RECORDED = "already recorded in this run"
UNSOLVED = "unsolved"

_JUNIT_FIELDS = (
    "suite", "task", "budget", "sample", "tokens", "think_tokens", "finish", "visible_pass",
    "hidden_pass", "joules", "joules_basis", "simulated",
)  # fmt: skip
_decode_record = msgspec.json.Decoder(Record).decode


def mark_report(
    report: pytest.TestReport, item: pytest.Item, key: RecordKey, record: Record | None
) -> None:
    if record is None:
        if report.skipped and not hasattr(report, "wasxfail"):
            vars(report)["thinkbudget_skipped"] = msgspec.json.encode(key).decode()
        return
    vars(report)["thinkbudget_record"] = msgspec.json.encode(record).decode()
    if item.config.getoption("xmlpath", None):
        values = ((name, getattr(record, name)) for name in _JUNIT_FIELDS)
        item.user_properties += [(name, "null" if x is None else x) for name, x in values]
    if not record.hidden_pass:
        # Like an expected failure, it neither fails the run, stops -x, nor comes back with --lf.
        report.outcome = "skipped"
        # As a literal, so that a model's words cannot steer the terminal.
        report.wasxfail = f"{UNSOLVED}: {record.failure!a:.300}" if record.failure else UNSOLVED


def record_on(report: pytest.TestReport) -> Record | None:
    text = getattr(report, "thinkbudget_record", None)
    return _decode_record(text) if text else None


def skipped_key_on(report: pytest.TestReport) -> RecordKey | None:
    text = getattr(report, "thinkbudget_skipped", None)
    key: RecordKey | None = msgspec.json.decode(text, type=RecordKey) if text else None
    return key


def status_of(report: pytest.TestReport) -> pytest.TestShortLogReport | None:
    if report.skipped and hasattr(report, "thinkbudget_record"):
        return pytest.TestShortLogReport(UNSOLVED, "u", ("UNSOLVED", {"yellow": True}))
    if hasattr(report, "thinkbudget_skipped") and ALREADY_RECORDED in str(report.longrepr):
        return pytest.TestShortLogReport("resumed", "r", ("RESUMED", {"green": True}))
    return None
