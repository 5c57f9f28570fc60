import pytest

from pytest_thinkbudget import math500


@pytest.mark.thinkbudget(tasks=math500)
def test_math500(task, budgeted_model, grade):
    reply = budgeted_model.ask(task.prompt)
    assert grade(task, reply).hidden_pass
