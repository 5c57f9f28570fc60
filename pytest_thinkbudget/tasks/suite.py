"""A suite: a named source of tasks, read only when a test needs it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from pytest_thinkbudget.tasks.task import Task


@dataclass(frozen=True)
class LoadedSuite:
    tasks: Sequence[Task]  # in an order whose first N are a fair choice of N
    data_sha256: str | None = None


@dataclass(frozen=True)
class Suite:
    name: str
    # Takes the --think-data folder. Raises SuiteUnavailableError where the data cannot be had.
    load: Callable[[Path | None], LoadedSuite]
