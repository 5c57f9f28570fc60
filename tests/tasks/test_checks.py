import json
import os
import re
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass

import httpx
import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from verdicts import grade

from pytest_thinkbudget.budgets import OFF
from pytest_thinkbudget.engine.jobs import Reply
from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.grading.checks import run_check
from pytest_thinkbudget.records.record import RecordKey, build_record
from pytest_thinkbudget.tasks.task import Task

ENDLESS = "with recursive n(i) as (select 1 union all select i + 1 from n) select max(i) from n"


@dataclass
class Order:
    count: int


def asserts_digits(answer):
    assert re.fullmatch(r"\d+", answer), "digits only"
    return True


def selects(answer):
    with closing(sqlite3.connect(":memory:")) as connection:
        return connection.execute(answer).fetchall() == [(12,)]


def raises(error):
    def check(_):
        raise error

    return check


@pytest.mark.parametrize(
    ("check", "right", "wrong"),
    [
        (str.isdigit, "12", ["twelve"]),
        (asserts_digits, "12", ["twelve"]),
        (lambda a: np.isclose(float(a), 12), "12", ["13", "twelve"]),
        (lambda a: json.loads(a)["n"] == 12, '{"n": 12}', ["prose", "{}", "[]", "3", "null"]),
        (lambda a: json.loads(a).get("n") == 12, '{"n": 12}', ["[]", '"n"', "3", "null"]),
        (lambda a: Order(**json.loads(a)).count == 12, '{"count": 12}', ["{}", '{"n": 1}']),
        (lambda a: re.search(r"\d+", a).group() == "12", "It is 12", ["twelve"]),
        (lambda a: yaml.safe_load(a) == [12], "- 12", ["a: b: c"]),
        (selects, "select 12", ["prose", "select closed", "select 1; select 12"]),
    ],
)
def test_an_error_that_the_answer_causes_is_a_wrong_answer(check, right, wrong):
    assert run_check(check, right) is None
    assert all(run_check(check, answer) for answer in wrong)


def test_a_failure_names_its_kind_on_a_line_of_its_own():
    assert run_check(str.isdigit, "x") == "isdigit returned False"
    lines = run_check(asserts_digits, "x").splitlines()
    assert lines[:2] == ["asserts_digits raised AssertionError", "digits only"]


@given(
    st.none()
    | st.integers()
    | st.floats()
    | st.text()
    | st.tuples(st.booleans(), st.text())
    | st.dictionaries(st.text(), st.booleans())
    | st.sampled_from([re.match("", ""), np.array([True])])
)
def test_only_true_and_false_are_verdicts(result):
    with pytest.raises(ThinkBudgetError, match=r"not a verdict\. Return True or False"):
        run_check(lambda _: result, "12")


@pytest.mark.parametrize(
    ("check", "error"),
    [
        (lambda a: jsno.loads(a), "NameError"),  # noqa: F821
        (lambda a: a.endwith("2"), "AttributeError"),
        (lambda a: a.get("n"), "AttributeError"),
        (lambda a: a.strip("1").uper(), "AttributeError"),
        (lambda a: json.lods(a), "AttributeError"),
        (lambda: True, "TypeError"),
        (lambda a: selects(a, 2), "TypeError"),
        (lambda _: os.environ["NO_SUCH_JUDGE_KEY"], "KeyError"),
        (lambda _: httpx.Response(502, text="Bad gateway").json(), "JSONDecodeError"),
        (lambda _: sqlite3.connect("/no/such/folder/db"), "OperationalError"),
        (raises(httpx.ReadTimeout("no reply")), "ReadTimeout"),
        (raises(RuntimeError("quota")), "RuntimeError"),
        (raises(FileNotFoundError()), "FileNotFoundError"),
    ],
)
def test_any_other_error_is_a_broken_check(check, error):
    with pytest.raises(ThinkBudgetError, match=f"is broken: {error}"):
        run_check(check, "12")


def loops(_):
    while True:
        try:
            int("x")
        except Exception:
            continue


def queries(_):
    try:
        return selects(ENDLESS)
    except sqlite3.Error:
        return False


def queries_a_shared_connection(_):
    with closing(sqlite3.connect(":memory:", check_same_thread=False)) as connection:
        return connection.execute(ENDLESS).fetchall() == []


@pytest.mark.parametrize(
    "check",
    [loops, queries, lambda _: time.sleep(600), lambda _: re.match("(a+)+b", "a" * 99)],
)
def test_a_check_that_hangs_is_stopped(check):
    with pytest.raises(ThinkBudgetError, match=r"did not end within 0\.2 s"):
        run_check(check, "12", seconds=0.2)
    assert run_check(selects, "select 12") is None


@pytest.mark.parametrize("check", [loops, queries, queries_a_shared_connection])
def test_a_check_is_stopped_in_any_thread(check, caplog):
    with ThreadPoolExecutor(1) as pool:
        error = pool.submit(run_check, check, "12", 0.2).exception()
        assert pool.submit(run_check, selects, "select 12").result() is None
    assert isinstance(error, ThinkBudgetError)
    assert caplog.messages == [str(error)]


def test_another_threads_query_goes_on():
    with closing(sqlite3.connect(":memory:")) as connection, ThreadPoolExecutor(1) as pool:
        rows = connection.execute(ENDLESS.replace("max(i)", "i"))
        assert isinstance(pool.submit(run_check, queries, "", 0.2).exception(), ThinkBudgetError)
        assert rows.fetchmany(3) == [(1,), (2,), (3,)]


@pytest.mark.parametrize("workers", ["-n0", "-n1"])
def test_a_run_names_the_check_that_hung_and_goes_on(project, workers):
    project.write(
        "test_sql.py",
        f"""
        import sqlite3, pytest
        from pytest_thinkbudget import Task

        database = sqlite3.connect(":memory:")
        tasks = [
            Task(id=n, prompt="?", cpu_seconds=1, hidden=lambda _, q=q: bool(database.execute(q)))
            for n, q in enumerate(["{ENDLESS}", "select 1"])
        ]

        @pytest.mark.thinkbudget(tasks=tasks)
        def test_sql(task, budgeted_model, grade):
            assert grade(task, budgeted_model.ask(task.prompt)).hidden_pass
        """,
    )
    run = project.run("--budget=0", workers, status=1)
    assert "did not end within 1 s" in run.output
    assert [(record["task"], record["hidden_pass"]) for record in run.records.values()] == [
        ("1", True)
    ]


@pytest.mark.parametrize(
    ("answer", "visible_pass", "hidden_pass"),
    [("12", True, True), ("13", True, False), ("It is 12", False, False), (" ", False, False)],
)
def test_a_visible_check_beside_a_gold_answer(answer, visible_pass, hidden_pass):
    verdict = grade(Task(id=1, prompt="?", answer=12, visible=str.isdigit), answer)
    assert (verdict.visible_pass, verdict.hidden_pass) == (visible_pass, hidden_pass)


def test_a_task_with_no_check_only_extracts():
    verdict = grade(Task(id=1, prompt="?", kind="number"), "It is 1,200.0")
    assert (verdict.visible_pass, verdict.extracted) == (None, "1200")


def test_long_answers_are_extracted_short_and_still_differ():
    task = Task(id=1, prompt="?", hidden=str.isalpha)
    key, reply = (
        RecordKey("s", "1", OFF, 0),
        Reply(answer="", finish="stop", tokens=1, think_tokens=0),
    )
    verdicts = (grade(task, "a" * 5000 + end) for end in "bc")
    first, second = (build_record(key, [reply], reply, each).extracted for each in verdicts)
    assert first != second
    assert len(first) < 300
