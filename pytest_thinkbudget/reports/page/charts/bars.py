"""One figure for each policy, as bars with intervals."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from markupsafe import Markup

from pytest_thinkbudget.analysis.summary import Interval, PolicyRow, SuiteSummary, Summary
from pytest_thinkbudget.reports import wording
from pytest_thinkbudget.reports.page.charts.axes import linear_axis
from pytest_thinkbudget.reports.page.charts.frame import (
    LINE_PX,
    MARGIN_PX,
    PHONE_PX,
    Role,
    fold,
    frame,
    marked_name,
    role,
    role_words,
    width_px,
)

WIDTH_PX = 552
_NAME_CELLS, _PHONE_NAME_CELLS = 31, 18
_GAP_PX = 6
_HEADING_PX = 26


@dataclass(frozen=True)
class Measure:
    field: str  # of PolicyRow
    title: str
    unit: str
    scale: int  # from the field to the axis
    text: Callable[[float | None], str]


MEASURES = {
    "accuracy": Measure(
        "accuracy", "Accuracy by policy", "% of tasks solved", 100, wording.percent
    ),
    "false-visible-commit": Measure(
        "false_visible_commit",
        "False-visible-commit: passes the visible test, but is wrong",
        "% of all tasks",
        100,
        wording.percent,
    ),
    "joules-per-correct": Measure(
        "joules_per_correct", "Joules per correct answer", "joules", 1, wording.amount
    ),
    "energy-multiple": Measure(
        "joules_per_correct_ratio",
        "What thinking multiplies the energy of a correct answer by",
        "times that with thinking off",
        1,
        wording.times,
    ),
}


@dataclass(frozen=True)
class _Bar:
    name: list[str]
    role: Role
    top: float
    middle: float
    text: str
    value: float | None
    interval: Interval | None


def draw_bars(
    summary: Summary,
    suite: SuiteSummary,
    rows: Sequence[PolicyRow],
    measure: Measure,
    *,
    for_phone: bool = False,
) -> Markup:
    width, name_cells = (PHONE_PX, _PHONE_NAME_CELLS) if for_phone else (WIDTH_PX, _NAME_CELLS)
    roles, words = {role(row, suite) for row in rows}, role_words(suite)
    shapes: dict[Role, str] = {"recommended": "Star", "best_fixed": "Pentagon"}
    marks = [f"{shape}: {words[each]}." for each, shape in shapes.items() if each in roles]
    notes = [" ".join(marks)] if marks else []
    if any(getattr(row, measure.field) is None for row in rows):
        notes.append(f"A policy with no figure shows {wording.UNKNOWN}.")
    if hasattr(rows[0], interval := f"{measure.field}_interval"):
        notes.append("Thin lines are 95% intervals.")
        if any(getattr(row, measure.field) and not getattr(row, interval) for row in rows):
            notes.append("Where a bar has no line, the tasks are too few to bound it.")
    shows_joules = measure.field.startswith("joules")
    around = frame(
        measure.title, width, summary, suite, rows, shows_joules=shows_joules, notes=notes
    )
    bars = []
    y, divider = around.top + _GAP_PX, None
    for row in sorted(rows, key=lambda row: not row.deployable):
        if not row.deployable and divider is None:
            divider, y = y + 2, y + _HEADING_PX
        bars.append(_bar(row, role(row, suite), measure, y, name_cells))
        y += LINE_PX * len(bars[-1].name) + _GAP_PX

    left = MARGIN_PX + 22 + max(width_px(line) for bar in bars for line in bar.name)
    right = width - MARGIN_PX - 14 - max(width_px(bar.text) for bar in bars)
    most = max(max(bar.interval) if bar.interval else bar.value or 0 for bar in bars)
    return around.draw(
        "bars.svg",
        y + 44,
        bars=bars,
        axis=linear_axis(0, most, left, right, steps=2 if for_phone else 4),
        unit=measure.unit,
        divider=divider,
        bottom=y,
    )


def _bar(row: PolicyRow, role: Role, measure: Measure, top: float, name_cells: int) -> _Bar:
    name = fold(marked_name(row), name_cells)
    value, interval = getattr(row, measure.field), getattr(row, f"{measure.field}_interval", None)
    return _Bar(
        name=name,
        role=role,
        top=top,
        middle=top + LINE_PX * len(name) / 2,
        text=measure.text(value),
        value=None if value is None else value * measure.scale,
        interval=interval and (interval[0] * measure.scale, interval[1] * measure.scale),
    )
