"""A recommendation in plain words: what to do, what that saves, and how sure it is."""

import math
from dataclasses import dataclass, field

from pytest_thinkbudget.analysis.costs import COSTS
from pytest_thinkbudget.analysis.rows import THINKING_FREELY, THINKING_OFF
from pytest_thinkbudget.analysis.summary import (
    POOLED,
    PolicyRow,
    Recommendation,
    SuiteSummary,
    Summary,
)
from pytest_thinkbudget.reports.snippets import Snippet, resuming
from pytest_thinkbudget.reports.wording import cost_amount, percent, percent_range, plural

_NAMES = {THINKING_FREELY: "thinking freely", THINKING_OFF: "not thinking"}
_UNREADABLE = (
    "Answers that could not be read might change this. See them on the page, then state the form "
    "of the answer in the prompt or change the check, and run again."
)


@dataclass
class Advice:
    """Each list holds sentences, the most telling first."""

    action: str
    gains: list[str] = field(default_factory=list)
    verdict: str = ""  # two or three words
    doubts: list[str] = field(default_factory=list)
    method: list[str] = field(default_factory=list)  # how it was chosen
    commands: list[Snippet] = field(default_factory=list)

    @property
    def certainty(self) -> str:
        return " ".join(filter(None, [self.verdict, *self.doubts]))


def advise(summary: Summary, choice: Recommendation, suite: SuiteSummary) -> Advice:
    row = summary.row(suite.name, choice.policy)
    if row is None:
        advice = Advice("No recommendation.")
    else:
        advice = Advice(
            f"{row.description} ({row.policy}).",
            _gains(summary, choice, row, suite),
            _verdict(choice),
            [_evidence(summary, choice)],
            _method(summary, choice, row),
        )
    if choice.unreadable_matters:
        advice.doubts.append(_UNREADABLE)
    if choice.more_tasks:
        _ask_for_more(advice, choice.more_tasks, suite, summary.folder)
    elif row and not (choice.settled or choice.unreadable_matters):
        advice.doubts.append("As the results look now, more tasks would not tell.")
    if choice.reason:
        advice.doubts.append(choice.reason)
    return advice


def _verdict(choice: Recommendation) -> str:
    if choice.outcome == "too_few_tasks":
        return "Too few tasks to tell."
    return "Settled." if choice.settled else "Not settled."


def _gains(
    summary: Summary, choice: Recommendation, row: PolicyRow, suite: SuiteSummary
) -> list[str]:
    """The row's own accuracy is flattered by its having been picked, so it is not quoted."""
    gains = ["It is the baseline."]
    if row.policy != choice.baseline:
        name = _NAMES.get(choice.baseline or "", choice.baseline)
        cost = _cost_words(summary, choice.saving)
        gains = [f"Against {name}, it {cost}, and {loss_words(choice)} (95% sure)."]
    if choice.accuracy is not None:
        accuracy = percent(min(choice.accuracy, row.accuracy or 0.0), "%")
        cost = _cost(summary, getattr(row, summary.cost), row)
        gains.append(f"Expect it to solve about {accuracy} at {cost}.")
    off = summary.row(suite.name, THINKING_OFF)
    if off and off.tasks and off.policy not in (row.policy, choice.baseline):
        gains.append(f"Not thinking solves {_figures(summary, off)}.")
    if row.relies_on == "visible" and suite.checked and not suite.all_checked:
        gains.append("On tasks with no visible test, it makes every attempt.")
    if "sure:" in row.policy and not suite.bare_answers:
        gains.append("Where it stops a thought early, it gives the answer with no worked solution.")
    return gains


def loss_words(choice: Recommendation) -> str:
    """Rounded away from the user's favour, so that the words still hold."""
    points = math.ceil(round(1000 * (choice.possible_loss or 0.0), 6)) / 10
    return (
        f"gains at least {-points:g} points" if points < 0 else f"loses at most {points:g} points"
    )


def _cost_words(summary: Summary, saving: float | None) -> str:
    words = COSTS[summary.cost].words
    if saving is None:
        return f"takes no fewer {words}"
    if saving <= -1:
        return f"takes {1 - saving:.1f} times the {words}"
    if (change := round(100 * saving)) == 0:
        return f"takes as many {words}"
    return f"saves {change}% of the {words}" if change > 0 else f"takes {-change}% more {words}"


def _evidence(summary: Summary, choice: Recommendation) -> str:
    """What settles this advice, and whether that has been shown."""
    if choice.policy != choice.baseline:
        is_cheaper = (choice.saving or 0.0) > 0
        claim = f"it loses at most {_margin(summary)}" if is_cheaper else "it is more accurate"
    elif choice.versus_cheapest:
        claim = "every cheaper policy is less accurate"
    else:
        claim = f"no other policy gains more than {_margin(summary)}"
    return f"The tasks {'show' if choice.settled else 'do not yet show'} that {claim}."


def _margin(summary: Summary) -> str:
    return (
        f"the margin of {summary.margin_points:g} point{'' if summary.margin_points == 1 else 's'}"
    )


def _method(summary: Summary, choice: Recommendation, row: PolicyRow) -> list[str]:
    method = [f"It is within {_margin(summary)} of the most accurate, {choice.most_accurate}."]
    if choice.most_accurate == row.policy:
        method = ["It is the most accurate candidate."]
    if choice.stability is not None:
        method.append(
            f"Cross-validated, choosing this way gives {percent(choice.accuracy, '%')} "
            f"({percent_range(choice.accuracy_interval)}) at {_cost(summary, choice.cost, row)}, "
            f"and picks this policy {100 * choice.stability:.0f}% of the time."
        )
    return method


def _ask_for_more(advice: Advice, more: int, suite: SuiteSummary, folder: str | None) -> None:
    sentence = f"About {plural(more, 'more task')} would tell"
    spare = None if suite.total_tasks is None else suite.total_tasks - suite.tasks
    if spare is not None and spare <= 0:
        sentence += ", but the suite has no more: add some"
    elif folder is None and suite.name != POOLED:  # The pool is that of compared runs.
        sentence += ", but these records are not one run that can be resumed"
    elif folder and spare is not None:
        sentence += f", but the suite has only {spare:,} more" if spare < more else ""
        advice.commands.append(resuming(folder, suite.tasks + min(more, spare)))
    advice.doubts.append(f"{sentence}.")


def _figures(summary: Summary, row: PolicyRow) -> str:
    return f"{percent(row.accuracy, '%')} at {_cost(summary, getattr(row, summary.cost), row)}"


def _cost(summary: Summary, value: float | None, row: PolicyRow) -> str:
    label = f" ({row.joules_label})" if summary.cost == "joules" else ""
    return f"{cost_amount(summary.cost, value)} {COSTS[summary.cost].words}{label} a task"
