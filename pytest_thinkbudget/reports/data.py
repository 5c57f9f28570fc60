"""The summary for programs and spreadsheets."""

import csv
import io

import msgspec

from pytest_thinkbudget.analysis.summary import Comparison, PolicyRow, Summary
from pytest_thinkbudget.reports.blocks import printable


def json_text(value: msgspec.Struct) -> str:
    return msgspec.json.format(msgspec.json.encode(value), indent=2).decode() + "\n"


def csv_text(summary: Summary) -> str:
    """A line per policy and suite. An unknown figure is an empty cell."""
    stream = io.StringIO()
    writer = csv.writer(stream, lineterminator="\n")
    settled = {suite.name: suite.thought_after_settled for suite in summary.suites}
    writer.writerow([*_cells(PolicyRow(policy="", suite="")), "thought_after_settled"])
    for row in summary.policies:
        writer.writerow([*map(_inert, _cells(row).values()), settled[row.suite]])
    return stream.getvalue()


def _cells(row: PolicyRow) -> dict[str, object]:
    fields = msgspec.structs.asdict(row)
    versus = fields.pop("versus_best_fixed")
    fields |= {name: getattr(versus, name, None) for name in Comparison.__struct_fields__}
    cells: dict[str, object] = {}
    for name, value in fields.items():
        if name.endswith("_interval"):
            figure = name.removesuffix("_interval")
            cells[f"{figure}_low"], cells[f"{figure}_high"] = value or (None, None)
        else:
            cells[name] = value
    return cells


def _inert(cell: object) -> object:
    """Keeps a spreadsheet from running a name as a formula, and a terminal from obeying it."""
    if not isinstance(cell, str):
        return cell
    text = printable(cell)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
