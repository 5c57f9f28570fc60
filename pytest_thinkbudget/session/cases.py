"""Turns the marker into tests, one for each task, budget and sample, and plans their run."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, zip_longest
from operator import attrgetter
from pathlib import Path

import pytest

from pytest_thinkbudget.budgets import OFF, Budget
from pytest_thinkbudget.errors import SuiteUnavailableError, ThinkBudgetError
from pytest_thinkbudget.records.record import RecordKey
from pytest_thinkbudget.records.run_info import ALL, FIRST, SuiteInfo
from pytest_thinkbudget.session.plan import Options, Plan, PlannedTask
from pytest_thinkbudget.tasks.suite import LoadedSuite, Suite, check_ids, with_inferred_labels
from pytest_thinkbudget.tasks.task import Task, task_hash

PARAMETER = "thinkbudget_case"
MAX_TESTS_PER_SUITE = 2_000_000

_ARGUMENTS = {"task": attrgetter("task"), "budget": attrgetter("budget.plain")}


@dataclass(frozen=True, slots=True)
class MarkedTasks:
    """A marked test's tasks, or why there are none."""

    name: str
    loaded: LoadedSuite
    skipped: str | None = None
    default_limit: int | None = None


@dataclass(frozen=True, slots=True)
class Case:
    source: MarkedTasks
    task: Task | None  # None for the one test that stands for a skipped suite
    budget: Budget = OFF
    sample: int = 0

    @property
    def id(self) -> str:
        if self.task is None:
            return "unavailable"
        sample = f"-sample{self.sample}" if self.sample else ""
        return f"{self.task.id}-budget{self.budget}{sample}"

    def __repr__(self) -> str:
        return self.id


def _marked_tasks(metafunc: pytest.Metafunc, marker: pytest.Mark, options: Options) -> MarkedTasks:
    arguments = dict(zip(("tasks", "suite"), marker.args, strict=False)) | dict(marker.kwargs)
    tasks, name = arguments.pop("tasks", None), arguments.pop("suite", None)
    if arguments or not isinstance(tasks, Suite | Sequence) or not isinstance(name, str | None):
        raise ThinkBudgetError(_MARKER_USE)
    if not isinstance(tasks, Suite):
        if not tasks or not all(isinstance(task, Task) for task in tasks):
            raise ThinkBudgetError(_MARKER_USE)
        check_ids(tasks)
        return MarkedTasks(
            name or metafunc.definition.name.removeprefix("test_"), LoadedSuite(tasks)
        )
    try:
        return MarkedTasks(
            name or tasks.name,
            tasks.load(
                Path(options.data) if options.data else None, options.fields, options.encoding
            ),
            None,
            tasks.default_limit,
        )
    except SuiteUnavailableError as error:
        return MarkedTasks(name or tasks.name, LoadedSuite(()), str(error))


def parametrize(metafunc: pytest.Metafunc, marker: pytest.Mark, options: Options) -> None:
    source = _marked_tasks(metafunc, marker, options)
    labelled = replace(source.loaded, tasks=with_inferred_labels(source.loaded.tasks))
    source = replace(source, loaded=labelled)
    tasks = _candidates(source, options)
    if not tasks and not source.skipped:
        held = ", ".join(sorted(options.recorded_tasks or ()))
        source = replace(source, skipped=f"the recording has none of its tasks (it has {held})")
    if not _is_filtered(metafunc.config):
        # The same tests as `over_limit` leaves, collected sooner.
        tasks = tasks[: _most_tasks(source, options)]
    if len(tasks) * len(options.attempts) > MAX_TESTS_PER_SUITE:
        raise ThinkBudgetError(
            f"{source.name} would have over {MAX_TESTS_PER_SUITE:,} tests. Ask for fewer budgets, "
            "samples or tasks."
        )
    cases = [Case(source, task, *attempt) for task in tasks for attempt in options.attempts]
    marks = [pytest.mark.skip(reason=source.skipped)] if source.skipped else []
    names = [name for name in _ARGUMENTS if name in metafunc.fixturenames]
    metafunc.fixturenames.append(PARAMETER)
    metafunc.parametrize(
        [PARAMETER, *names],
        [
            pytest.param(case, *(_ARGUMENTS[name](case) for name in names), id=case.id, marks=marks)
            for case in cases or [Case(source, None)]
        ],
    )


def _candidates(source: MarkedTasks, options: Options) -> Sequence[Task]:
    """Shuffled by their ids and tags, so that any first part is a fair sample, always the same."""
    tasks, recorded = source.loaded.tasks, options.recorded_tasks
    if str(options.limit).startswith(FIRST):
        return tasks
    if recorded is not None and options.limit != ALL:
        suites = (name for name in recorded if f"{name}[".startswith(f"{source.name}["))
        covered = {task for name in suites for task in recorded[name]}
        tasks = [task for task in tasks if task.id in covered]
    by_tag: dict[tuple[str, ...], list[Task]] = defaultdict(list)
    for task in sorted(tasks, key=lambda task: _chance(task.id)):
        by_tag[task.tags[:1]].append(task)
    # Each first tag's tasks are spaced evenly, so any first part has its due share of them.
    places = {
        task.id: (number + offset) / len(alike)
        for tag, alike in by_tag.items()
        for offset in [_chance("".join(tag))]
        for number, task in enumerate(alike)
    }
    return sorted(tasks, key=lambda task: places[task.id])


