"""What the process that runs tests and the controller tell each other. All of it is plain data."""

from typing import Any, Protocol

import msgspec

from pytest_thinkbudget.budgets import Budget
from pytest_thinkbudget.energy.figures import Cost
from pytest_thinkbudget.engine.jobs import Job, Reply, Script
from pytest_thinkbudget.engine.settings import Settings
from pytest_thinkbudget.records.record import RecordKey
from pytest_thinkbudget.records.run_info import SuiteInfo


class Options(msgspec.Struct, frozen=True, kw_only=True):
    settings: Settings
    budgets: list[Budget]
    samples: int
    attempts: list[tuple[Budget, int]]  # each task's budgets and samples, with what policies need
    limit: int | None
    data: str | None
    out: str | None
    resumes: bool
    policies: list[str]
    live: list[str]
    live_passes: int
    gates: list[str]
    cost: str
    margin_points: float
    unconfined: bool

    @property
    def is_stub(self) -> bool:
        return self.settings.model == "stub"


class PlannedTask(msgspec.Struct, kw_only=True):
    suite: str
    task: str
    prompt: str
    attempts: list[tuple[Budget, int]]  # those of the selected tests
    script: Script | None = None
    fields: dict[str, Any] | None = None  # the whole task, for a live run


class Plan(msgspec.Struct):
    suites: dict[str, SuiteInfo]
    tasks: list[PlannedTask]


class Briefing(msgspec.Struct, frozen=True):
    covers_cpu: bool  # grading would show on the meter, so the engine must pause for it
    recorded: set[RecordKey]  # by an earlier sitting


class Request(msgspec.Struct, frozen=True):
    job: Job  # with one budget
    is_first: bool  # of its test's calls
    is_recorded: bool  # its test has a record, so an earlier sitting must have asked the same


class Link(Protocol):
    """The controller, as a test sees it, in this process or across xdist's channel."""

    def options(self) -> Options: ...

    def begin(self, plan: Plan) -> Briefing:
        """Every worker calls it with the same plan, and the first call starts the run."""

    def ask(self, request: Request) -> Reply: ...

    def hold(self, measure: bool) -> int: ...

    def release(self, hold_id: int) -> Cost | None: ...

    def stop(self, reason: str) -> None: ...

    def is_stopped(self) -> bool: ...
