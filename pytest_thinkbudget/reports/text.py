"""The summary for a terminal, and as Markdown."""

from collections import defaultdict

from pytest_thinkbudget.analysis.summary import POOLED, LiveRow, PolicyRow, SuiteSummary, Summary
from pytest_thinkbudget.reports import wording
from pytest_thinkbudget.reports.advice import Snippet, deployment
from pytest_thinkbudget.reports.blocks import Block, Heading, as_markdown, as_terminal
from pytest_thinkbudget.reports.tables import cost_table, live_table, policy_table, thinking_table

MOST_ROWS = 60  # past this, a terminal gets a shorter summary
MOST_ROWS_IN_SUITE = 12  # and past this, a suite in it shows only the rows that matter
MOST_SENTENCES = 4


def terminal_lines(summary: Summary) -> list[str]:
    shown = {suite.name for suite in summary.shown_suites()}
    short = sum(row.tasks > 0 and row.suite in shown for row in summary.policies) > MOST_ROWS
    details = _details(summary, wide=False, short=short)
    return as_terminal([*_opening(summary), *details, *_recommendations(summary)])


def markdown(summary: Summary) -> str:
    details = _details(summary, wide=True, short=False)
    return as_markdown([*_opening(summary), *_recommendations(summary), *details])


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
    name = "all suites pooled" if suite.name == POOLED else suite.name
    blocks: list[Block] = [_heading(summary, f"{name}: {wording.suite_sentence(suite)}")]
    rows = [row for row in summary.rows(suite.name) if row.tasks]
    if short and len(rows) > MOST_ROWS_IN_SUITE:
        rows = _those_that_matter(rows, suite)
    if rows:
        blocks.append(policy_table(rows, suite.best_fixed, wide))
    label = next((row.joules_label for row in rows if row.joules_label), None)
    if rows and (wide or (label and not short)):
        blocks += ["", cost_table(rows)]
    if label:
        blocks.append(f"Joules are {label}.")
    blocks += _comparisons(rows, suite, short)
    doubted = [row for row in rows if row.caveat]
    if doubted:
        names = ", ".join(row.policy for row in doubted)
        blocks.append(f"{names} cannot be recommended: {doubted[0].caveat}.")
    reasons = defaultdict(list)
    for row in summary.rows(suite.name):
        if row.not_applicable:
            reasons[row.not_applicable].append(row.policy)
    for reason, specs in reasons.items():
        if len(specs) > MOST_SENTENCES:
            specs = list(dict.fromkeys(spec.partition(":")[0] for spec in specs))
        verb = "does" if len(specs) == 1 else "do"
        blocks.append(f"{', '.join(specs)} {verb} not apply: {reason}.")
    return blocks


def _those_that_matter(rows: list[PolicyRow], suite: SuiteSummary) -> list[PolicyRow]:
    """The fixed budgets, the oracle, the advice, and one policy for each point of the frontier."""
    points = {(row.accuracy, row.tokens): row for row in reversed(rows) if row.frontier}
    return [
        row
        for row in rows
        if row.policy.startswith(("fixed:", "oracle:"))
        or _chosen(row, suite)
        or row in points.values()
    ]


def _chosen(row: PolicyRow, suite: SuiteSummary) -> bool:
    return suite.recommendation is not None and row.policy == suite.recommendation.policy


def _is_better(row: PolicyRow) -> bool:
    return row.versus_best_fixed is not None and row.versus_best_fixed.verdict == "better"


def _comparisons(rows: list[PolicyRow], suite: SuiteSummary, short: bool) -> list[str]:
    """Spells out the comparisons that a choice would turn on. The table has them all."""
    rivals = [row for row in rows if row.versus_best_fixed]
    if len(rivals) > MOST_SENTENCES:
        rivals = [row for row in rivals if not row.policy.startswith("fixed:")] or rivals
    if len(rivals) > MOST_SENTENCES:
        rivals = [row for row in rivals if row.frontier]
    rivals = sorted(rivals, key=lambda row: (not _chosen(row, suite), not _is_better(row)))
    return [
        wording.comparison_sentence(row.policy, row.versus_best_fixed)
        for row in rivals[: 1 if short else MOST_SENTENCES]
        if row.versus_best_fixed
    ]


def _legend(summary: Summary, wide: bool, short: bool) -> str:
    legend = (
        f"A star marks the frontier of accuracy against {wording.COST_WORDS[summary.cost]}. Costs "
        "are means per task. A false pass (false-visible-commit) is an answer that passes the "
        "visible test and fails the hidden ones. Won-lost and p are against the best fixed budget"
    )
    if wide:
        return f"{legend}; the verdict allows for all the comparisons made."
    legend += ": + better, - worse, = indistinguishable, allowing for all the comparisons made."
    return legend + (" Every policy is in `report --format markdown`." if short else "")


def _live(summary: Summary, suite: str) -> list[Block]:
    rows = [row for row in summary.live if row.suite == suite]
    labelled: list[LiveRow | PolicyRow] = [*rows, *summary.rows(suite)]
    labels = dict.fromkeys(row.joules_label for row in labelled if row.joules_label)
    return [
        _heading(summary, f"{suite}: live beside replayed"),
        live_table(summary, suite),
        "Live seconds are wall clock, checks included; replayed seconds are the engine's alone.",
        *([f"Joules are {'; and '.join(labels)}."] if labels else []),
        *filter(None, map(wording.passes_sentence, rows)),
    ]


def _recommendations(summary: Summary) -> list[Block]:
    blocks: list[Block] = []
    users: dict[tuple[Snippet, ...], list[str]] = defaultdict(list)
    for suite in summary.suites:
        if suite.recommendation:
            headline = wording.recommendation_headline(suite.recommendation)
            reasons = wording.recommendation_sentences(summary, suite)
            blocks.append(" ".join([f"{suite.name}:", headline, *reasons]))
            users[tuple(deployment(summary, suite))].append(suite.name)
    for snippets, suites in users.items():
        if snippets:
            blocks += ["", f"To put it to work on {', '.join(suites)}:", *snippets]
    return [_heading(summary, "Recommendation"), *blocks] if blocks else []
