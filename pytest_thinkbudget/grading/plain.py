"""Grades every kind of task but code."""

from pytest_thinkbudget.errors import PromptError
from pytest_thinkbudget.grading.checks import SECONDS, run_check
from pytest_thinkbudget.grading.choices import read_choice
from pytest_thinkbudget.grading.json_replies import read_json
from pytest_thinkbudget.grading.maths import compare_formula
from pytest_thinkbudget.grading.numbers import read_number
from pytest_thinkbudget.grading.text import same_text, shortened, text_readings
from pytest_thinkbudget.grading.verdict import Verdict
from pytest_thinkbudget.grading.workers import Workers
from pytest_thinkbudget.tasks.task import Task

_NOUNS = {"math": "formula", "text": "short answer", "json": "JSON value"}
_SCHEMA_WORKERS = Workers("schema_worker.py", "that the schema is sound")


def grade_plain(task: Task, answer: str) -> Verdict:
    """`answer` is the text after the thought.

    A failure's first line names its kind, and is the same for every task. Details follow it.
    """
    if not answer.strip():
        visible_pass = False if task.has_visible_test else None
        return Verdict(visible_pass=visible_pass, hidden_pass=False, failure="no answer")
    try:
        extracted, is_readable, is_gold = _read(task, answer)
        timed_out = False
    except TimeoutError:
        extracted, is_readable, is_gold, timed_out = None, False, False, True

    failure = _visible_failure(task, answer, extracted)
    visible_pass = failure is None if task.has_visible_test else None
    extracted = extracted and shortened(extracted)
    unreadable = task.kind == "json" and not is_readable
    if failure is None and (timed_out or unreadable or (task.answers and not is_gold)):
        unreadable = not is_readable
        failure = _mismatch(task, extracted if is_readable else None, timed_out=timed_out)
    if failure is None and callable(task.hidden):
        failure = run_check(task.hidden, answer, task.cpu_seconds)
    return Verdict(
        visible_pass=visible_pass,
        hidden_pass=failure is None,
        timed_out=timed_out,
        failure=failure,
        unreadable=unreadable,
        extracted=extracted,
    )


def _visible_failure(task: Task, answer: str, extracted: str | None) -> str | None:
    if callable(task.visible):
        return run_check(task.visible, answer, task.cpu_seconds)
    if (schema := task.schema) is None:
        return None
    if extracted is None:
        return _mismatch(task, None, timed_out=False)
    seconds = task.cpu_seconds or SECONDS
    too_slow = f"Testing against the schema did not end within {seconds:g} s. Simplify it."
    fault, error = _SCHEMA_WORKERS.ask(schema, extracted, cpu_seconds=seconds) or (None, too_slow)
    if error:
        raise PromptError(error)
    return fault and f"does not fit the schema\n{fault}"


def _mismatch(task: Task, read: str | None, *, timed_out: bool) -> str:
    if timed_out:
        return "the formula is too large to compare"
    noun = _NOUNS.get(task.kind, task.kind)
    expected = f"expected {shortened(' or '.join(task.answers) or noun)}"
    if read is None:
        return f"no single {noun} could be read\n{expected}"
    return f"wrong {noun}\n{expected}, read {read}"


def _read(task: Task, answer: str) -> tuple[str | None, bool, bool]:
    """What the answer says, whether that is an answer of the task's kind, and whether it is right.

    Only the last depends on the gold answer.
    """
    match task.kind:
        case "number":
            extracted = read_number(answer, task.prompt)
        case "choice":
            extracted = read_choice(answer, task.choices)
        case "math":
            results = [compare_formula(answer, gold) for gold in task.answers or [None]]
            extracted, is_gold = results[0][0], any(is_equal for _, is_equal in results)
            return extracted, extracted is not None, is_gold
        case "text":
            readings, is_short = text_readings(answer)
            is_gold = any(same_text(text, gold) for text in readings for gold in task.answers)
            return next(iter(readings), None), is_short, is_gold
        case "json":
            extracted = read_json(answer)
        case "custom":
            extracted = " ".join(answer.split())
        case "code":
            raise ValueError("Code is graded in the sandbox.")
    return extracted, extracted is not None, extracted in task.answers
