"""A task's tests are tried on its reference before any model is asked."""

import pytest

CHECKED = """
import json, pytest
from pytest_thinkbudget import Task

WANTED = {wanted}

@pytest.fixture
def filled():
    WANTED["size"] = 3

def has_size(key):
    return lambda answer: json.loads(answer)[key] == WANTED["size"]

tasks = [
    Task(id=at, prompt=f"Box {{at}}?", {field}=has_size(key), reference='{{"size": 3}}')
    for at, key in enumerate(["size", "size", "{last_key}"])
]

@pytest.mark.thinkbudget(tasks=tasks)
def test_boxes(task, budgeted_model, grade{fixtures}):
    assert grade(task, budgeted_model.ask(task.prompt)).hidden_pass
"""


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("field", ["visible", "hidden"])
def test_a_check_that_fails_its_reference_stops_the_run(project, field, workers):
    fields = {"wanted": {"size": 3}, "field": field, "last_key": "szie", "fixtures": ""}
    project.write("test_boxes.py", CHECKED.format(**fields))
    run = project.run(f"-n{workers}", status=4)
    assert "tests of task 2 are broken" in run.text
    assert "'szie'" in run.text
    assert not run.folder.exists()


def test_asserts_that_fail_their_reference_stop_the_run(project):
    project.write(
        "code.tasks.yaml",
        """
        - {prompt: Halve x., reference: "def half(x): return x / 2", hidden: assert half(4) == 2}
        - {prompt: Halve y., reference: "def half(x): return x / 2", hidden: assert half(4) == 3}
        """,
    )
    run = project.run(status=4)
    assert "tests of task 002 are broken" in run.text
    assert "assert half(4) == 3" in run.text
    assert not run.folder.exists()


def test_a_check_that_needs_a_fixture_is_tried_in_its_own_test(project):
    fields = {"wanted": {}, "field": "hidden", "last_key": "szie", "fixtures": ", filled"}
    project.write("test_boxes.py", CHECKED.format(**fields))
    run = project.run(status=1)
    assert "tests of task 2 are broken" in run.text
    assert {task for task, _, _ in run.records} == {"0", "1"}
