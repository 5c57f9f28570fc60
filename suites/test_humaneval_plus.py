import pytest

from pytest_thinkbudget import humaneval_plus


@pytest.mark.thinkbudget(tasks=humaneval_plus)
def test_humaneval_plus(task, budgeted_model, grade):
    reply = budgeted_model.ask(task.prompt)
    assert grade(task, reply).hidden_pass
