"""Collects a task file as if it were a module that holds the usual test."""

from pathlib import Path
from types import ModuleType

import pytest

from pytest_thinkbudget.session.trial import BudgetedModel, Grade
from pytest_thinkbudget.tasks.files import is_task_file, task_file
from pytest_thinkbudget.tasks.task import Task


def collect_task_file(path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if not is_task_file(path):
        return None
    suite = task_file(path)

    @pytest.mark.thinkbudget(tasks=suite)
    def test(task: Task, budgeted_model: BudgetedModel, grade: Grade) -> None:
        assert grade(task, budgeted_model.ask(task.prompt)).hidden_pass

    vars(test)["__test__"] = True  # whatever python_functions says
    module = ModuleType(suite.name)
    vars(module).update({"__file__": str(path), f"test_{suite.name}": test})
    collector = pytest.Module.from_parent(parent, path=path)
    collector.obj = module
    return collector
