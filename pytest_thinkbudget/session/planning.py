"""From the selected tests to the plan that the engine decodes ahead on."""

from collections.abc import Iterable

import pytest

from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.live.deciding import script_for
from pytest_thinkbudget.records.record import RecordKey
from pytest_thinkbudget.records.run_info import SuiteInfo
from pytest_thinkbudget.session.cases import case_of, record_key
from pytest_thinkbudget.session.plan import Options, Plan, PlannedTask
from pytest_thinkbudget.tasks.task import Task, task_hash


def make_plan(
    items: Iterable[pytest.Item], options: Options, *, is_worker: bool
) -> tuple[Plan, dict[tuple[str, str], Task]]:
    """The plan, and each of its tasks by suite and id."""
    suites: dict[str, SuiteInfo] = {}
    planned: dict[tuple[str, str], PlannedTask] = {}
    tasks: dict[tuple[str, str], Task] = {}
    owners: dict[RecordKey, pytest.Item] = {}
    for item in items:
        if (case := case_of(item)) is None:
            continue
        source, task = case.source, case.task
        if task is None:
            suites[source.name] = SuiteInfo(skipped=source.skipped)
            continue
        key = suite, _, budget, sample = record_key(item, case, task)
        if owners.setdefault(key, item) is not item:
            raise ThinkBudgetError(
                f"{owners[key].nodeid} and {item.nodeid} would both be recorded as suite "
                f'{suite!r}. Give one marker a name of its own, suite="NAME", or rename one file.'
            )
        if suite not in suites:
            loaded = source.loaded
            suites[suite] = SuiteInfo(total_tasks=len(loaded.tasks), data_sha256=loaded.data_sha256)
        if (suite, task.id) not in planned:
            tasks[suite, task.id] = task
            suites[suite].task_hashes[task.id] = task_hash(task)
            planned[suite, task.id] = PlannedTask(
                suite=suite,
                task=task.id,
                prompt=task.prompt,
                attempts=[],
                script=script_for(task) if options.is_stub else None,
                fields=_fields(task, is_worker) if options.live else None,
            )
        planned[suite, task.id].attempts.append((budget, sample))
    return Plan(suites, list(planned.values())), tasks


def _fields(task: Task, is_worker: bool) -> dict[str, object]:
    if is_worker and (callable(task.visible) or callable(task.hidden)):
        raise ThinkBudgetError(
            f"Task {task.id} is checked by a Python function, which a live run cannot reach "
            "inside an xdist worker. Run --think-live without -n."
        )
    return dict(vars(task))
