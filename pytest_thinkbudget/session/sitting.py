"""One pytest command's share of a run: the engine and the folder, from first test to last."""

import contextlib
import platform
import time
from collections.abc import Callable
from datetime import datetime
from importlib.metadata import version
from pathlib import Path

from pytest_thinkbudget.engine.jobs import Job, Reply
from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.records import run_info
from pytest_thinkbudget.records.folder import RunFolder, check_unused, new_folder
from pytest_thinkbudget.records.reading import Run
from pytest_thinkbudget.records.record import RecordKey
from pytest_thinkbudget.records.run_info import RunInfo
from pytest_thinkbudget.service.client import Engine
from pytest_thinkbudget.session.broker import Broker
from pytest_thinkbudget.session.plan import Options, Plan
from pytest_thinkbudget.session.progress import Progress
from pytest_thinkbudget.session.resuming import carry_on, unfinished_keys

# After Ctrl-C, how long the engine gets to end its step and say what it spent.
HASTY_SECONDS = 0.7


class Sitting:
    def __init__(
        self, options: Options, plan: Plan, reports: Path, on_reply: Callable[[Job, Reply], None]
    ) -> None:
        self.options, self.plan = options, plan
        self._began = time.monotonic()
        started = datetime.now().astimezone().isoformat(timespec="seconds")
        self._spent = run_info.Sitting(started=started)
        with contextlib.ExitStack() as stack:
            self.progress = stack.enter_context(contextlib.closing(Progress()))
            out = Path(options.out) if options.out else None
            if out and not options.resumes:
                check_unused(out)  # before the model takes its time to load
            self.engine = Engine(options.settings, self._note)
            stack.callback(self.engine.close)
            self.engine.check({budget for task in plan.tasks for budget, _ in task.attempts})
            path = out or new_folder(reports, self.engine.info.name)
            self.folder = RunFolder(path, resumes=options.resumes)
            stack.callback(self.folder.close)
            stack.callback(self.engine.close)  # first, since its replies go into the folder
            self.info = self._describe()
            journal = self.folder.begin(self.info)
            self.recorded = set(self.folder.records)
            self.broker = Broker(self.engine, journal, plan.tasks, self.recorded, on_reply)
            self.engine.check_idle()
            self.progress.follow(self.engine)
            self.close = stack.pop_all().close
        self._expected: set[RecordKey] = {
            (task.suite, task.task, *attempt) for task in plan.tasks for attempt in task.attempts
        }

    @property
    def missing(self) -> int:
        """How many of the selected tests have no record."""
        return len(self._expected - self.folder.records.keys())

    def skip(self, key: RecordKey) -> None:
        self._expected.discard(key)
        self.broker.forget(key)

    def end(self, *, in_haste: bool) -> Run:
        """Stop decoding, and note what was spent."""
        sitting = self._spent
        with contextlib.suppress(ThinkBudgetError):  # What a dead engine spent stays unknown.
            self.engine.cancel()
            if not in_haste:
                self.engine.check_idle()
            spent = self.engine.spent(HASTY_SECONDS if in_haste else None)
            sitting.generated_tokens, sitting.energy = spent.generated_tokens, spent.energy
        self.engine.close()
        self.progress.erase()
        sitting.seconds = time.monotonic() - self._began
        records = self.folder.records
        left_over = unfinished_keys(self.folder.stored, self.plan)
        self.info.missing_records = len((self._expected | left_over) - records.keys())
        return Run(list(records.values()), self.info, [self.folder.path])

    def _note(self, text: str) -> None:
        self._spent.notes.append(text)
        self.progress.note(text)

    def _describe(self) -> RunInfo:
        options = self.options
        info = RunInfo(
            versions={
                "pytest-thinkbudget": version("pytest-thinkbudget"),
                "pytest": version("pytest"),
                "python": platform.python_version(),
                "system": f"{platform.system()} {platform.machine()}",
            },
            model=self.engine.info,
            settings=options.settings,
            budgets=options.budgets,
            samples=options.samples,
            limit=options.limit,
            data=options.data,
            policies=options.policies,
            cost=options.cost,
            margin_points=options.margin_points,
            suites=self.plan.suites,
            sittings=[self._spent],
        )
        stored = self.folder.stored
        return carry_on(stored, info, self.folder.path) if stored else info
