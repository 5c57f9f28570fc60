"""A recommendation in plain words: what to do, what that saves, and how sure it is."""

from dataclasses import dataclass, field

from pytest_thinkbudget.analysis.costs import COSTS
from pytest_thinkbudget.analysis.rows import EPSILON, THINKING_FREELY, THINKING_OFF
from pytest_thinkbudget.analysis.summary import PolicyRow, Recommendation, SuiteSummary, Summary
from pytest_thinkbudget.reports.snippets import Snippet, resuming
from pytest_thinkbudget.reports.wording import cost_amount, percent, percent_range, plural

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
            _gains(summary, row, suite),
            _verdict(choice),
            [_possible_loss(choice)],
            _method(summary, choice, row),
        )
    if rival := summary.row(suite.name, choice.rival):
        advice.method.append(f"Its rival is {rival.policy} ({_figures(summary, rival)}).")
    if choice.unreadable_matters:
        advice.doubts.append(_UNREADABLE)
    if choice.more_tasks:
        _ask_for_more(advice, choice.more_tasks, suite, summary.folder)
    if choice.reason:
        advice.doubts.append(choice.reason)
    return advice


def _verdict(choice: Recommendation) -> str:
    if choice.outcome == "too_few_tasks":
        return "Too few tasks to tell."
    return "Settled." if choice.settled else "Not settled."


def _gains(summary: Summary, row: PolicyRow, suite: SuiteSummary) -> list[str]:
    best, free, off = (
        summary.row(suite.name, spec) for spec in (suite.best_fixed, THINKING_FREELY, THINKING_OFF)
    )
    gains = []
    if best is row:
        gains.append("It is the best fixed budget.")
    elif best:
        name = {THINKING_FREELY: "thinking freely", THINKING_OFF: "not thinking"}.get(best.policy)
        named = f"the best fixed budget ({name or best.policy})"
        gains.append(_against(summary, row, best, named))
    if free and free.tasks and free is not row and free is not best:
        gains.append(_against(summary, row, free, "thinking freely"))
    if off and off.tasks and off is not row and off is not best:
        gains.append(_against(summary, row, off, "not thinking"))
    gains.append(f"It solves {_figures(summary, row)}.")
    if row.relies_on == "visible" and suite.checked and not suite.all_checked:
        gains.append("That includes tasks with no visible test, on which it makes every attempt.")
    return gains


def _against(summary: Summary, row: PolicyRow, other: PolicyRow, name: str) -> str:
    gap = (row.accuracy or 0.0) - (other.accuracy or 0.0)
    accuracy = f"is {percent(abs(gap))} points {'more' if gap > 0 else 'less'} accurate"
    accuracy = "is as accurate" if abs(gap) < EPSILON else accuracy
    ours, theirs, words = (
        *(getattr(r, summary.cost) for r in (row, other)),
        COSTS[summary.cost].words,
    )
    if not theirs or ours is None:
        return f"Against {name}, it {accuracy}."
    if ours >= 2 * theirs:
        cost = f"takes {ours / theirs:.1f} times the {words}"
    elif (change := round(100 * (ours / theirs - 1))) == 0:
        cost = f"takes as many {words}"
    else:
        cost = f"saves {-change}% of the {words}" if change < 0 else f"takes {change}% more {words}"
    return f"Against {name}, it {cost} and {accuracy}."


def _possible_loss(choice: Recommendation) -> str:
    if not choice.possible_loss:
        return "No other policy is likely to match its accuracy on new tasks."
    return (
        f"On new tasks it may trail another policy by up to {percent(choice.possible_loss)} points."
    )


def _method(summary: Summary, choice: Recommendation, row: PolicyRow) -> list[str]:
    best = summary.row(row.suite, choice.most_accurate) or row
    margin = f"{summary.margin_points:g} point{'' if summary.margin_points == 1 else 's'}"
    if best is row:
        method = [f"It is the most accurate candidate, with nothing cheaper within {margin}."]
    else:
        method = [
            f"It is the cheapest within {margin} of {best.policy} ({_figures(summary, best)})."
        ]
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
    elif folder is None:
        sentence += ", but these records are not one run that can be resumed"
    elif spare is not None:
        sentence += f", but the suite has only {spare:,} more" if spare < more else ""
        advice.commands.append(resuming(folder, suite.tasks + min(more, spare)))
    advice.doubts.append(f"{sentence}.")


def _figures(summary: Summary, row: PolicyRow) -> str:
    return f"{percent(row.accuracy, '%')} at {_cost(summary, getattr(row, summary.cost), row)}"


def _cost(summary: Summary, value: float | None, row: PolicyRow) -> str:
    label = f" ({row.joules_label})" if summary.cost == "joules" else ""
    return f"{cost_amount(summary.cost, value)} {COSTS[summary.cost].words}{label} a task"
