"""Turns the marker into tests, one for each task, budget and sample, and applies the limit."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import pytest

from pytest_thinkbudget.budgets import Budget
from pytest_thinkbudget.errors import SuiteUnavailableError, ThinkBudgetError
from pytest_thinkbudget.records.record import RecordKey
from pytest_thinkbudget.session.plan import Options
from pytest_thinkbudget.tasks.suite import LoadedSuite, Suite
from pytest_thinkbudget.tasks.task import Task

PARAMETER = "thinkbudget_case"
MAX_TESTS_PER_SUITE = 2_000_000


@dataclass(frozen=True, slots=True)
class Source:
    """A marked test's tasks, or why there are none."""

    name: str
    loaded: LoadedSuite
    skipped: str | None = None


@dataclass(frozen=True, slots=True)
class Case:
    source: Source
    task: Task | None  # None for the one test that stands for a skipped suite
    budget: Budget = 0
    sample: int = 0

    @property
    def id(self) -> str:
        if self.task is None:
            return "unavailable"
        return f"{self.task.id}-budget{self.budget}" + f"-sample{self.sample}" * bool(self.sample)

    def __repr__(self) -> str:
        return self.id


def load_source(metafunc: pytest.Metafunc, marker: pytest.Mark, options: Options) -> Source:
    arguments = dict(zip(("tasks", "suite"), marker.args, strict=False)) | dict(marker.kwargs)
    tasks, name = arguments.pop("tasks", None), arguments.pop("suite", None)
    if arguments or not isinstance(tasks, Suite | Sequence) or not isinstance(name, str | None):
        raise ThinkBudgetError(_MARKER_USE)
    if not isinstance(tasks, Suite):
        _check_tasks(tasks)
        return Source(name or metafunc.definition.name.removeprefix("test_"), LoadedSuite(tasks))
    try:
        return Source(name or tasks.name, tasks.load(Path(options.data) if options.data else None))
    except SuiteUnavailableError as error:
        return Source(name or tasks.name, LoadedSuite(()), str(error))


def parametrize(metafunc: pytest.Metafunc, source: Source, options: Options) -> None:
    tasks = source.loaded.tasks
    if not _is_filtered(metafunc.config):
        tasks = tasks[: options.limit]  # The same tests as `over_limit` leaves, collected sooner.
    if len(tasks) * len(options.attempts) > MAX_TESTS_PER_SUITE:
        raise ThinkBudgetError(
            f"{source.name} would have over {MAX_TESTS_PER_SUITE:,} tests. Ask for fewer budgets, "
            "samples or tasks."
        )
    cases = [Case(source, task, *attempt) for task in tasks for attempt in options.attempts]
    marks = [pytest.mark.skip(reason=source.skipped)] if source.skipped else []
    names = [name for name in ("task", "budget") if name in metafunc.fixturenames]
    metafunc.fixturenames.append(PARAMETER)
    metafunc.parametrize(
        [PARAMETER, *names],
        [
            pytest.param(case, *(getattr(case, name) for name in names), id=case.id, marks=marks)
            for case in cases or [Case(source, None)]
        ],
    )


def case_of(item: pytest.Item) -> Case | None:
    callspec = getattr(item, "callspec", None)
    return callspec.params.get(PARAMETER) if callspec else None


def record_key(item: pytest.Item, case: Case, task: Task) -> RecordKey:
    """A test with parameters of its own, such as two wordings, is a suite for each of them."""
    whole_id: str = item.callspec.id  # type: ignore[attr-defined]
    # pytest escapes what is not ASCII in an id.
    own = whole_id.removesuffix(case.id.encode("unicode_escape").decode()).removesuffix(case.id)
    suite = f"{case.source.name}[{own.rstrip('-')}]" if own else case.source.name
    return (suite, task.id, case.budget, case.sample)


def over_limit(items: Iterable[pytest.Item], limit: int | None) -> set[pytest.Item]:
    """The tests of every task after a suite's first `limit`."""
    kept: dict[str, set[str]] = defaultdict(set)
    over = set()
    for item in items:
        if limit and (case := case_of(item)) and case.task:
            tasks = kept[case.source.name]
            if len(tasks) < limit:
                tasks.add(case.task.id)
            elif case.task.id not in tasks:
                over.add(item)
    return over


def collected_twice(items: Sequence[pytest.Item]) -> set[pytest.Item]:
    """The tests of a task file that a selected Python test loads too."""
    files = {
        item: (case.source.name, case.source.loaded.data_sha256)
        for item in items
        if (case := case_of(item))
    }
    in_python = {file for item, file in files.items() if item.path.suffix == ".py"}
    return {item for item, file in files.items() if item.path.suffix != ".py" and file in in_python}


def _is_filtered(config: pytest.Config) -> bool:
    filters = ("keyword", "markexpr", "deselect", "lf")
    return any(config.getoption(name, None) for name in filters) or "[" in "".join(config.args)


_MARKER_USE = (
    "Write @pytest.mark.thinkbudget(tasks=...) with a benchmark such as mbpp, task_file(PATH) or "
    'a list of Task, and optionally suite="NAME".'
)


def _check_tasks(tasks: Sequence[object]) -> None:
    ids = Counter(task.id for task in tasks if isinstance(task, Task))
    if not tasks or ids.total() < len(tasks):
        raise ThinkBudgetError(_MARKER_USE)
    [(task_id, count)] = ids.most_common(1)
    if count > 1:
        raise ThinkBudgetError(f"{count} tasks have the id {task_id!r}. Give each its own.")
