"""The summary for a terminal, short or in full, and as Markdown."""

from pytest_thinkbudget.analysis.summary import PolicyRow, SuiteSummary, Summary
from pytest_thinkbudget.reports import tables, wording
from pytest_thinkbudget.reports.advice import Advice, advise
from pytest_thinkbudget.reports.blocks import Block, Heading, as_markdown, as_terminal
from pytest_thinkbudget.reports.snippets import deployment, server_flags

MOST_SUITES_WITH_TABLES = 2  # in the short summary; more share one table
MOST_SENTENCES = 4
MOST_TERMINAL_TAGS = 6


def terminal_lines(summary: Summary, *, verbose: bool = False) -> list[str]:
    body = [*_details(summary, wide=False), *_full_advice(summary)] if verbose else _short(summary)
    return as_terminal([*_opening(summary), *body])


def markdown(summary: Summary) -> str:
    gates = [gate.line for gate in sorted(summary.gates, key=lambda gate: gate.passed)]
    return as_markdown(
        [*gates, *_opening(summary), *_full_advice(summary), *_details(summary, wide=True)]
    )


def _opening(summary: Summary) -> list[Block]:
    return [wording.run_sentence(summary), *wording.warnings(summary)]


def _heading(summary: Summary, text: str) -> Heading:
    return Heading(f"{text} (SIMULATED)" if summary.simulated else text)


def _suite_heading(summary: Summary, suite: SuiteSummary) -> Heading:
    return _heading(summary, f"{suite.title}: {wording.suite_sentence(suite)}")


def _advised(summary: Summary) -> list[tuple[SuiteSummary, Advice]]:
    return [(s, advise(summary, s.recommendation, s)) for s in summary.suites if s.recommendation]


def _short(summary: Summary) -> list[Block]:
    advised = _advised(summary)
    is_many = len(advised) > MOST_SUITES_WITH_TABLES
    shown = {suite.name: _main_rows(summary, suite, is_many) for suite, _ in advised}
    rows = [row for each in shown.values() for row in each]
    blocks: list[Block] = []
    if is_many and rows:
        title = "Each suite's advice, and under it the best fixed budget"
        blocks += [_heading(summary, title), tables.suites_table(rows, summary.cost)]
    for suite, _ in advised:
        asked = [row for row in summary.rows(suite.name) if not row.by_default]
        said = wording.set_aside_sentences(asked if suite.tasks else summary.rows(suite.name))
        if is_many:
            if suite.left_out:
                said.append(wording.suite_sentence(suite))
            blocks += [f"{suite.name}: {sentence}" for sentence in said]
        else:
            table = [tables.main_table(shown[suite.name], summary.cost)] if suite.tasks else []
            failures = wording.failure_sentences(suite)
            blocks += [_suite_heading(summary, suite), *table, *said, *failures]
    meanings = wording.cost_sentences(summary, rows, [summary.cost])
    if any(row.false_visible_commit is not None for row in rows):
        meanings.append(wording.FALSE_PASS)
    rest = "-v shows every policy, cost and tag."
    blocks.append(" ".join([*meanings, *wording.joules_sentences(rows), rest]))
    if skipped := [suite.name for suite in summary.suites if suite.skipped]:
        blocks.append(f"Skipped (-v says why): {', '.join(skipped)}")
    ran = {row.suite for row in summary.policies}
    if empty := [s.name for s in summary.suites if not s.skipped and s.name not in ran]:
        blocks.append(f"No task was finished in: {', '.join(empty)}")
    return [*blocks, *summary.notes, *_live(summary), *_short_advice(summary, advised, is_many)]


def _main_rows(summary: Summary, suite: SuiteSummary, is_many: bool) -> list[PolicyRow]:
    """Whatever was asked for by name is always among them."""
    rows = [row for row in summary.rows(suite.name) if row.tasks]
    wanted = {suite.recommended, suite.best_fixed, *(r.policy for r in rows if not r.by_default)}
    if is_many:
        order = {suite.best_fixed: 1, suite.recommended: 0}
        return sorted((r for r in rows if r.policy in wanted), key=lambda r: order.get(r.policy, 2))
    drafts = [row for row in rows if row.policy.rpartition(",")[0] == "escalate:0"]
    draft = min(drafts, key=lambda row: (-(row.accuracy or 0), row.tokens), default=None)
    return [r for r in rows if r.policy in wanted or r.kind in ("fixed", "oracle") or r is draft]


