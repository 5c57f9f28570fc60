"""Set THINKBUDGET_ALL_REFERENCES=1 to run every reference solution, which takes minutes."""

import dataclasses
import functools
import gzip
import os

import pytest
from arro3.io import read_parquet
from msgspec.structs import astuple

from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.grading.grader import Grader
from pytest_thinkbudget.tasks import benchmarks
from pytest_thinkbudget.tasks.benchmarks.docstrings import docstring_asserts
from pytest_thinkbudget.tasks.benchmarks.readers import UNSOUND_EXAMPLES

SUITES = {  # its file, its size, and how far apart the sampled tasks are
    "mbpp": ("sanitized-mbpp.json", 257, 12),
    "humaneval": ("HumanEval.jsonl.gz", 164, 12),
    "gsm8k": ("gsm8k-test.jsonl", 1319, 1),
    "mmlu_pro": ("mmlu-pro-test.parquet", 12032, 10),
    "mbpp_plus": ("MbppPlus-OriginFmt.jsonl.gz", 378, 50),
    "humaneval_plus": ("HumanEvalPlus-OriginFmt.jsonl.gz", 164, 32),
    "math500": ("math500-test.jsonl", 500, 20),
}


@pytest.fixture(scope="module")
def load(shared):
    @functools.cache
    def load(name):
        return {task.id: task for task in getattr(benchmarks, name).load(shared / "datasets").tasks}

    return load


@pytest.fixture(scope="module")
def grader():
    with Grader() as grader:
        yield grader


@pytest.mark.parametrize("name", SUITES)
def test_references_pass_and_wrong_answers_fail(name, load, grader):
    _, size, step = SUITES[name]
    tasks = list(load(name).values())
    assert len(tasks) == size
    for task in tasks[:: 1 if os.environ.get("THINKBUDGET_ALL_REFERENCES") else step]:
        right, wrong, _ = astuple(task.script())
        assert grader.grade(task, right).failure is None, task.id
        assert not grader.grade(task, wrong[0]).hidden_pass, task.id


@pytest.mark.parametrize("name", ["humaneval", "humaneval_plus"])
def test_the_reference_passes_every_example_that_is_kept(name, load, grader):
    shown = [task for task in load(name).values() if task.visible]
    assert len(shown) == 157
    for task in shown:
        # As a hidden test, so that no time goes on generating inputs from it.
        hidden_only = dataclasses.replace(task, visible=None, hidden=[task.visible])
        assert grader.grade(hidden_only, task.reference).failure is None, task.id


def test_the_reference_fails_the_examples_that_are_left_out(load, grader):
    passes = {
        example: grader.grade(
            dataclasses.replace(task, visible=None, hidden=[example]), task.reference
        ).hidden_pass
        for task in load("humaneval").values()
        for example in UNSOUND_EXAMPLES.intersection(docstring_asserts(task.signature))
    }
    assert passes == {example: "find_zero" in example for example in UNSOUND_EXAMPLES}


def test_a_body_or_a_bare_function_can_use_the_prompts_helpers(load, grader):
    task = load("humaneval")["010"]
    body = task.reference.removeprefix(task.preamble + task.signature)
    assert "is_palindrome" in body
    assert grader.grade(task, body).hidden_pass
    assert grader.grade(task, f"def make_palindrome(string):\n{body}").hidden_pass


@pytest.mark.parametrize("task_id", ["737", "787", "794", "596"])
def test_mbpp_plus_tests_that_needed_repair_tell_right_from_wrong(task_id, load, grader):
    task = load("mbpp_plus")[task_id]
    right, _, visible_only = astuple(task.script())
    # This one runs to the end of the tests, where a missing assert would let it pass.
    never_raises = visible_only.replace("])[key(*args, **kwargs)]", "]).get(key(*args, **kwargs))")
    verdict = grader.grade(task, never_raises)
    assert (verdict.visible_pass, verdict.hidden_pass) == (True, False)
    assert grader.grade(task, right).hidden_pass


def test_ids_order_and_prompts(load):
    assert list(load("mbpp"))[:3] == ["011", "012", "014"]
    task = load("mbpp")["011"]
    assert task.visible in task.prompt
    assert not any(test in task.prompt for test in task.hidden)
    assert load("gsm8k")["0000"].answer == "18"
    assert "\\boxed{}" in load("gsm8k")["0000"].prompt
    assert "\nI. Unsafe practices" in load("mmlu_pro")["00070"].prompt


def test_mmlu_pro_takes_its_subjects_in_turn(load, shared):
    table = read_parquet(shared / "datasets" / SUITES["mmlu_pro"][0]).read_all()
    subject_of = dict(
        zip(table["question_id"].to_pylist(), table["category"].to_pylist(), strict=True)
    )
    subjects = [subject_of[int(task_id)] for task_id in list(load("mmlu_pro"))[:56]]
    assert [subjects.count(subject) for subject in set(subjects)] == [4] * 14


@pytest.mark.parametrize("name", SUITES)
@pytest.mark.parametrize(
    "content", [b"", b"<html>", b'{"a": 1}', gzip.compress(b"{}" * 99, mtime=0)[:-9]], ids=len
)
def test_a_damaged_file_is_named(name, content, tmp_path):
    file_name = SUITES[name][0]
    (tmp_path / file_name).write_bytes(content)
    with pytest.raises(ThinkBudgetError, match=f"{file_name} is damaged"):
        getattr(benchmarks, name).load(tmp_path)
