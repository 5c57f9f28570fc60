import pytest

from pytest_thinkbudget import mmlu_pro


@pytest.mark.thinkbudget(tasks=mmlu_pro)
def test_mmlu_pro(task, budgeted_model, grade):
    reply = budgeted_model.ask(task.prompt)
    assert grade(task, reply).hidden_pass
