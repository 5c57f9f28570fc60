"""What grading finds out about an answer: first what it says, and then whether that is right."""

from dataclasses import dataclass, replace

from pytest_thinkbudget.grading.checks import run_check
from pytest_thinkbudget.kinds.question import Question
from pytest_thinkbudget.tasks.task import Task

_MOST_QUOTED_CHARACTERS = 200


@dataclass(frozen=True, kw_only=True)
class Reading:
    """All that can be known without the gold answer and the hidden tests."""

    visible_pass: bool | None = None  # None where the task shows no check
    extracted: str | None = None  # the one value read from the answer, in its standard spelling
    # Code only: a digest of the result on each generated input, None where the call raised.
    behaviour: tuple[str | None, ...] | None = None
    timed_out: bool = False
    failure: str | None = None  # The first line is the same for every task. Details follow it.


@dataclass(frozen=True, kw_only=True)
class Verdict(Reading):
    hidden_pass: bool  # every test passed, the visible one included
    unreadable: bool = False  # it has text, but cannot be told to be right or wrong
    mistake: str | None = None  # such as "billing taken for shipping"


def read_answer(question: Question, answer: str) -> Reading:
    """`answer` is the text after the thought. Asserts are not run here."""
    if not answer.strip():
        return Reading(
            visible_pass=False if question.has_visible_test else None, failure="no answer"
        )
    try:
        extracted, timed_out = question.read(answer), False
    except TimeoutError:
        extracted, timed_out = None, True
    if callable(question.visible):
        failure = run_check(question.visible, answer, question.cpu_seconds)
    else:
        failure = question.own_failure(extracted)
    return Reading(
        visible_pass=failure is None if question.has_visible_test else None,
        extracted=extracted,
        timed_out=timed_out,
        failure=failure,
    )


def score_answer(task: Task, answer: str, reading: Reading) -> Verdict:
    """The gold answer is compared with `extracted`, and with nothing else of the reply."""
    verdict = Verdict(**vars(reading), hidden_pass=reading.failure is None)
    if reading.failure:
        lacks_value = task.schema and answer.strip() and reading.extracted is None
        return replace(verdict, unreadable=bool(lacks_value))
    if task.answers:
        verdict = _compared(task, verdict)
    if verdict.hidden_pass and callable(task.hidden):
        failure = run_check(task.hidden, answer, task.cpu_seconds)
        return replace(verdict, hidden_pass=failure is None, failure=failure)
    return verdict


def _compared(task: Task, verdict: Verdict) -> Verdict:
    question, value, timed_out = task.question, verdict.extracted, verdict.timed_out
    matches: set[bool | None] = {None}
    try:
        if value is not None:
            matches = {question.same(value, gold) for gold in task.answers}
    except TimeoutError:
        timed_out = True
    if True in matches:
        return verdict
    details = f"expected {' or '.join(task.answers)[:_MOST_QUOTED_CHARACTERS]}"
    if value is not None:
        details += f", read {value[:_MOST_QUOTED_CHARACTERS]}"
    if value is not None and None not in matches:
        failure, mistake = f"wrong {question.noun}", question.mistake(value, task.answers[0])
        return replace(verdict, hidden_pass=False, failure=f"{failure}\n{details}", mistake=mistake)
    if timed_out:
        failure = f"the {question.noun} is too large to compare"
    elif value is None:
        failure = f"no single {question.noun} could be read"
    else:
        failure = f"the {question.noun} may be the expected one in other words"
    return replace(
        verdict,
        hidden_pass=False,
        unreadable=True,
        timed_out=timed_out,
        failure=f"{failure}\n{details}",
    )
