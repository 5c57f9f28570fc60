"""The chart files, read as XML."""

import math
import re
from itertools import pairwise
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from page_runs import sweep, write_report, write_run

from pytest_thinkbudget.reports.page.charts.axes import linear_axis, log_axis
from pytest_thinkbudget.reports.page.charts.frame import cells, fold

KINDS = ["accuracy-against-cost", "accuracy", "false-visible-commit", "joules-per-correct"]
KINDS += ["energy-multiple"]


def chart(folder, kind, suite="sums"):
    return ElementTree.parse(folder / "charts" / f"{suite}.{kind}.svg").getroot()


def words(node):
    return " ".join(text.text.strip() for text in node.findall(".//{*}text"))


def names(folder):
    return {path.name for path in (folder / "charts").iterdir()}


def test_each_suite_and_the_pool_get_the_charts_that_the_page_shows(tmp_path):
    write_report(write_run(tmp_path, sweep("sums") + sweep("code")))
    assert names(tmp_path) == {f"{s}.{k}.svg" for s in ("sums", "code", "all") for k in KINDS}
    page = (tmp_path / "report.html").read_text("utf-8")
    assert all(path.read_text("utf-8") in page for path in (tmp_path / "charts").iterdir())


def test_an_unknown_figure_gets_no_chart(tmp_path):
    write_report(write_run(tmp_path, sweep(joules=None, visible_pass=None)))
    assert names(tmp_path) == {"sums.accuracy.svg", "sums.accuracy-against-cost.svg"}
    assert "Energy is not known" in (tmp_path / "report.html").read_text("utf-8")


def test_a_policy_whose_cost_is_unknown_is_named_and_not_drawn(tmp_path):
    records = sweep(budgets=[0]) + sweep(budgets=[256], think_tokens=None)
    write_report(write_run(tmp_path, records), specs=["fixed:256"], cost="think_tokens")
    scatter = chart(tmp_path, "accuracy-against-cost")
    assert len(scatter.findall(".//*[@class='dot']")) == 1
    assert "thinking tokens are unknown: fixed:256" in words(scatter)


@pytest.mark.parametrize("simulated", [True, False])
def test_every_file_says_what_its_figures_rest_on(tmp_path, simulated):
    write_report(write_run(tmp_path, sweep(simulated=simulated), missing_records=3))
    for kind in KINDS:
        text = words(chart(tmp_path, kind))
        assert ("SIMULATED" in text) == simulated
        for expected in ("sums: 40 tasks", "tiny", "replayed", "INCOMPLETE", "ot deployable"):
            assert expected in text


@pytest.mark.parametrize(
    ("basis", "label"), [("estimated", "estimated"), ("shared", "shared out over batches of 4.0")]
)
def test_joules_carry_their_basis(tmp_path, basis, label):
    write_report(write_run(tmp_path, sweep(joules_basis=basis, batch=4.0)), cost="joules")
    for kind in ("accuracy-against-cost", "joules-per-correct"):
        assert f"Joules are replayed, {label}." in words(chart(tmp_path, kind))


def ticks(svg, coordinate, belongs):
    numbers = [t for t in svg.findall("{*}g/{*}text") if re.fullmatch(r"[0-9,.]+", t.text)]
    return [
        (float(t.get(coordinate)), float(t.text.replace(",", ""))) for t in numbers if belongs(t)
    ]


def read_off(marks, px, scale=float):
    (first_px, first), *_, (last_px, last) = marks
    return scale(first) + (px - first_px) / (last_px - first_px) * (scale(last) - scale(first))


@pytest.mark.parametrize(
    ("kind", "field", "scale"),
    [
        ("accuracy", "accuracy", 100),
        ("false-visible-commit", "false_visible_commit", 100),
        ("joules-per-correct", "joules_per_correct", 1),
    ],
)
def test_bars_read_against_their_axis_give_the_summary(tmp_path, kind, field, scale):
    summary = write_report(write_run(tmp_path, sweep()))
    svg = chart(tmp_path, kind)
    marks = ticks(svg, "x", lambda _: True)
    bars = svg.findall(".//*[@class='bar']")
    assert len(bars) == sum(row.tasks > 0 for row in summary.rows("sums"))
    for bar in bars:
        row = summary.row("sums", bar.find("{*}text").text.removesuffix(" †"))
        if getattr(row, field) is None:
            assert words(bar).endswith(" -")
            assert bar.find("{*}path") is None
            continue
        length, whisker = (path.get("d") for path in bar.findall("{*}path")[-2:])
        pixels = [re.search(r"H([0-9.]+)", length)[1], *re.findall(r"[MH]([0-9.]+)", whisker)]
        expected = [getattr(row, field), *getattr(row, f"{field}_interval")]
        assert [read_off(marks, float(px)) for px in pixels] == pytest.approx(
            [scale * value for value in expected], abs=marks[-1][1] / 500
        )


