"""What a run is to do: its options, and the selected tests. All of it is plain data."""

from collections.abc import Iterator

import msgspec

from pytest_thinkbudget.budgets import Budget
from pytest_thinkbudget.conversations import Conversation
from pytest_thinkbudget.engine.settings import Settings
from pytest_thinkbudget.kinds.question import ProbeForm, Script
from pytest_thinkbudget.records.record import RecordKey, Slot
from pytest_thinkbudget.records.run_info import SuiteInfo


class Options(msgspec.Struct, frozen=True, kw_only=True):
    settings: Settings
    budgets: list[Budget]
    samples: int
    attempts: list[Slot]  # each task's budgets and samples, with what policies need
    limit: int | str | None  # as in run.json
    seconds: float | None  # for the whole command
    until_settled: bool
    data: str | None
    fields: dict[str, str]  # the columns of task files, by field
    encoding: str | None  # of those that are not Unicode
    out: str | None
    resumes: bool
    policies: list[str]
    live: list[str]
    live_passes: int
    gates: list[str]
    cost: str
    price: tuple[float, float] | None
    margin_points: float
    baseline: str | None
    unconfined: bool
    verbose: bool
    recorded_tasks: dict[str, set[str]] | None = None  # by suite, where a file has the replies

    @property
    def is_stub(self) -> bool:
        return self.settings.model == "stub"


class PlannedTask(msgspec.Struct, kw_only=True):
    suite: str
    task: str
    rank: int  # its place in the plan
    prompt: Conversation
    script: Script | None
    probe: ProbeForm | None = None  # if its thoughts are probed
    tests: dict[str, Slot] = {}  # each one's budget and sample, by node id


class Plan(msgspec.Struct):
    suites: dict[str, SuiteInfo] = {}
    tasks: list[PlannedTask] = []
    task_ids: dict[str, set[str]] = {}  # all that each suite has, selected or not

    def has_task(self, suite: str, task: str) -> bool:
        """Of a suite that was not collected nothing is known, so it may have any."""
        return suite not in self.task_ids or task in self.task_ids[suite]

    def tests(self) -> Iterator[tuple[str, RecordKey]]:
        for task in self.tasks:
            for node_id, (budget, sample) in task.tests.items():
                yield node_id, RecordKey(task.suite, task.task, budget, sample)
