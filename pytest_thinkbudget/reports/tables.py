"""The tables of the text reports. A wide table has the columns that a terminal has no room for."""

from collections.abc import Sequence

from pytest_thinkbudget.analysis.costs import COSTS
from pytest_thinkbudget.analysis.rows import THINKING_OFF
from pytest_thinkbudget.analysis.summary import Interval, LiveRow, PolicyRow, SuiteSummary, Summary
from pytest_thinkbudget.reports.blocks import Table
from pytest_thinkbudget.reports.wording import (
    UNKNOWN,
    amount,
    amount_range,
    choice_label,
    cost_amount,
    count,
    p_value,
    percent,
    percent_range,
    times,
)

COST_TABLE_COSTS = ("dollars", "seconds", "latency")  # those of its columns that need explaining
MOST_NARROW_COLUMNS = 9
MOST_TAGS = 200  # in a file's table
_VERDICT_SIGNS = {"better": "+", "worse": "-", "indistinguishable": "="}


def main_table(rows: Sequence[PolicyRow], cost: str) -> Table:
    return _parted(rows, [{"policy": r.policy} | _figures(r, rows, cost, False) for r in rows])


def suites_table(rows: Sequence[PolicyRow], cost: str) -> Table:
    """Each suite is named at its first row."""
    cells = []
    for before, row in zip([None, *rows], rows, strict=False):
        name = "" if before and before.suite == row.suite else f"{row.suite} ({row.tasks:,})"
        figures = _figures(row, rows, cost, False)
        if cost != "think_tokens":
            del figures[COSTS["think_tokens"].header]
        cells.append({"suite (tasks)": name, "policy": row.policy} | figures)
    return Table(list(cells[0]), [list(each.values()) for each in cells], 2)


def policy_table(rows: Sequence[PolicyRow], best_fixed: str | None, cost: str, wide: bool) -> Table:
    cells = [
        {"policy": f"{row.policy} *" if row.frontier else row.policy}
        | _figures(row, rows, cost, wide)
        | _against_best(row, best_fixed, wide)
        for row in rows
    ]
    return _parted(rows, cells)


def _parted(rows: Sequence[PolicyRow], cells: list[dict[str, str]]) -> Table:
    """Deployable policies come first, and the baselines apart, below them."""
    body = [list(each.values()) for each, row in zip(cells, rows, strict=True) if row.deployable]
    apart = [list(each.values()) for each, r in zip(cells, rows, strict=True) if not r.deployable]
    if apart:
        body += [["not deployable:"] + [""] * (len(cells[0]) - 1), *apart]
    return Table(list(cells[0]), body)


def _figures(row: PolicyRow, rows: Sequence[PolicyRow], cost: str, wide: bool) -> dict[str, str]:
    cells = {"accuracy %\n(95%)": share(row.accuracy, row.accuracy_interval)}
    for name in ("think_tokens", "tokens", cost):
        cells[COSTS[name].header] = cost_amount(name, getattr(row, name), 2 if wide else 0)
    if wide or any(each.cut_off for each in rows):
        cells["cut\noff %"] = percent(row.cut_off)
    if wide or any(each.false_visible_commit is not None for each in rows):
        cells["false\npass %"] = percent(row.false_visible_commit)
    if wide and row.false_visible_commit is not None:
        cells["false\npass %"] += f" ({percent_range(row.false_visible_commit_interval)})"
    if any(each.unreadable for each in rows):
        cells["unreadable %" if wide else "unread-\nable %"] = percent(row.unreadable)
    if any(each.joules is not None for each in rows):
        cells["J per\ncorrect"] = amount(row.joules_per_correct)
    return cells


def _against_best(row: PolicyRow, best: str | None, wide: bool) -> dict[str, str]:
    result = row.versus_best_fixed
    cells = {"won-\nlost": f"{result.wins}-{result.losses}" if result else ""}
    cells["adjusted\np"] = "best" if row.policy == best else ""
    if result:
        verdict = result.verdict if wide else _VERDICT_SIGNS[result.verdict]
        cells["adjusted\np"] = f"{p_value(result.p_adjusted)} {verdict}"
    return cells


