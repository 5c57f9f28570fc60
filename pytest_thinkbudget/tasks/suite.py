"""A suite: a named source of tasks, read only when a test needs it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.kinds import KINDS
from pytest_thinkbudget.kinds.text import inferred_labels
from pytest_thinkbudget.tasks.task import Task


@dataclass(frozen=True)
class LoadedSuite:
    tasks: Sequence[Task]
    data_sha256: str | None = None
    is_pinned: bool = False  # a benchmark's own file, whose tests are known to be sound
    unused: Sequence[str] = ()  # a file's columns and sheets that no task was made from


def check_ids(tasks: Sequence[Task]) -> None:
    for task_id, count in Counter(task.id for task in tasks).most_common(1):
        if count > 1:
            raise ThinkBudgetError(f"{count} tasks have the id {task_id!r}. Give each its own.")


def with_inferred_labels(tasks: Sequence[Task]) -> Sequence[Task]:
    """Where the answers repeat a few short texts, those are the tasks' labels by default."""
    golds = {
        task.id: task.answer
        for task in tasks
        if "labels" in KINDS[task.kind].parts and not task.labels and isinstance(task.answer, str)
    }
    if not (labels := inferred_labels(list(golds.values()))):
        return tasks
    return [task.with_labels(labels) if task.id in golds else task for task in tasks]


class Loader(Protocol):
    def __call__(
        self,
        data_folder: Path | None,
        fields: Mapping[str, str] | None = None,
        encoding: str | None = None,
    ) -> LoadedSuite:
        """Takes the options of those names. May raise SuiteUnavailableError."""


@dataclass(frozen=True)
class Suite:
    name: str
    load: Loader
    default_limit: int | None = None
