"""Which charts a suite gets, and the files that hold them."""

import hashlib
import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from markupsafe import Markup

from pytest_thinkbudget.analysis.summary import PolicyRow, SuiteSummary, Summary
from pytest_thinkbudget.reports.page.charts.bars import MEASURES, draw_bars
from pytest_thinkbudget.reports.page.charts.scatter import draw_scatter

_SCATTER = "accuracy-against-cost"
_SIGNATURE = b'<svg class="thinkbudget-chart"'


@dataclass(frozen=True)
class Chart:
    file_name: str
    svg: Markup
    phone_svg: Markup  # on the page only
    wide: bool = False


def suite_charts(summary: Summary, suite: SuiteSummary) -> list[Chart]:
    """A chart for each figure that is known."""
    rows = [row for row in summary.rows(suite.name) if row.tasks and _is_drawn(row, suite)]
    stem = _file_stem(suite.name)
    drawings = {_SCATTER: (summary.cost, partial(draw_scatter, summary, suite, rows))} | {
        name: (measure.field, partial(draw_bars, summary, suite, rows, measure))
        for name, measure in MEASURES.items()
    }
    return [
        Chart(f"{stem}.{name}.svg", draw(), draw(for_phone=True), wide=name == _SCATTER)
        for name, (field, draw) in drawings.items()
        if any(getattr(row, field) is not None for row in rows)
    ]


def _is_drawn(row: PolicyRow, suite: SuiteSummary) -> bool:
    """The default thresholds are many and alike, and would hide the other policies."""
    is_threshold = row.by_default and row.kind in ("sure", "split")
    return not is_threshold or row.frontier or row.policy in (suite.recommended, suite.best_sure)


def _file_stem(suite: str) -> str:
    """Safe on any file system, and different for each suite even where case is ignored."""
    if re.fullmatch(r"[a-z0-9_]{1,60}", suite):
        return suite
    plain = "_".join(re.findall(r"[a-z0-9]+", suite.lower()))[:60] or "suite"
    return f"{plain}-{hashlib.sha256(ascii(suite).encode()).hexdigest()[:8]}"


def save_charts(folder: Path, charts: list[Chart]) -> None:
    """Also removes an earlier report's charts, which would pass for this one's."""
    folder.mkdir(exist_ok=True)
    for name in (_SCATTER, *MEASURES):
        for path in folder.glob(f"*.{name}.svg"):
            if path.read_bytes().startswith(_SIGNATURE):
                path.unlink()
    for chart in charts:
        (folder / chart.file_name).write_text(chart.svg, encoding="utf-8")
