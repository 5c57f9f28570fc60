"""A suite: a named source of tasks, read only when a test needs it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from pytest_thinkbudget.tasks.task import Task


@dataclass(frozen=True)
class LoadedSuite:
    tasks: Sequence[Task]
    data_sha256: str | None = None


@dataclass(frozen=True)
class Suite:
    name: str
    # Takes the --think-data folder. Raises SuiteUnavailableError where the data cannot be had.
    load: Callable[[Path | None], LoadedSuite]
    default_limit: int | None = None