def cost_table(rows: Sequence[PolicyRow], wide: bool) -> Table:
    def amounts(*names: str) -> dict[str, list[str]]:
        return {COSTS[name].header: [amount(getattr(row, name)) for row in rows] for name in names}

    columns = {
        "policy": [row.policy for row in rows],
        "all tokens\n(95%)": [amount_range(row.tokens_interval) for row in rows],
        "tokens\nvs off": [times(row.tokens_ratio) for row in rows],
        "prompt\ntokens": [count(row.prompt_tokens) for row in rows],
        **amounts("dollars", "seconds"),
        "wait s\np50": [amount(row.latency_p50) for row in rows],
        "wait s\np95": [amount(row.latency_p95) for row in rows],
        **amounts("joules"),
        "J per\ntoken": [amount(row.joules_per_token) for row in rows],
        "J per correct\n(95%)": [amount_range(row.joules_per_correct_interval) for row in rows],
        "J/correct\nvs off": [times(row.joules_per_correct_ratio) for row in rows],
    }
    known = {name: cells for name, cells in columns.items() if set(cells) != {UNKNOWN}}
    if not wide and len(known) > MOST_NARROW_COLUMNS:
        known = {name: cells for name, cells in known.items() if "(95%)" not in name}
    return Table(list(known), [list(cells) for cells in zip(*known.values(), strict=True)])


def tag_table(summary: Summary, suite: SuiteSummary, most: int) -> Table:
    roles = [
        (choice_label(suite), suite.recommended),
        ("thinking off", THINKING_OFF),
        ("best fixed", suite.best_fixed),
    ]
    shown = [
        (role, row) for role, spec in roles if (row := summary.row(suite.name, spec)) and row.tasks
    ]
    rows = [
        [
            "(no tag)" if each.tag is None else each.tag,
            count(each.tasks),
            *(share(each.accuracy[r.policy], each.accuracy_interval[r.policy]) for _, r in shown),
        ]
        for each in suite.tags[:most]
    ]
    total = [share(row.accuracy, row.accuracy_interval) for _, row in shown]
    return Table(
        ["accuracy % (95%)\nby tag", "tasks", *(f"{role}\n{row.policy}" for role, row in shown)],
        [*rows, ["(total)", count(suite.tasks), *total]],
    )


def share(value: float | None, interval: Interval | None) -> str:
    return f"{percent(value)} ({percent_range(interval)})"


def thinking_table(suites: Sequence[SuiteSummary]) -> Table:
    headers = ["suite", "budget", "replies", "cut\noff", "their share\nof tokens %"]
    headers += ["finished\nunforced", "of those:\nright off", "right\nthinking"]
    rows = [
        [
            suite.name,
            str(view.budget),
            count(view.replies),
            count(view.cut_off),
            percent(view.cut_off_token_share),
            count(view.finished),
            count(view.finished_right_off),
            count(view.finished_right_on),
        ]
        for suite in suites
        for view in suite.thinking
        if view.budget.thinks
    ]
    return Table(headers, rows)


def live_table(summary: Summary, suite: str) -> Table:
    headers = ["policy", "", "tasks", "accuracy\n%", "think\ntokens", "all\ntokens"]
    headers += [COSTS["seconds"].header, "J per\ntask", "J per\ncorrect"]
    rows = []
    for live in (row for row in summary.live if row.suite == suite):
        rows.append([live.policy, "live", *_live_cells(live)])
        replayed = summary.row(suite, live.policy)
        if replayed and replayed.tasks:
            rows.append(["", "replayed", *_live_cells(replayed)])
    return Table(headers, rows, text_columns=2)


def _live_cells(row: LiveRow | PolicyRow) -> list[str]:
    return [
        count(row.tasks),
        percent(row.accuracy),
        count(row.think_tokens, 1),
        count(row.tokens, 1),
        amount(row.seconds),
        amount(row.joules),
        amount(row.joules_per_correct),
    ]
