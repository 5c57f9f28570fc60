"""Joins a new sitting to the run that it resumes."""

from pathlib import Path

from msgspec.structs import replace

from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.records.record import RecordKey
from pytest_thinkbudget.records.run_info import RunInfo
from pytest_thinkbudget.records.shards import difference, merge_infos
from pytest_thinkbudget.session.plan import Plan


def refusal(folder: Path, change: str) -> ThinkBudgetError:
    return ThinkBudgetError(
        f"The run in {folder} cannot be resumed: {change}. Put that back as it was, or start a "
        "new run."
    )


def carry_on(stored: RunInfo, new: RunInfo, folder: Path) -> RunInfo:
    if change := difference(stored, new):
        raise refusal(folder, change)
    merged = merge_infos({Path("new"): new, folder: stored}, [])
    return replace(
        new, suites=merged.suites, sittings=[*stored.sittings, *new.sittings], live=stored.live
    )


def unfinished_keys(stored: RunInfo | None, plan: Plan) -> set[RecordKey]:
    """What an unfinished run had planned for the tasks that this sitting does not select."""
    if stored is None or stored.missing_records == 0:
        return set()
    selected = {(task.suite, task.task) for task in plan.tasks}
    return {
        (name, task, budget, sample)
        for name, suite in stored.suites.items()
        for task in suite.task_hashes
        if (name, task) not in selected
        for budget in stored.budgets
        for sample in range(stored.samples)
    }
