"""run.json: the settings, versions and hashes of a run, and what it really spent."""

import msgspec

from pytest_thinkbudget.budgets import Budget
from pytest_thinkbudget.defaults import DEFAULT_COST, DEFAULT_MARGIN_POINTS
from pytest_thinkbudget.energy.figures import Basis, EnergyReport, Idle
from pytest_thinkbudget.engine.settings import ModelInfo, Settings

FORMAT_VERSION = 2
ALL, FIRST = "all", "first:"  # limits, beside a number


class SuiteInfo(msgspec.Struct, kw_only=True):
    total_tasks: int = 0
    data_sha256: str | None = None
    task_hashes: dict[str, str] = {}  # of each selected task's prompt and tests, by id
    skipped: str | None = None  # why the suite did not run
    kinds: dict[str, int] = {}  # how many of all its tasks are of each kind
    labels: list[str] = []  # of its text answers, if they have one closed set
    unused: list[str] = []  # a file's columns and sheets that no task was made from


class SessionInfo(msgspec.Struct, kw_only=True):
    """One pytest session's share of a run. A resumed run has several."""

    started: str  # ISO 8601
    seconds: float | None = None  # None if it was killed
    read_tokens: int | None = None  # None on a server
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
    seconds: float  # of the wall clock, while its replies were being decoded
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
    limit: int | str | None = None  # a sample's size, "first:N" or "all"; None is each suite's own
    until_settled: bool = False  # each suite ends once its advice is settled
    data: str | None = None  # the folder of benchmark files, if one was given
    fields: dict[str, str] = {}  # --think-fields
    encoding: str | None = None  # --think-encoding
    gates: list[str] | None = None  # those of its last session; None if it did not note them
    policies: list[str] = []  # as asked for; empty means the defaults
    cost: str = DEFAULT_COST  # what the recommendation saves
    price: tuple[float, float] | None = None  # dollars per million prompt and generated tokens
    margin_points: float = DEFAULT_MARGIN_POINTS
    baseline: str | None = None  # as asked for; None is the largest fixed budget
    suites: dict[str, SuiteInfo] = {}
    missing_records: int | None = None  # of those planned; None while running or if killed
    sessions: list[SessionInfo] = msgspec.field(default_factory=list, name="sittings")
    live: list[LivePass] = []
