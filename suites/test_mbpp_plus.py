import pytest

from pytest_thinkbudget import mbpp_plus


@pytest.mark.thinkbudget(tasks=mbpp_plus)
def test_mbpp_plus(task, budgeted_model, grade):
    reply = budgeted_model.ask(task.prompt)
    assert grade(task, reply).hidden_pass
