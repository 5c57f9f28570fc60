"""Puts the page together, and writes it with its charts."""

import base64
import hashlib
from pathlib import Path

from markupsafe import Markup
from msgspec.structs import asdict

from pytest_thinkbudget.analysis.costs import COSTS
from pytest_thinkbudget.analysis.summary import Summary
from pytest_thinkbudget.records.reading import Run
from pytest_thinkbudget.records.run_info import RunInfo
from pytest_thinkbudget.reports import tables, wording
from pytest_thinkbudget.reports.advice import advise
from pytest_thinkbudget.reports.page.charts.catalogue import Chart, save_charts, suite_charts
from pytest_thinkbudget.reports.page.grid import build_grid
from pytest_thinkbudget.reports.page.rendering import render
from pytest_thinkbudget.reports.snippets import deployment, server_flags

_SCRIPTS = ("elements", "address", "suites", "saving", "probes", "reply", "grid")


def render_page(run: Run, summary: Summary) -> str:
    return _page(run, summary, _charts(summary))


def write_page(folder: Path, run: Run, summary: Summary) -> None:
    """Writes report.html, and each of its charts as a file under charts/."""
    charts = _charts(summary)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "report.html").write_text(_page(run, summary, charts), encoding="utf-8")
    save_charts(folder / "charts", [chart for each in charts.values() for chart in each])


def _charts(summary: Summary) -> dict[str, list[Chart]]:
    return {suite.name: suite_charts(summary, suite) for suite in summary.shown_suites()}


def _page(run: Run, summary: Summary, charts: dict[str, list[Chart]]) -> str:
    script = Markup("\n").join(_asset(f"{name}.js") for name in _SCRIPTS)
    page = render(
        "page.html",
        summary=summary,
        suites=summary.shown_suites(),
        charts=charts,
        grid=build_grid(run, summary),
        settings=setting_groups(run.info) if run.info else {},
        style=_asset("page.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        costs=COSTS,
        wording=wording,
        tables=tables,
        advise=advise,
        deployment=deployment,
        server_flags=server_flags,
    )
    return str(page)


def _asset(name: str) -> Markup:
    return Markup((Path(__file__).with_name("assets") / name).read_text(encoding="utf-8"))


def setting_groups(info: RunInfo) -> dict[str, dict[str, str]]:
    settings = asdict(info.settings)
    del settings["model"]  # a path or an address, which a shared page should not give away
    groups = {
        "Model": asdict(info.model),
        "Run": {
            "started": [session.started for session in info.sessions],
            "budgets": [budget.plain for budget in info.budgets],
            "samples": info.samples,
            "policies": " ".join(info.policies) or "the defaults",
        },
        "Generation": settings,
        "Versions": info.versions,
        "Task data, SHA-256": {name: suite.data_sha256 for name, suite in info.suites.items()},
    }
    shown = {
        title: {name: _text(value) for name, value in group.items() if value not in (None, [], {})}
        for title, group in groups.items()
    }
    return {title: group for title, group in shown.items() if group}


def _text(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)
