"""Runs side by side, and the one choice among them."""

from pathlib import Path

from pytest_thinkbudget.analysis.choosing import as_summary
from pytest_thinkbudget.analysis.comparing import PairedRow, RunComparison
from pytest_thinkbudget.analysis.costs import COSTS
from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.reports import wording
from pytest_thinkbudget.reports.advice import advise
from pytest_thinkbudget.reports.blocks import Block, Heading, Table
from pytest_thinkbudget.reports.tables import share
from pytest_thinkbudget.reports.wording import count, p_value, percent, plural

MOST_TASKS_LISTED = 30


def comparison_blocks(result: RunComparison) -> list[Block]:
    blocks: list[Block] = [*_key(result)]
    others = list(result.runs)[1:]
    for run, suite in dict.fromkeys((row.run, row.suite) for row in result.rows):
        headers = ["policy", "tasks", "accuracy\nA %", f"\n{run} %", "tokens\nA", f"\n{run}"]
        headers += [f"{run} won-\nlost", "adjusted\np", f"{run} is"]
        rows = [row for row in result.rows if (row.run, row.suite) == (run, suite)]
        title = suite if len(others) == 1 else f"{suite}: {run} against A"
        blocks += [Heading(title), Table(headers, [_cells(row) for row in rows])]
        for row in rows:
            for verb, tasks in (("lost", row.lost), ("gained", row.gained)):
                if tasks:
                    blocks.append(f"At {row.policy}, {run} {verb}: {_listed(tasks)}")
    if result.gaps or result.notes:
        blocks += [Heading("Notes"), *result.gaps, *result.notes]
    if verdicts := [_verdict(result, run) for run in dict.fromkeys(r.run for r in result.rows)]:
        allowance = f"The verdicts and p allow for {plural(len(result.rows), 'comparison')}."
        blocks += ["", " ".join([*verdicts, allowance])]
    return [*blocks, *_choice(result)]


def write_chart(path: Path, result: RunComparison) -> None:
    # Its libraries are slow to load.
    from pytest_thinkbudget.reports.page.charts.scatter import draw_scatter

    if result.choice.cost is None:
        raise ThinkBudgetError(f"No chart was written. {result.choice.recommendation.reason}")
    summary = as_summary(result.choice, result.samples)
    remarks = [*_key(result), *_currency(result)]
    chart = draw_scatter(summary, summary.suites[0], summary.policies, remarks)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(chart, encoding="utf-8")
    except OSError as error:
        raise ThinkBudgetError(
            f"The chart cannot be written to {path}: {error.strerror}. Give --chart another file."
        ) from error


def _key(result: RunComparison) -> list[str]:
    return [f"{letter}: {title}" for letter, title in result.runs.items()]


def _verdict(result: RunComparison, run: str) -> str:
    worse = "; ".join(f"{row.policy} on {row.suite}" for row in result.losses if row.run == run)
    return (
        f"{run} is significantly worse: {worse}." if worse else f"{run} shows no significant loss."
    )


def _choice(result: RunComparison) -> list[Block]:
    choice, summary = result.choice, as_summary(result.choice, result.samples)
    heading = Heading(f"One choice, on the {plural(choice.tasks, 'task')} that all runs share")
    if choice.cost is None:
        return [heading, f"No recommendation. {choice.recommendation.reason}"]
    cost, advice = choice.cost, choice.recommendation
    frontier = [row for row in choice.candidates if row.frontier]
    table = Table(
        [
            f"frontier of {len(choice.candidates)}\ncandidates",
            "accuracy %\n(95%)",
            COSTS[cost].header,
        ],
        [
            [
                row.policy,
                share(row.accuracy, row.accuracy_interval),
                wording.amount(getattr(row, cost)),
            ]
            for row in sorted(frontier, key=lambda row: getattr(row, cost))
        ],
    )
    basis = [
        f"Policies are replayed, and the cost is {COSTS[cost].words} a task.",
        *_currency(result),
    ]
    basis += wording.cost_sentences(summary, choice.candidates, [cost])
    basis += wording.joules_sentences(choice.candidates) if cost == "joules" else []
    said = advise(summary, advice, summary.suites[0])
    named = [f"Use {result.runs[choice.run]}."] if choice.run else []
    return [
        heading,
        *wording.warnings(summary),
        table,
        " ".join(basis),
        *choice.notes,
        "",
        *filter(None, [" ".join([*named, said.action, *said.gains]), said.certainty]),
        " ".join(said.method),
    ]


def _currency(result: RunComparison) -> list[str]:
    if result.choice.cost != "dollars":
        return ["This holds only if the runs were measured alike, on the machines that will serve."]
    prices = result.choice.prices.items()
    return [f"{letter} costs {wording.price_words(price)}." for letter, price in prices if price]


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
