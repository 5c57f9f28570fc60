import pytest

from pytest_thinkbudget import humaneval


@pytest.mark.thinkbudget(tasks=humaneval)
def test_humaneval(task, budgeted_model, grade):
    reply = budgeted_model.ask(task.prompt)
    assert grade(task, reply).hidden_pass
