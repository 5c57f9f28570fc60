"""Writes the reports that sit beside a run's records."""

import zlib
from pathlib import Path
from urllib.parse import quote

import msgspec

from pytest_thinkbudget.analysis.summarizing import summary_name
from pytest_thinkbudget.analysis.summary import Summary
from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.policies import parse_policy
from pytest_thinkbudget.policies.confident import Confident
from pytest_thinkbudget.policies.fitting import fit
from pytest_thinkbudget.records.reading import Run
from pytest_thinkbudget.reports.data import json_text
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
                fitted = policy.fitted or fit(policy.needs, records, summary.samples)
                file = folder / rule_file_name(row.policy, row.suite)
                file.write_bytes(msgspec.json.encode(fitted))
