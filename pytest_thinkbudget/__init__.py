"""How long should this model think on these tasks, and what does that cost?

pytest imports this package for every suite in the environment, so names load on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pytest_thinkbudget.engine.jobs import Reply
    from pytest_thinkbudget.errors import ThinkBudgetError
    from pytest_thinkbudget.grading.verdict import Verdict
    from pytest_thinkbudget.live.request import Result
    from pytest_thinkbudget.live.stream import Piece
    from pytest_thinkbudget.live.thinker import Thinker
    from pytest_thinkbudget.policies import Attempt, Attempts, register_policy
    from pytest_thinkbudget.tasks.benchmarks import (
        gsm8k,
        humaneval,
        humaneval_plus,
        math500,
        mbpp,
        mbpp_plus,
        mmlu_pro,
    )
    from pytest_thinkbudget.tasks.files import task_file
    from pytest_thinkbudget.tasks.task import Task

__all__ = [
    "Attempt",
    "Attempts",
    "Piece",
    "Reply",
    "Result",
    "Task",
    "ThinkBudgetError",
    "Thinker",
    "Verdict",
    "gsm8k",
    "humaneval",
    "humaneval_plus",
    "math500",
    "mbpp",
    "mbpp_plus",
    "mmlu_pro",
    "register_policy",
    "task_file",
]

_NAMES_BY_MODULE = {
    "engine.jobs": "Reply",
    "errors": "ThinkBudgetError",
    "grading.verdict": "Verdict",
    "live.request": "Result",
    "live.stream": "Piece",
    "live.thinker": "Thinker",
    "policies": "Attempt Attempts register_policy",
    "tasks.benchmarks": "gsm8k humaneval humaneval_plus math500 mbpp mbpp_plus mmlu_pro",
    "tasks.files": "task_file",
    "tasks.task": "Task",
}


def __getattr__(name: str) -> object:
    for module, names in _NAMES_BY_MODULE.items():
        if name in names.split():
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
