from pathlib import Path

import pytest

from pytest_thinkbudget import task_file

starter = task_file(Path(__file__).parent.parent / "fixtures" / "starter.tasks.yaml")


@pytest.mark.thinkbudget(tasks=starter)
def test_starter(task, budgeted_model, grade):
    reply = budgeted_model.ask(task.prompt)
    assert grade(task, reply).hidden_pass