def test_points_read_against_their_axes_give_the_summary(tmp_path):
    summary = write_report(write_run(tmp_path, sweep()))
    svg = chart(tmp_path, "accuracy-against-cost")
    across = ticks(svg, "x", lambda text: text.get("text-anchor") is None)
    upright = ticks(
        svg, "y", lambda text: text.get("text-anchor") == "end" and text.get("x") == "50"
    )
    frontier = set()
    for dot in svg.findall(".//*[@class='dot']"):
        row = summary.row("sums", dot.find("{*}title").text.partition(": ")[0])
        x, y = re.findall(r"[0-9.]+", dot.find("{*}path").get("transform"))[:2]
        assert math.exp(read_off(across, float(x), math.log)) == pytest.approx(row.tokens, 0.002)
        assert read_off(upright, float(y) + 4) == pytest.approx(100 * row.accuracy, abs=0.1)
        assert (dot.find("{*}path").get("fill") == "#fff") == (not row.deployable)
        frontier |= {f"{x},{y}"} if row.frontier else set()
    assert len(frontier) > 1
    assert set(svg.find("{*}polyline").get("points").split()) == frontier


def test_the_energy_multiple_and_the_best_fixed_budget_are_shown(tmp_path):
    summary = write_report(write_run(tmp_path, sweep()), margin_points=40)
    off, best = (summary.row("sums", spec) for spec in ("fixed:0", "fixed:1024"))
    multiple = (best.joules / best.accuracy) / (off.joules / off.accuracy)
    assert f"fixed:1024 x{multiple:.1f}" in words(chart(tmp_path, "energy-multiple"))
    for kind in KINDS:
        assert "best fixed budget" in words(chart(tmp_path, kind))


def test_any_suite_name_gives_a_safe_file_of_its_own(tmp_path):
    suites = ["../up", "Up", "up", "u/p", "all", "数学", "\x1b[2J\uffff", "x" * 300, "x" * 301]
    folder = write_run(tmp_path / "run", [r for name in suites for r in sweep(name, tasks=2)])
    write_report(folder)
    assert len({name.lower() for name in names(folder) if ".accuracy." in name}) == len(suites) + 1
    assert sorted(tmp_path.rglob("*.svg")) == sorted((folder / "charts").iterdir())
    for name in names(folder):
        assert re.fullmatch(r"[a-z0-9_][a-z0-9_.-]{1,110}", name)
        ElementTree.parse(folder / "charts" / name)


def test_writing_again_removes_stale_charts_and_nothing_else(tmp_path):
    write_report(write_run(tmp_path, sweep("old")))
    (tmp_path / "charts" / "mine.accuracy.svg").write_text("<svg/>")
    write_report(write_run(tmp_path, sweep("new")))
    assert names(tmp_path) == {"mine.accuracy.svg", *(f"new.{kind}.svg" for kind in KINDS)}


@given(st.text(), st.integers(4, 40))
def test_folding_keeps_to_the_width_and_shows_what_it_drops(text, width):
    lines = fold(text, width)
    assert len(lines) <= 3
    assert all(cells(line) <= width and line.isprintable() for line in lines)
    assert not text.isprintable() or "".join(lines) == text or lines[-1].endswith("…")


@given(st.floats(1e-6, 1e6), st.floats(4, 1e6))
def test_axes_hold_their_values_and_have_distinct_ticks(low, ratio):
    high = low * ratio
    for axis in (linear_axis(0, high, 0, 1000, steps=10), log_axis(low, high, 0, 1000)):
        assert axis.low <= low < high <= axis.high * (1 + 1e-9)
        labels = [text for _, text in axis.marks()]
        assert 2 <= len(set(labels)) == len(labels)
        assert all(right - left > 45 for (left, _), (right, _) in pairwise(axis.marks()))
