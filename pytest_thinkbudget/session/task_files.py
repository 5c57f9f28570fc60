"""Collects a task file as if it were a module that holds the usual test."""

import re
from pathlib import Path
from types import ModuleType
from typing import NoReturn

import pytest

from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.session.fixtures import CASE_RUN
from pytest_thinkbudget.tasks.files import is_task_file, task_file

_DATA_FILE = re.compile(
    r"(?i)\.(?:txt|tab|dat|xls[mb]?|ods|numbers|(?:nd|l)json|json[5c]|toml|xml|pq|arrow|feather"
    r"|pkl|db|sqlite3?|gz|bz2|xz|zst|zip)$"
)


class RefusedFile(pytest.File):
    """An error raised in the hook itself would hide the rest of the folder."""

    cause = ""

    def collect(self) -> NoReturn:
        raise self.CollectError(f"{self.cause} If it holds no tasks, rename it or give --ignore.")


def collect_task_file(path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if not is_task_file(path):
        return None
    try:
        suite = task_file(path)
    except ThinkBudgetError as error:
        # app.tasks.rst or a.tasks.py in a folder is an ordinary project's, and must not stop it.
        if not (_DATA_FILE.search(path.name) or parent.session.isinitpath(path)):
            return None
        refused = RefusedFile.from_parent(parent, path=path)
        refused.cause = str(error)
        return refused

    @pytest.mark.thinkbudget(tasks=suite)
    def test(request: pytest.FixtureRequest) -> None:
        run = request.node.stash[CASE_RUN]  # Not the fixtures: a project may have its own `grade`.
        run.grade(run.task, run.ask(run.task.prompt))

    vars(test)["__test__"] = True  # whatever python_functions says
    module = ModuleType(suite.name)
    vars(module).update({"__file__": str(path), f"test_{suite.name}": test})
    collector = pytest.Module.from_parent(parent, path=path)
    collector.obj = module
    return collector
