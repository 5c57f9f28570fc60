import pytest

from pytest_thinkbudget import mbpp


@pytest.mark.thinkbudget(tasks=mbpp)
def test_mbpp(task, budgeted_model, grade):
    reply = budgeted_model.ask(task.prompt)
    assert grade(task, reply).hidden_pass
