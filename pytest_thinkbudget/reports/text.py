"""The summary for a terminal, and as Markdown."""

from collections import defaultdict

from pytest_thinkbudget.analysis.summary import PolicyRow, SuiteSummary, Summary
from pytest_thinkbudget.reports import wording
from pytest_thinkbudget.reports.advice import advise
from pytest_thinkbudget.reports.blocks import Block, Heading, as_markdown, as_terminal
from pytest_thinkbudget.reports.snippets import Snippet, deployment
from pytest_thinkbudget.reports.tables import (
    COST_TABLE_COSTS,
    MOST_TAGS,
    cost_table,
    live_table,
    policy_table,
    tag_table,
    thinking_table,
)

MOST_ROWS = 60  # past this, a terminal gets a shorter summary
MOST_ROWS_IN_SUITE = 12  # and past this, a suite in it shows only the rows that matter
MOST_SENTENCES = 4
MOST_TERMINAL_TAGS = 6


def terminal_lines(summary: Summary) -> list[str]:
    short = sum(len(_rows(summary, each, False)) for each in summary.shown_suites()) > MOST_ROWS
    details = _details(summary, wide=False, short=short)
    return as_terminal([*_opening(summary), *details, *_recommendations(summary)])


def markdown(summary: Summary) -> str:
    details = _details(summary, wide=True, short=False)
    gates = [gate.line for gate in sorted(summary.gates, key=lambda gate: gate.passed)]
    return as_markdown([*gates, *_opening(summary), *_recommendations(summary), *details])


def _rows(summary: Summary, suite: SuiteSummary, wide: bool) -> list[PolicyRow]:
    """In a terminal, the best of the default thresholds stands for them all."""
    return [
        row
        for row in summary.rows(suite.name)
        if row.tasks
        if wide or row.kind != "sure" or not row.by_default or row.policy == suite.best_sure
    ]


def _opening(summary: Summary) -> list[Block]:
    return [wording.run_sentence(summary), *wording.warnings(summary)]


def _heading(summary: Summary, text: str) -> Heading:
    return Heading(f"{text} (SIMULATED)" if summary.simulated else text)


def _details(summary: Summary, wide: bool, short: bool) -> list[Block]:
    blocks: list[Block] = []
    suites = summary.shown_suites()
    for suite in suites:
        if summary.rows(suite.name):
            blocks += _suite(summary, suite, wide, short)
    if any(suite.tasks for suite in suites):
        blocks += ["", _legend(summary, wide, short)]
    thinking = thinking_table(suites, largest_only=short)
    if thinking.rows:
        blocks += [_heading(summary, "Cut-off replies, and thoughts that finished"), thinking]
    for name in dict.fromkeys(row.suite for row in summary.live):
        blocks += _live(summary, name)
    notes = [
        *(f"{s.name}: {wording.suite_sentence(s)}" for s in suites if not summary.rows(s.name)),
        *summary.notes,
        *wording.spend_sentences(summary),
    ]
    return [*blocks, Heading("Notes"), *notes] if notes else blocks


def _suite(summary: Summary, suite: SuiteSummary, wide: bool, short: bool) -> list[Block]:
    blocks: list[Block] = [_heading(summary, f"{suite.title}: {wording.suite_sentence(suite)}")]
    rows = _rows(summary, suite, wide)
    hidden = len(_rows(summary, suite, True)) - len(rows)
    if short and len(rows) > MOST_ROWS_IN_SUITE:
        rows = _those_that_matter(rows, suite)
    if rows:
        blocks.append(policy_table(rows, suite.best_fixed, summary.cost, wide))
    joules = wording.joules_sentences(rows)
    is_counted = any(row.prompt_tokens or row.latency or row.dollars for row in rows)
    if rows and (wide or ((joules or is_counted) and not short)):
        blocks += ["", cost_table(rows, wide)]
    set_aside = wording.set_aside_sentences(summary.rows(suite.name))
    failures = (
        []
        if short and suite is not summary.shown_suites()[-1]
        else wording.failure_sentences(suite)
    )
    probes = wording.settled_sentences(suite)
    if hidden:
        others = wording.plural(hidden, "other threshold")
        probes = [" ".join([*probes, f"The report files have {others} of sure."])]
    return [
        *blocks,
        *joules,
        *probes,
        *failures,
        *_comparisons(rows, suite, short),
        *set_aside,
        *_tags(summary, suite, wide, short),
    ]


def _tags(summary: Summary, suite: SuiteSummary, wide: bool, short: bool) -> list[Block]:
    if short or not suite.tags:
        return []
    most = MOST_TAGS if wide else MOST_TERMINAL_TAGS
    return ["", tag_table(summary, suite, most), wording.tag_sentence(suite, most)]


def _those_that_matter(rows: list[PolicyRow], suite: SuiteSummary) -> list[PolicyRow]:
    """The fixed budgets, the oracle, sure, the advice, and a policy for each frontier point."""
    points = {(row.accuracy, row.tokens): row for row in reversed(rows) if row.frontier}
    return [
        row
        for row in rows
        if row.kind in ("fixed", "oracle", "sure")
        or row.policy == suite.recommended
        or row in points.values()
    ]


def _is_better(row: PolicyRow) -> bool:
    return row.versus_best_fixed is not None and row.versus_best_fixed.verdict == "better"


def _comparisons(rows: list[PolicyRow], suite: SuiteSummary, short: bool) -> list[str]:
    """Spells out the comparisons that a choice would turn on. The table has them all."""
    rivals = [row for row in rows if row.versus_best_fixed]
    if len(rivals) > MOST_SENTENCES:
        rivals = [row for row in rivals if row.kind != "fixed"] or rivals
    if len(rivals) > MOST_SENTENCES:
        rivals = [row for row in rivals if row.frontier]
    rivals = sorted(rivals, key=lambda row: (row.policy != suite.recommended, not _is_better(row)))
    return [
        wording.comparison_sentence(row.policy, row.versus_best_fixed)
        for row in rivals[: 1 if short else MOST_SENTENCES]
        if row.versus_best_fixed
    ]


def _legend(summary: Summary, wide: bool, short: bool) -> str:
    signs = "" if wide else " Beside it, + is better, - worse and = indistinguishable."
    rest = " Every policy, cost and tag is in `report --format markdown`." if short else ""
    costs = [summary.cost, *(() if short else COST_TABLE_COSTS)]
    meanings = wording.cost_sentences(summary, summary.policies, costs)
    return " ".join([wording.legend(summary) + signs, *meanings]) + rest


def _live(summary: Summary, suite: str) -> list[Block]:
    rows = [row for row in summary.live if row.suite == suite]
    return [
        _heading(summary, f"{suite}: live beside replayed"),
        live_table(summary, suite),
        wording.LIVE_SECONDS,
        *wording.joules_sentences([*rows, *summary.rows(suite)]),
        *filter(None, map(wording.passes_sentence, rows)),
    ]


def _recommendations(summary: Summary) -> list[Block]:
    blocks: list[Block] = []
    users: dict[tuple[Snippet, ...], list[str]] = defaultdict(list)
    for suite in summary.suites:
        if suite.recommendation:
            advice = advise(summary, suite.recommendation, suite)
            blocks += [
                " ".join([f"{suite.name}:", advice.headline, *advice.reasons]),
                *advice.commands,
            ]
            users[tuple(deployment(summary, suite))].append(suite.name)
    for snippets, suites in users.items():
        if snippets:
            blocks += ["", f"To put it to work on {', '.join(suites)}:", *snippets]
    return [_heading(summary, "Recommendation"), *blocks] if blocks else []
