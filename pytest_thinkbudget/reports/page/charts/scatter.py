"""Accuracy against cost: a point for each policy, and the frontier."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

from markupsafe import Markup

from pytest_thinkbudget.analysis.costs import COSTS
from pytest_thinkbudget.analysis.summary import Interval, PolicyRow, SuiteSummary, Summary
from pytest_thinkbudget.reports import wording
from pytest_thinkbudget.reports.page.charts.axes import Axis, linear_axis, log_axis
from pytest_thinkbudget.reports.page.charts.frame import MARGIN_PX, Role, frame, marked_name, role
from pytest_thinkbudget.reports.page.charts.lettering import LINE_PX, fold, width_px
from pytest_thinkbudget.reports.page.charts.placing import Board, Place, Point

WIDTH_PX = 1120
_LEFT_PX, _RIGHT_PX, _PLOT_HEIGHT_PX = 64, WIDTH_PX - 32, 380
_FEW_POINTS = 12  # with more, the lesser policies are numbered and named in a key
_NAMES_AT_A_SPOT = 2
_SPOT_PX = 4
_NAME_CELLS = 48
_KEY_COLUMNS, _KEY_CELLS = 4, 31


@dataclass
class _Dot:
    row: PolicyRow
    role: Role
    at: Point
    across: Interval  # the intervals, in pixels
    upright: Interval
    tip: str
    label: str = ""
    place: Place | None = None

    @property
    def stands_out(self) -> bool:
        return self.row.frontier or self.role != "adaptive"

    @property
    def spot(self) -> Point:
        """Points too close to tell apart share a spot, and one label for their numbers."""
        return self.at[0] // _SPOT_PX, self.at[1] // _SPOT_PX


def draw_scatter(
    summary: Summary, suite: SuiteSummary, rows: Sequence[PolicyRow], remarks: Sequence[str] = ()
) -> Markup:
    cost_words = COSTS[summary.cost].words
    title = f"Accuracy against {cost_words}"
    unknown = [row.policy for row in rows if getattr(row, summary.cost) is None]
    notes = [*remarks, *wording.cost_sentences(summary, rows, [summary.cost])]
    if unknown:
        notes.append(f"Not drawn, since their {cost_words} are unknown: {', '.join(unknown)}")
    rows = [row for row in rows if row.policy not in unknown]
    leaders = [row for row in rows if row.frontier]
    if len({row.accuracy for row in leaders}) == 1:
        notes.append(f"The frontier is a single point, that of {leaders[0].policy}.")
    around = frame(
        title, WIDTH_PX, summary, suite, rows, shows_joules=summary.cost == "joules", notes=notes
    )
    top = around.top + 34  # below the legend
    bottom = top + _PLOT_HEIGHT_PX
    x_axis = _cost_axis(rows, summary.cost)
    ends = [100 * end for row in rows for end in _interval(row, "accuracy")]
    y_axis = linear_axis(min(ends), max(ends), bottom - 12, top + 28, steps=8)
    dots = [_dot(row, role(row, suite), summary.cost, x_axis, y_axis) for row in rows]
    frontier = sorted(dot.at for dot in dots if dot.row.frontier)

    board = Board(_LEFT_PX, top, WIDTH_PX - MARGIN_PX, bottom)
    for dot in dots:
        board.add_marker(dot.at)
    for start, end in pairwise(frontier):
        board.add_line(start, end)
    key, key_bottom = _key(_label(dots, board), bottom + 54)
    return around.draw(
        "scatter.svg",
        key_bottom + 4,
        plot={"left": _LEFT_PX, "top": top, "right": _RIGHT_PX, "bottom": bottom},
        x_axis=x_axis,
        y_axis=y_axis,
        cost_words=cost_words,
        choice_label=wording.choice_label(suite),
        dots=sorted(dots, key=lambda dot: (dot.role == "recommended", dot.stands_out)),
        frontier=frontier,
        key=key,
    )


def _interval(row: PolicyRow, field: str) -> Interval:
    return getattr(row, f"{field}_interval") or (getattr(row, field), getattr(row, field))


def _cost_axis(rows: Sequence[PolicyRow], cost: str) -> Axis:
    costs = [getattr(row, cost) for row in rows]
    ends = [end for row in rows for end in _interval(row, cost)]
    if min(costs) > 0 and max(costs) > 4 * min(costs):
        # An interval that reaches down to nothing would squeeze all the points to one side.
        return log_axis(max(min(ends), min(costs) / 2), max(ends), _LEFT_PX, _RIGHT_PX)
    return linear_axis(0, max(ends), _LEFT_PX + 12, _RIGHT_PX, steps=10)


def _dot(row: PolicyRow, role: Role, cost: str, x_axis: Axis, y_axis: Axis) -> _Dot:
    price = getattr(row, cost)
    cheapest, dearest = _interval(row, cost)
    worst, best = _interval(row, "accuracy")
    return _Dot(
        row=row,
        role=role,
        at=(x_axis.px(price), y_axis.px(100 * (row.accuracy or 0))),
        across=(x_axis.px(cheapest), x_axis.px(dearest)),
        upright=(y_axis.px(100 * worst), y_axis.px(100 * best)),
        tip=f"{row.policy}: {wording.percent(row.accuracy, '%')} "
        f"({wording.percent_range(row.accuracy_interval)}) "
        f"at {wording.amount(price)} {COSTS[cost].words}",
    )


def _label(dots: list[_Dot], board: Board) -> list[_Dot]:
    """Names the points that matter most, where there is room. Returns the rest, numbered."""
    named_at: Counter[Point] = Counter()
    for dot in sorted(dots, key=lambda dot: (dot.role != "recommended", not dot.stands_out)):
        name, *more = fold(marked_name(dot.row), _NAME_CELLS)
        is_worth_naming = dot.stands_out or len(dots) <= _FEW_POINTS
        if is_worth_naming and not more and named_at[dot.spot] < _NAMES_AT_A_SPOT:
            dot.label, dot.place = name, board.place_near(dot.at, width_px(name) + 4)
            named_at[dot.spot] += 1
    numbered = sorted((dot for dot in dots if not dot.place), key=lambda dot: dot.spot)
    for _, group in groupby(enumerate(numbered, 1), key=lambda pair: pair[1].spot):
        (first, dot), *others = group
        dot.label = f"{first}-{others[-1][0]}" if others else str(first)
        dot.place = board.place_anywhere(dot.at, width_px(dot.label) + 4)
    return numbered


def _key(numbered: list[_Dot], top: float) -> tuple[list[tuple[Point, list[str]]], float]:
    """Each entry's place and lines; and where the key ends."""
    entries = []
    column_px = (WIDTH_PX - 2 * MARGIN_PX) / _KEY_COLUMNS
    for first in range(0, len(numbered), _KEY_COLUMNS):
        row = numbered[first : first + _KEY_COLUMNS]
        names = [fold(marked_name(dot.row), _KEY_CELLS) for dot in row]
        entries += [((MARGIN_PX + n * column_px, top), name) for n, name in enumerate(names)]
        top += max(map(len, names)) * LINE_PX + 3
    return entries, top
