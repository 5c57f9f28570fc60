"""Writes the reports that sit beside a run's records."""

import csv
import io
import zlib
from pathlib import Path
from urllib.parse import quote

import msgspec

from pytest_thinkbudget import codec
from pytest_thinkbudget.analysis.summarizing import summary_name
from pytest_thinkbudget.analysis.summary import Comparison, PolicyRow, Summary
from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.policies import parse_policy
from pytest_thinkbudget.policies.confident import Confident
from pytest_thinkbudget.records.reading import Run
from pytest_thinkbudget.reports.blocks import printable
from pytest_thinkbudget.reports.text import markdown


def write_reports(folder: Path, run: Run, summary: Summary) -> None:
    """summary.json, summary.md, report.html with its charts, and each rule that was learned."""
    from pytest_thinkbudget.reports.page import write_page  # its libraries are slow to load

    try:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "summary.json").write_text(json_text(summary), encoding="utf-8")
        (folder / "summary.md").write_text(markdown(summary), encoding="utf-8")
        _write_rules(folder, run, summary)
        write_page(folder, run, summary)
    except OSError as error:
        raise ThinkBudgetError(
            f"The reports cannot be written to {folder}: {error.strerror}. The records are "
            "untouched; write the reports elsewhere with `pytest-thinkbudget report --out`."
        ) from error


def rule_file_name(spec: str, suite: str) -> str:
    """Where a run keeps the rule that a policy learned, or a copy of the one that it was given."""
    budgets, _, file = spec.partition(":")[2].partition("@")
    given = f"-given-{zlib.crc32(ascii(file).encode()):08x}" if file else ""
    return f"confident-{quote(suite, safe='')[:120]}-{budgets.replace(',', '-')[:100]}{given}.json"


def _write_rules(folder: Path, run: Run, summary: Summary) -> None:
    for row in summary.policies:
        policy = parse_policy(row.policy) if row.tasks and row.kind == "confident" else None
        if isinstance(policy, Confident):
            records = [each for each in run.records if summary_name(each.suite) == row.suite]
            if records:  # the pooled suite has none of its own
                fitted = policy.fitted_to(records, summary.samples).fitted
                file = folder / rule_file_name(row.policy, row.suite)
                file.write_bytes(codec.encode(fitted))


def json_text(value: msgspec.Struct) -> str:
    return msgspec.json.format(codec.encode(value), indent=2).decode() + "\n"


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
