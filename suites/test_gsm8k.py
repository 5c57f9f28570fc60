import pytest

from pytest_thinkbudget import gsm8k


@pytest.mark.thinkbudget(tasks=gsm8k)
def test_gsm8k(task, budgeted_model, grade):
    reply = budgeted_model.ask(task.prompt)
    assert grade(task, reply).hidden_pass
