"""Two runs side by side, as text."""

from pytest_thinkbudget.analysis.comparing import PairedRow, RunComparison
from pytest_thinkbudget.reports.blocks import Block, Heading, Table
from pytest_thinkbudget.reports.wording import count, p_value, percent, plural

MOST_TASKS_LISTED = 30


def comparison_blocks(result: RunComparison) -> list[Block]:
    blocks: list[Block] = [f"A: {result.a}", f"B: {result.b}"]
    headers = ["policy", "tasks", "accuracy\nA %", "\nB %", "tokens\nA", "\nB"]
    headers += ["B won-\nlost", "adjusted\np", "B is"]
    for suite in dict.fromkeys(row.suite for row in result.rows):
        rows = [row for row in result.rows if row.suite == suite]
        blocks += [Heading(suite), Table(headers, [_cells(row) for row in rows])]
        for row in rows:
            for verb, tasks in (("lost", row.lost), ("gained", row.gained)):
                if tasks:
                    blocks.append(f"At {row.policy}, B {verb}: {_listed(tasks)}")
    if result.gaps or result.notes:
        blocks += [Heading("Notes"), *result.gaps, *result.notes]
    worse = "; ".join(f"{row.policy} on {row.suite}" for row in result.losses)
    verdict = f"B is significantly worse: {worse}." if worse else "B shows no significant loss."
    allowance = f"The verdicts and p allow for {plural(len(result.rows), 'comparison')}."
    return [*blocks, "", f"{verdict} {allowance}"]


def _cells(row: PairedRow) -> list[str]:
    return [
        row.policy,
        count(row.tasks),
        percent(row.accuracy_a),
        percent(row.accuracy_b),
        count(row.tokens_a),
        count(row.tokens_b),
        f"{row.change.wins}-{row.change.losses}",
        p_value(row.change.p_adjusted),
        row.change.verdict,
    ]


def _listed(tasks: list[str]) -> str:
    more = len(tasks) - MOST_TASKS_LISTED
    rest = f" and {more:,} more (--format json lists all)" if more > 0 else ""
    return ", ".join(tasks[:MOST_TASKS_LISTED]) + rest
