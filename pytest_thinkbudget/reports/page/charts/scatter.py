"""Accuracy against cost: a point for each policy, and the frontier.

A point bears a number, and a key has the names. So labels need no layout, and cannot overlap.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from markupsafe import Markup

from pytest_thinkbudget.analysis.costs import COSTS
from pytest_thinkbudget.analysis.summary import Interval, PolicyRow, SuiteSummary, Summary
from pytest_thinkbudget.reports import wording
from pytest_thinkbudget.reports.page.charts.axes import Axis, linear_axis, log_axis
from pytest_thinkbudget.reports.page.charts.frame import (
    CELL_PX,
    LINE_PX,
    MARGIN_PX,
    PHONE_PX,
    ROLES,
    Role,
    fold,
    frame,
    marked_name,
    role,
    role_words,
)

WIDTH_PX = 1120
_LEFT_PX, _KEY_PX, _LEGEND_ITEM_PX = 56, 400, 160
_SPOT_PX = 26  # points this close share the number of the one that matters most
_KEY_FIGURES_PX = 160  # what a line of the key takes beside the name


@dataclass
class _Dot:
    row: PolicyRow
    role: Role
    x: float
    y: float
    x_interval: Interval
    y_interval: Interval
    accuracy_text: str
    cost_text: str
    leads: bool = False  # its spot's number is drawn on it
    number: int = 0


def draw_scatter(
    summary: Summary,
    suite: SuiteSummary,
    rows: Sequence[PolicyRow],
    remarks: Sequence[str] = (),
    *,
    for_phone: bool = False,
) -> Markup:
    cost_words, width = COSTS[summary.cost].words, PHONE_PX if for_phone else WIDTH_PX
    unknown = [row.policy for row in rows if getattr(row, summary.cost) is None]
    notes = ["Thin lines are 95% intervals. Points that touch share a number.", *remarks]
    notes += wording.cost_sentences(summary, rows, [summary.cost])
    if unknown:
        notes.append(f"Not drawn, since their {cost_words} are unknown: {', '.join(unknown)}")
    rows = [row for row in rows if row.policy not in unknown]
    leaders = [row for row in rows if row.frontier]
    if len({row.accuracy for row in leaders}) == 1:
        notes.append(f"The frontier is a single point, that of {leaders[0].policy}.")
    title, shows_joules = f"Accuracy against {cost_words}", summary.cost == "joules"
    around = frame(title, width, summary, suite, rows, shows_joules=shows_joules, notes=notes)

    roles = [each for each in ROLES if any(role(row, suite) == each for row in rows)]
    columns = (width - 2 * MARGIN_PX) // _LEGEND_ITEM_PX
    legend = [
        (each, MARGIN_PX + at % columns * _LEGEND_ITEM_PX, around.top + 12 + at // columns * 20)
        for at, each in enumerate([*roles, "frontier"])
    ]
    *_, legend_bottom = legend[-1]
    top, right = legend_bottom + 20, width - 2 * MARGIN_PX - (0 if for_phone else _KEY_PX)
    bottom = top + (280 if for_phone else 380)
    x_axis = _cost_axis(rows, summary.cost, right)
    ends = [100 * end for row in rows for end in _interval(row, "accuracy")]
    y_axis = linear_axis(min(ends), max(ends), bottom - 16, top + 16, steps=8)
    dots = _numbered([_dot(row, role(row, suite), summary.cost, x_axis, y_axis) for row in rows])

    key_left, y = (MARGIN_PX, bottom + 52) if for_phone else (right + 2 * MARGIN_PX, top)
    key, name_cells = [], int((width - MARGIN_PX - key_left - _KEY_FIGURES_PX) / CELL_PX)
    for dot in sorted(dots, key=lambda dot: dot.number):
        lines = fold(marked_name(dot.row), name_cells)
        key.append((dot, y, lines))
        y += LINE_PX * len(lines) + 4
    return around.draw(
        "scatter.svg",
        max(y, bottom + 48),
        plot={"left": _LEFT_PX, "top": top, "right": right, "bottom": bottom},
        x_axis=x_axis,
        y_axis=y_axis,
        cost_words=cost_words,
        legend=legend,
        role_words=role_words(suite),
        dots=dots[::-1],  # those that matter most are drawn last
        frontier=sorted((dot.x, dot.y) for dot in dots if dot.row.frontier),
        key=key,
        key_left=key_left,
    )


def _interval(row: PolicyRow, field: str) -> Interval:
    return getattr(row, f"{field}_interval") or (getattr(row, field), getattr(row, field))


def _cost_axis(rows: Sequence[PolicyRow], cost: str, right_px: int) -> Axis:
    costs = [getattr(row, cost) for row in rows]
    ends = [end for row in rows for end in _interval(row, cost)]
    left_px = _LEFT_PX + 16
    steps = (right_px - left_px) // 70
    if min(costs) > 0 and max(costs) > 4 * min(costs):
        # An interval that reaches down to nothing would squeeze all the points to one side.
        return log_axis(max(min(ends), min(costs) / 2), max(ends), left_px, right_px)
    return linear_axis(0, max(ends), left_px, right_px, steps)


def _dot(row: PolicyRow, role: Role, cost: str, x_axis: Axis, y_axis: Axis) -> _Dot:
    price = getattr(row, cost)
    cheapest, dearest = _interval(row, cost)
    worst, best = _interval(row, "accuracy")
    return _Dot(
        row=row,
        role=role,
        x=x_axis.px(price),
        y=y_axis.px(100 * (row.accuracy or 0)),
        x_interval=(x_axis.px(cheapest), x_axis.px(dearest)),
        y_interval=(y_axis.px(100 * worst), y_axis.px(100 * best)),
        accuracy_text=wording.percent(row.accuracy, "%"),
        cost_text=wording.cost_amount(cost, price),
    )


def _numbered(dots: list[_Dot]) -> list[_Dot]:
    """Spots are numbered from the left. Returns the dots, those that matter most first."""
    dots = sorted(dots, key=lambda dot: (ROLES.index(dot.role), not dot.row.frontier))
    spots: list[list[_Dot]] = []  # dots that touch, each group led by its first
    for dot in dots:
        gaps = [max(abs(dot.x - leader.x), abs(dot.y - leader.y)) for leader, *_ in spots]
        dot.leads = min(gaps, default=_SPOT_PX) >= _SPOT_PX
        if dot.leads:
            spots.append([dot])
        else:
            spots[gaps.index(min(gaps))].append(dot)
    for number, spot in enumerate(sorted(spots, key=lambda spot: (spot[0].x, spot[0].y)), 1):
        for dot in spot:
            dot.number = number
    return sorted(dots, key=lambda dot: not dot.leads)
