"""Numbers and sentences that every format shares. All of it is plain text, not yet escaped."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from decimal import Decimal

from pytest_thinkbudget.analysis.costs import COSTS, SECONDS_LABEL
from pytest_thinkbudget.analysis.energy import basis_label
from pytest_thinkbudget.analysis.paired import ALPHA
from pytest_thinkbudget.analysis.replies import UNREADABLE
from pytest_thinkbudget.analysis.summary import (
    Comparison,
    Interval,
    LiveRow,
    PolicyRow,
    SuiteSummary,
    Summary,
)
from pytest_thinkbudget.energy.figures import EnergyReport

UNKNOWN = "-"
MOST_NAMED = 4  # past this many policies, a sentence names their kinds
MOST_CAUSES = 3
FALSE_PASS = (
    "A false pass (false-visible-commit) is an answer that passes the visible test and fails the "
    "hidden ones."
)
LIVE_SECONDS = (
    f"Machine seconds are {SECONDS_LABEL}: live, the wall clock of a pass over its tasks; "
    "replayed, a share of the sweep's."
)


def percent(share: float | None, unit: str = "") -> str:
    return UNKNOWN if share is None else f"{100 * share:.1f}{unit}"


def percent_range(interval: Interval | None) -> str:
    return UNKNOWN if interval is None else "-".join(f"{100 * end:.0f}" for end in interval)


def count(value: float | None, decimals: int = 0) -> str:
    return UNKNOWN if value is None else f"{value:,.{decimals}f}"


def amount(value: float | None) -> str:
    """A small amount keeps three digits, so that it never reads as zero."""
    if value is None:
        return UNKNOWN
    if abs(value) < 10:
        return format(Decimal(f"{value:.3g}"), "f")
    return count(value, 1 if value < 10_000 else 0)


def cost_amount(cost: str, value: float | None, decimals: int = 0) -> str:
    return count(value, decimals) if COSTS[cost].in_tokens else amount(value)


def amount_range(interval: Interval | None) -> str:
    if interval is None:
        return UNKNOWN
    return "-".join(amount(end) if end < 10 else count(end) for end in interval)


def times(ratio: float | None) -> str:
    return UNKNOWN if ratio is None else f"x{ratio:.1f}"


def p_value(p: float) -> str:
    return "<0.001" if p < 0.001 else f"{p:.{3 if p < 0.095 else 2}f}"


def plural(number: int, noun: str, nouns: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else nouns or noun + 's'}"


def run_sentence(summary: Summary) -> str:
    source = f"{summary.model}: " if summary.model else ""
    return (
        f"{source}{plural(summary.records, 'record')}, {plural(summary.samples, 'sample')} a task."
    )


def warnings(summary: Summary) -> list[str]:
    """What a reader must know before trusting any figure."""
    lines = []
    if summary.simulated:
        lines.append("SIMULATED: every figure here comes from the stub, not from a real model.")
    if summary.incomplete:
        lines.append(f"INCOMPLETE: {summary.incomplete}.")
    return lines


def suite_sentence(suite: SuiteSummary) -> str:
    if not suite.tasks and not suite.left_out:
        return f"skipped: {suite.skipped}" if suite.skipped else "no records"
    tasks = plural(suite.tasks, "task")
    if suite.total_tasks and suite.total_tasks > suite.tasks:
        tasks = f"{suite.tasks:,} of {suite.total_tasks:,} tasks"
    if suite.left_out:
        return f"{tasks}; {suite.left_out:,} left out for lack of a needed record"
    return tasks


def choice_label(suite: SuiteSummary) -> str:
    return (
        "recommended" if suite.recommendation and suite.recommendation.settled else "advised so far"
    )


def failure_sentences(suite: SuiteSummary) -> list[str]:
    """The commonest causes. Unreadable answers are never left out: they may have been right."""
    total = sum(failure.replies for failure in suite.failures)
    shown = [f for at, f in enumerate(suite.failures) if at < MOST_CAUSES or f.cause == UNREADABLE]
    parts = [
        f"{failure.replies:,} {failure.cause}"
        + (f' (as in "{failure.example}")' if failure.example and failure is shown[0] else "")
        for failure in shown
    ]
    if others := total - sum(failure.replies for failure in shown):
        parts.append(f"{others:,} other")
    return [f"Unsolved replies, at all budgets: {', '.join(parts)}."] if parts else []


def settled_sentences(suite: SuiteSummary) -> list[str]:
    if suite.thought_after_settled is None:
        return []
    share = percent(suite.thought_after_settled, "%")
    return [f"In the probed thoughts, {share} of the thinking came after the answer was settled."]


def joules_sentences(rows: Iterable[LiveRow | PolicyRow]) -> list[str]:
    labels = dict.fromkeys(row.joules_label for row in rows if row.joules_label)
    return [f"Joules are {'; and '.join(labels)}."] if labels else []


def cost_sentences(summary: Summary, rows: Sequence[PolicyRow], costs: Iterable[str]) -> list[str]:
    """What these costs mean, for those of them that some row has."""
    known = [name for name in costs if any(getattr(row, name) is not None for row in rows)]
    sentences = [COSTS[name].meaning for name in dict.fromkeys(known) if COSTS[name].meaning]
    if "dollars" in known and summary.price:
        sentences.append(f"The price is {price_words(summary.price)}.")
    return sentences


def price_words(price: tuple[float, float]) -> str:
    per_prompt, per_generated = price
    return f"${per_prompt:g} a million prompt tokens and ${per_generated:g} a million generated"


def tag_sentence(suite: SuiteSummary, most: int) -> str:
    more = len(suite.tags) - most
    rest = f" summary.json has {plural(more, 'more tag')}." if more > 0 else ""
    return f"A task counts under each of its tags, and once in the total.{rest}"


def set_aside_sentences(rows: Iterable[PolicyRow]) -> list[str]:
    """Which policies have no figures or cannot be recommended, and why."""
    groups: dict[str, list[PolicyRow]] = defaultdict(list)
    for row in rows:
        if reason := row.not_applicable or row.caveat:
            groups[reason].append(row)
    sentences = []
    for reason, group in groups.items():
        many = len(group) > MOST_NAMED
        names = dict.fromkeys(r.kind if many and r.kind != "custom" else r.policy for r in group)
        verb = "does not apply" if len(names) == 1 else "do not apply"
        verb = verb if group[0].not_applicable else "cannot be recommended"
        sentences.append(f"{', '.join(names)} {verb}: {reason}.")
    return sentences


def legend(summary: Summary) -> str:
    return (
        f"A star marks the frontier of accuracy against {COSTS[summary.cost].words}. Costs are "
        f"means per task. {FALSE_PASS} Won-lost and p are against the best fixed budget, and p is "
        "adjusted for all the comparisons made."
    )


def comparison_sentence(policy: str, result: Comparison) -> str:
    """Told from the side that is ahead."""
    first, second, wins, losses = policy, result.against, result.wins, result.losses
    if result.difference < 0:
        first, second, wins, losses = second, first, losses, wins
    # Adjusting only raises p, so a pair that fails the test by itself needs no adjustment.
    label, p = ("p", result.p) if result.p > ALPHA else ("adjusted p", result.p_adjusted)
    score = (
        f"{first} against {second}: {plural(wins, 'win')}, {plural(losses, 'loss', 'losses')}, "
        f"{label} {'< 0.001' if p < 0.001 else '= ' + p_value(p)}"
    )
    if result.verdict != "indistinguishable":
        return f"{score}: a significant difference."
    return f"{score}: indistinguishable."


def spend_sentences(summary: Summary) -> list[str]:
    """What each session really spent, as against what its records would cost alone."""
    sentences = []
    for number, session in enumerate(summary.sessions, 1):
        who = f"Session {number}" if len(summary.sessions) > 1 else "The run"
        if session.seconds is None:
            sentences.append(f"{who} was stopped before it could note what it spent.")
            continue
        spent = f"{who} took {amount(session.seconds)} s"
        if session.generated_tokens is not None:
            spent += f" and generated {plural(session.generated_tokens, 'token')}"
        sentences.append(" ".join([f"{spent}.", *_energy_sentences(session.energy)]))
    return sentences


def _energy_sentences(energy: EnergyReport | None) -> list[str]:
    if energy is None:
        return []
    sentences = []
    if energy.total_joules is not None:
        # The total is read off the meter. Only the replies' parts of it are shared out.
        label = basis_label("measured" if energy.basis == "shared" else energy.basis)
        uses = [f"{use} {amount(joules)}" for use, joules in energy.joules_by_use.items() if joules]
        parts = f": {', '.join(uses)}" if uses else ""
        sentences.append(
            f"It drew {amount(energy.total_joules)} J ({label}; meter: {energy.meter}){parts}."
        )
    looks = {"before": energy.idle_before, "after": energy.idle_after}
    idle = [f"{amount(look.watts)} W {when}" for when, look in looks.items() if look and look.watts]
    if idle:
        sentences.append(f"Idle power, not subtracted, was {' and '.join(idle)}.")
    if energy.busy:
        sentences.append("The machine was BUSY with other work.")
    return [*sentences, f"Energy: {energy.note.rstrip('.')}."] if energy.note else sentences


def passes_sentence(row: LiveRow) -> str | None:
    """Each pass of a live policy and their spread, unless there was just one, and quiet."""
    if row.passes == 1 and not row.busy_passes:
        return None
    passes = [
        f"{amount(seconds)} s"
        + ("" if joules is None else f" and {amount(joules)} J")
        + (" (BUSY, left out)" if busy else "")
        for seconds, joules, busy in zip(
            row.pass_seconds, row.pass_joules, row.pass_busy, strict=True
        )
    ]
    spreads = {"time": row.seconds_spread, "energy": row.joules_spread}
    known = [f"{percent(gap, '%')} in {what}" for what, gap in spreads.items() if gap is not None]
    spread = f" The spread is {' and '.join(known)}." if known else ""
    return f"{row.policy}, per task in each pass, in machine seconds: {'; '.join(passes)}.{spread}"
