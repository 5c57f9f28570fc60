"""run.json: the settings, versions and hashes of a run, and what it really spent."""

import msgspec

from pytest_thinkbudget.budgets import Budget
from pytest_thinkbudget.energy.figures import Basis, EnergyReport, Idle
from pytest_thinkbudget.engine.settings import ModelInfo, Settings

FORMAT_VERSION = 1


class SuiteInfo(msgspec.Struct, kw_only=True):
    total_tasks: int = 0
    data_sha256: str | None = None
    task_hashes: dict[str, str] = {}  # of each selected task's prompt and tests, by id
    skipped: str | None = None  # why the suite did not run


class Sitting(msgspec.Struct, kw_only=True):
    """One pytest command's share of a run. A resumed run has several."""

    started: str  # ISO 8601
    seconds: float | None = None  # None if it was killed
    generated_tokens: int | None = None
    energy: EnergyReport | None = None
    notes: list[str] = []  # what the engine told the user, such as a server that it dropped


class LivePass(msgspec.Struct, kw_only=True):
    """One policy run for real, alone, over one suite. Counts and costs are means per task."""

    policy: str
    suite: str
    tasks: int
    accuracy: float
    false_visible_commit: float | None
    tokens: float
    think_tokens: float | None
    seconds: float  # wall clock, the visible checks included
    joules: float | None
    joules_basis: Basis | None
    idle: Idle | None = None  # checked just before the pass
    busy: bool = False  # shown, and left out of time and energy figures


class RunInfo(msgspec.Struct, kw_only=True):
    format: int = FORMAT_VERSION
    versions: dict[str, str] = {}
    model: ModelInfo
    settings: Settings
    budgets: list[Budget] = []
    samples: int = 1
    limit: int | None = None  # tasks per suite; None is all of them
    data: str | None = None  # the folder of benchmark files, if one was given
    policies: list[str] = []  # as asked for; empty means the defaults
    cost: str = "tokens"  # what the recommendation saves: tokens, think_tokens, joules, seconds
    margin_points: float = 2.0
    suites: dict[str, SuiteInfo] = {}
    missing_records: int | None = None  # of those planned; None while running or if killed
    sittings: list[Sitting] = []
    live: list[LivePass] = []
