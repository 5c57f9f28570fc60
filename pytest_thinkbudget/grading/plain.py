"""Grades every kind of task but code."""

from pytest_thinkbudget.grading.checks import run_check
from pytest_thinkbudget.grading.choices import read_choice
from pytest_thinkbudget.grading.maths import compare_formula
from pytest_thinkbudget.grading.numbers import read_number
from pytest_thinkbudget.grading.text import same_text, shortened, text_readings
from pytest_thinkbudget.grading.verdict import Verdict
from pytest_thinkbudget.tasks.task import Task

__all__ = ["grade_plain", "run_check"]


def grade_plain(task: Task, answer: str) -> Verdict:
    """`answer` is the text after the thought."""
    if not answer.strip():
        visible_pass = False if task.visible else None
        return Verdict(visible_pass=visible_pass, hidden_pass=False, failure="no answer")
    try:
        extracted, is_gold = _read(task, answer)
        timed_out = False
    except TimeoutError:
        extracted, is_gold, timed_out = None, False, True
    extracted = extracted and shortened(extracted)

    failure = run_check(task.visible, answer, task.cpu_seconds) if callable(task.visible) else None
    visible_pass = failure is None if task.visible else None
    if timed_out:
        failure = failure or "the formula is too large to compare"
    if task.answer is not None and not is_gold:
        found = "no single answer" if extracted is None else extracted
        failure = failure or f"expected {shortened(task.answer)}, read {found}"
    if failure is None and callable(task.hidden):
        failure = run_check(task.hidden, answer, task.cpu_seconds)
    return Verdict(
        visible_pass=visible_pass,
        hidden_pass=failure is None,
        timed_out=timed_out,
        failure=failure,
        extracted=extracted,
    )


def _read(task: Task, answer: str) -> tuple[str | None, bool]:
    """What the answer says, which never depends on the gold answer, and whether the two agree."""
    match task.kind:
        case "number":
            extracted = read_number(answer, task.prompt)
        case "choice":
            extracted = read_choice(answer, task.choices)
        case "math":
            return compare_formula(answer, task.answer)
        case "text":
            readings = text_readings(answer)
            is_gold = any(same_text(text, task.answer or "") for text in readings)
            return next(iter(readings), None), is_gold
        case "custom":
            extracted = " ".join(answer.split())
        case "code":
            raise ValueError("Code is graded in the sandbox.")
    return extracted, extracted == task.answer
