import json
import re
import sqlite3

import pytest

from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.grading.plain import grade_plain, run_check
from pytest_thinkbudget.tasks.task import Task


def asserts_digits(answer):
    assert re.fullmatch(r"\d+", answer), "digits only"


def says_true_or_nothing(answer):  # noqa: RET503
    if answer.isdigit():
        return True


def selects(answer):
    return sqlite3.connect(":memory:").execute(f"select {answer}").fetchall() == [(12,)]


@pytest.mark.parametrize(
    "check",
    [
        str.isdigit,
        json.loads,
        asserts_digits,
        lambda answer: asserts_digits(answer),
        lambda answer: re.match(r"\d", answer),
        re.compile(r"\d").search,
        says_true_or_nothing,
        selects,
    ],
)
def test_each_style_of_check_passes_a_right_answer_and_fails_prose(check):
    assert run_check(check, "12") is None
    assert run_check(check, "I do not know")


def test_a_failure_says_why():
    assert run_check(asserts_digits, "x").startswith("asserts_digits: AssertionError: digits only")


def test_a_broken_check_is_an_error_and_not_a_wrong_answer(tmp_path):
    with pytest.raises(ThinkBudgetError, match="is broken: NameError"):
        run_check(lambda answer: jsno.loads(answer), "12")  # noqa: F821
    with pytest.raises(ThinkBudgetError, match="is broken: FileNotFoundError"):
        run_check(lambda answer: (tmp_path / "schema").read_text(), "12")


@pytest.mark.parametrize(
    ("answer", "visible_pass", "hidden_pass"),
    [("12", True, True), ("13", True, False), ("It is 12", False, False), (" ", False, False)],
)
def test_a_visible_check_beside_a_gold_answer(answer, visible_pass, hidden_pass):
    verdict = grade_plain(Task(id=1, prompt="?", answer=12, visible=str.isdigit), answer)
    assert (verdict.visible_pass, verdict.hidden_pass) == (visible_pass, hidden_pass)


def test_a_task_with_no_check_only_extracts():
    verdict = grade_plain(Task(id=1, prompt="?", kind="number"), "It is 1,200.0")
    assert (verdict.visible_pass, verdict.extracted) == (None, "1200")


def test_long_answers_are_extracted_short_and_still_differ():
    task = Task(id=1, prompt="?", hidden=str.isalpha)
    first, second = (grade_plain(task, "a" * 5000 + end).extracted for end in "bc")
    assert first != second
    assert len(first) < 300
