"""A recommendation in words: what to use, why, how sure that is, and what would make it surer."""

from dataclasses import dataclass, field

from pytest_thinkbudget.analysis.costs import COSTS
from pytest_thinkbudget.analysis.summary import PolicyRow, Recommendation, SuiteSummary, Summary
from pytest_thinkbudget.reports.snippets import Snippet, resuming
from pytest_thinkbudget.reports.wording import (
    cost_amount,
    percent,
    percent_range,
    plural,
)

_UNREADABLE = (
    "Answers that could not be read might change this. See them on the page, then state the form "
    "of the answer in the prompt or change the check, and run again."
)


@dataclass
class Advice:
    headline: str
    reasons: list[str]
    commands: list[Snippet] = field(default_factory=list)


def advise(summary: Summary, choice: Recommendation, suite: SuiteSummary) -> Advice:
    row = summary.row(suite.name, choice.policy)
    if row is None:
        advice = Advice("No recommendation.", [])
    else:
        advice = Advice(_headline(choice), _reasons(summary, choice, row))
    if rival := summary.row(suite.name, choice.rival):
        advice.reasons.append(f"Its rival is {rival.policy} ({_figures(summary, rival)}).")
    if choice.unreadable_matters:
        advice.reasons.append(_UNREADABLE)
    if choice.more_tasks:
        _ask_for_more(advice, choice.more_tasks, suite, summary.folder)
    if choice.reason:
        advice.reasons.append(choice.reason)
    return advice


def _headline(choice: Recommendation) -> str:
    if choice.outcome == "too_few_tasks":
        return f"Too few tasks to tell. The best bet is {choice.policy}."
    if not choice.settled:
        return f"Not settled. The best bet is {choice.policy}."
    return (
        f"Use {choice.policy}." if choice.outcome == "use" else f"Do not think ({choice.policy})."
    )


def _reasons(summary: Summary, choice: Recommendation, row: PolicyRow) -> list[str]:
    best = summary.row(row.suite, choice.most_accurate) or row
    margin = f"{summary.margin_points:g} point{'' if summary.margin_points == 1 else 's'}"
    if best is row:
        why = f"It is the most accurate candidate, with nothing cheaper within {margin}"
    else:
        why = f"It is the cheapest within {margin} of {best.policy} ({_figures(summary, best)})"
    reasons = [f"{why}: {_figures(summary, row)}."]
    if choice.stability is not None:
        reasons.append(
            f"Cross-validated, choosing this way gives {percent(choice.accuracy, '%')} "
            f"({percent_range(choice.accuracy_interval)}) at {_cost(summary, choice.cost, row)}, "
            f"and picks this policy {100 * choice.stability:.0f}% of the time."
        )
    if choice.possible_loss:
        points = percent(choice.possible_loss)
        loss = f"On new tasks it may trail another candidate by up to {points} points"
    else:
        loss = "No other candidate is likely to match its accuracy on new tasks"
    return [*reasons, f"{loss}; the evidence settles the choice." if choice.settled else f"{loss}."]


def _ask_for_more(advice: Advice, more: int, suite: SuiteSummary, folder: str | None) -> None:
    sentence = f"About {plural(more, 'more task')} would tell"
    spare = None if suite.total_tasks is None else suite.total_tasks - suite.tasks
    if spare is not None and spare <= 0:
        sentence += ", but the suite has no more: add some"
    elif folder is None:
        sentence += ", but these records are not one run that can be resumed"
    elif spare is not None:
        sentence += f", but the suite has only {spare:,} more" if spare < more else ""
        advice.commands.append(resuming(folder, suite.tasks + min(more, spare)))
    advice.reasons.append(f"{sentence}.")


def _figures(summary: Summary, row: PolicyRow) -> str:
    return f"{percent(row.accuracy, '%')} at {_cost(summary, getattr(row, summary.cost), row)}"


def _cost(summary: Summary, value: float | None, row: PolicyRow) -> str:
    label = f" ({row.joules_label})" if summary.cost == "joules" else ""
    return f"{cost_amount(summary.cost, value)} {COSTS[summary.cost].words}{label} a task"