def _chance(text: str) -> float:
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:6]) / 2**48


def _most_tasks(source: MarkedTasks, options: Options) -> int | None:
    if options.limit is None:
        return None if options.recorded_tasks else source.default_limit
    return None if options.limit == ALL else int(str(options.limit).removeprefix(FIRST))


def case_of(item: pytest.Item) -> Case | None:
    callspec = getattr(item, "callspec", None)
    return callspec.params.get(PARAMETER) if callspec else None


def record_key(item: pytest.Item) -> RecordKey | None:
    """A test with parameters of its own, such as two wordings, is a suite for each of them."""
    if (case := case_of(item)) is None or case.task is None:
        return None
    whole_id: str = item.callspec.id  # type: ignore[attr-defined]
    # pytest escapes what is not ASCII in an id.
    own = whole_id.removesuffix(case.id.encode("unicode_escape").decode()).removesuffix(case.id)
    suite = f"{case.source.name}[{own.rstrip('-')}]" if own else case.source.name
    return RecordKey(suite, case.task.id, case.budget, case.sample)


def over_limit(items: Iterable[pytest.Item], options: Options) -> set[pytest.Item]:
    """The tests of every task after a suite's first few."""
    kept: dict[str, set[str]] = defaultdict(set)
    over = set()
    for item in items:
        if (case := case_of(item)) and case.task and (limit := _most_tasks(case.source, options)):
            tasks = kept[case.source.name]
            if len(tasks) < limit:
                tasks.add(case.task.id)
            elif case.task.id not in tasks:
                over.add(item)
    return over


def in_turns(items: list[pytest.Item]) -> list[pytest.Item]:
    """Suites take turns, a task at a time, so a run that ends early has a fair part of each."""
    keys = list(map(record_key, items))
    suites: dict[str, dict[str, list[pytest.Item]]] = defaultdict(lambda: defaultdict(list))
    for item, key in zip(items, keys, strict=True):
        if key:
            suites[key.suite][key.task].append(item)
    turns = zip_longest(*(tasks.values() for tasks in suites.values()), fillvalue=())
    marked = chain.from_iterable(chain.from_iterable(turns))
    return [next(marked) if key else item for item, key in zip(items, keys, strict=True)]


def make_plan(
    items: Iterable[pytest.Item], options: Options
) -> tuple[Plan, dict[tuple[str, str], Task]]:
    """The plan, and each of its tasks by suite and id."""
    suites: dict[str, SuiteInfo] = {}
    planned: dict[tuple[str, str], PlannedTask] = {}
    tasks: dict[tuple[str, str], Task] = {}
    task_ids: dict[str, set[str]] = {}
    owners: dict[RecordKey, pytest.Item] = {}
    for item in items:
        if (case := case_of(item)) is None:
            continue
        source, task, key = case.source, case.task, record_key(item)
        if task is None or key is None:
            suites[source.name] = SuiteInfo(skipped=source.skipped)
            continue
        suite, loaded = key.suite, source.loaded
        if owners.setdefault(key, item) is not item:
            raise ThinkBudgetError(
                f"{owners[key].nodeid} and {item.nodeid} would both be recorded as suite "
                f'{suite!r}. Give one marker a name of its own, suite="NAME", or rename one file.'
            )
        if suite not in suites:
            task_ids[suite] = {task.id for task in loaded.tasks}
            suites[suite] = SuiteInfo(
                total_tasks=len(loaded.tasks),
                data_sha256=loaded.data_sha256,
                kinds=dict(Counter(task.kind for task in loaded.tasks).most_common()),
                labels=_shared_labels(loaded.tasks),
                unused=list(loaded.unused),
            )
        if key.of_task not in planned:
            tasks[key.of_task] = task
            suites[suite].task_hashes[task.id] = task_hash(task)
            script = task.script() if options.is_stub else None
            is_probed = options.settings.probes and task.answer is not None and not task.hidden
            planned[key.of_task] = PlannedTask(
                suite=suite,
                task=task.id,
                rank=len(planned),
                prompt=task.conversation,
                script=script,
                probe=task.question.probe if is_probed else None,
            )
        planned[key.of_task].tests[item.nodeid] = key.slot
    return Plan(suites, list(planned.values()), task_ids), tasks


def _shared_labels(tasks: Sequence[Task]) -> list[str]:
    sets = {task.labels for task in tasks if task.labels}
    return list(sets.pop()) if len(sets) == 1 else []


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
