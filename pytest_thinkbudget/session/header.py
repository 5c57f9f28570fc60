"""What a run says of itself before its first test."""

from pytest_thinkbudget.engine.settings import ModelInfo
from pytest_thinkbudget.policies.ladders import join_budgets
from pytest_thinkbudget.session.sitting import Sitting


def header_lines(sitting: Sitting) -> list[str]:
    options = sitting.options
    budgets = join_budgets(dict.fromkeys(budget for budget, _ in options.attempts))
    suites = [
        f"tasks: {name} "
        + ("skipped" if suite.skipped else f"{len(suite.task_hashes)} of {suite.total_tasks}")
        for name, suite in sitting.plan.suites.items()
    ]
    lines = [
        f"model: {_model(sitting.engine.info)}",
        f"budgets: {budgets}" + f"; {options.samples} samples" * (options.samples > 1),
        *suites,
        f"energy: {sitting.engine.meter}",
    ]
    if sitting.recorded:
        lines.append(f"resuming: {len(sitting.recorded)} records are kept")
    return [f"thinkbudget {line}" for line in lines]


def _model(info: ModelInfo) -> str:
    if info.backend == "stub":
        return "stub (SIMULATED: its figures describe no real model)"
    details = [info.backend, *["SIMULATED"] * info.simulated, *["GPU"] * (info.runs_on == "gpu")]
    if info.family == "prompted":
        details.append("prompted style: it is led to reason first")
    elif info.family:
        details.append(f"thoughts end at {info.close_marker}")
    return f"{info.name} ({'; '.join(details)})"