def _short_advice(
    summary: Summary, advised: list[tuple[SuiteSummary, Advice]], is_many: bool
) -> list[Block]:
    blocks: list[Block] = [_heading(summary, "Recommendation")] if advised else []
    for suite, advice in advised:
        action = f"{suite.name}: {advice.action}"
        if is_many:
            blocks.append(" ".join([action, *advice.gains[:1], advice.verdict or advice.certainty]))
        else:
            said = filter(None, [action, " ".join(advice.gains), advice.certainty])
            blocks += [*said, *advice.commands, *deployment(summary, suite)]
    usable = (snippets for suite, _ in advised if (snippets := deployment(summary, suite)))
    if is_many and (first := next(usable, None)):
        blocks += ["", "summary.md and report.html have these for each suite.", *first]
    return blocks


def _full_advice(summary: Summary) -> list[Block]:
    blocks: list[Block] = []
    for suite, advice in _advised(summary):
        said = [" ".join(advice.gains), advice.certainty, " ".join(advice.method)]
        blocks += ["", f"{suite.name}: {advice.action}", *filter(None, said), *advice.commands]
        blocks += [*deployment(summary, suite), *server_flags(summary, suite)]
    return [_heading(summary, "Recommendation"), *blocks[1:]] if blocks else []


def _details(summary: Summary, wide: bool) -> list[Block]:
    blocks: list[Block] = []
    suites = summary.shown_suites()
    for suite in suites:
        if summary.rows(suite.name):
            blocks += _suite(summary, suite, wide)
    if any(suite.tasks for suite in suites):
        blocks += ["", _legend(summary, wide)]
    thinking = tables.thinking_table(suites)
    if thinking.rows:
        blocks += [_heading(summary, "Cut-off replies, and thoughts that finished"), thinking]
    blocks += _live(summary)
    notes = [
        *(f"{s.name}: {wording.suite_sentence(s)}" for s in suites if not summary.rows(s.name)),
        *summary.notes,
        *wording.spend_sentences(summary),
    ]
    return [*blocks, Heading("Notes"), *notes] if notes else blocks


def _suite(summary: Summary, suite: SuiteSummary, wide: bool) -> list[Block]:
    blocks: list[Block] = [_suite_heading(summary, suite)]
    if rows := [row for row in summary.rows(suite.name) if row.tasks]:
        policies = tables.policy_table(rows, suite.best_fixed, summary.cost, wide)
        blocks += [policies, "", tables.cost_table(rows, wide)]
    blocks += [
        *wording.joules_sentences(rows),
        *wording.settled_sentences(suite),
        *wording.failure_sentences(suite),
        *_comparisons(rows, suite),
        *wording.set_aside_sentences(summary.rows(suite.name)),
    ]
    if suite.tags:
        most = tables.MOST_TAGS if wide else MOST_TERMINAL_TAGS
        blocks += ["", tables.tag_table(summary, suite, most), wording.tag_sentence(suite, most)]
    return blocks


def _is_better(row: PolicyRow) -> bool:
    return row.versus_best_fixed is not None and row.versus_best_fixed.verdict == "better"


def _comparisons(rows: list[PolicyRow], suite: SuiteSummary) -> list[str]:
    """Spells out the comparisons that a choice would turn on. The table has them all."""
    rivals = [row for row in rows if row.versus_best_fixed]
    if len(rivals) > MOST_SENTENCES:
        rivals = [row for row in rivals if row.kind != "fixed"] or rivals
    if len(rivals) > MOST_SENTENCES:
        rivals = [row for row in rivals if row.frontier]
    rivals = sorted(rivals, key=lambda row: (row.policy != suite.recommended, not _is_better(row)))
    return [
        wording.comparison_sentence(row.policy, row.versus_best_fixed)
        for row in rivals[:MOST_SENTENCES]
        if row.versus_best_fixed
    ]


def _legend(summary: Summary, wide: bool) -> str:
    signs = "" if wide else " Beside it, + is better, - worse and = indistinguishable."
    costs = [summary.cost, *tables.COST_TABLE_COSTS]
    meanings = wording.cost_sentences(summary, summary.policies, costs)
    return " ".join([wording.legend(summary) + signs, *meanings])


def _live(summary: Summary) -> list[Block]:
    blocks: list[Block] = []
    for suite in dict.fromkeys(row.suite for row in summary.live):
        rows = [row for row in summary.live if row.suite == suite]
        blocks += [
            _heading(summary, f"{suite}: live beside replayed"),
            tables.live_table(summary, suite),
            wording.LIVE_SECONDS,
            *wording.joules_sentences([*rows, *summary.rows(suite)]),
            *filter(None, map(wording.passes_sentence, rows)),
        ]
    return blocks
