"""A run while one pytest session works on it: its engine and its folder."""

import contextlib
import json
import platform
import threading
import time
from collections.abc import Callable
from datetime import datetime
from importlib.metadata import version
from pathlib import Path

from msgspec.structs import replace

from pytest_thinkbudget.budgets import join_budgets
from pytest_thinkbudget.engine.jobs import Delivery, Job
from pytest_thinkbudget.engine.settings import ModelInfo, Settings
from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.inference.client import Engine
from pytest_thinkbudget.inference.host import Host
from pytest_thinkbudget.inference.source import ReplySource
from pytest_thinkbudget.records.folder import RunFolder, check_unused, new_folder
from pytest_thinkbudget.records.reading import Run
from pytest_thinkbudget.records.record import RecordKey
from pytest_thinkbudget.records.run_info import RunInfo, SessionInfo, SuiteInfo
from pytest_thinkbudget.records.shards import difference, merge_infos
from pytest_thinkbudget.session.plan import Options, Plan
from pytest_thinkbudget.session.prefetch import Prefetcher
from pytest_thinkbudget.session.progress import Progress, typical_tokens
from pytest_thinkbudget.session.recorder import Recorder
from pytest_thinkbudget.session.until import UntilSettled

# After Ctrl-C, how long the engine gets to end its step and say what it spent.
HASTY_SECONDS = 0.7


class OpenRun:
    def __init__(
        self,
        options: Options,
        plan: Plan,
        reports: Path,
        engine: Engine | None,
        on_delivery: Callable[[Job, Delivery], None] | None,
        deadline: float | None,
    ) -> None:
        self.options, self.plan = options, plan
        self.is_time_up = False
        self._began = time.monotonic()
        self._spent = SessionInfo(started=datetime.now().astimezone().isoformat(timespec="seconds"))
        with contextlib.ExitStack() as stack:
            self._progress = stack.enter_context(contextlib.closing(Progress(deadline)))
            self.erase_progress = self._progress.erase
            out = Path(options.out) if options.out else None
            if out and not options.resumes:
                check_unused(out)  # before the model takes its time to load
            self.engine = engine or Engine(options.settings)
            stack.callback(self.engine.close)
            self.engine.call(Host.check, sorted({key.budget for _, key in plan.tests()}))
            path = out or new_folder(reports, self.engine.info.name)
            self.folder = RunFolder(path, resumes=options.resumes)
            stack.callback(self.folder.close)
            stack.callback(self.engine.close)  # first, since its replies go into the folder
            self.info = self._describe()
            self.journal = self.folder.begin(self.info)
            if deleted := [key for key in self.folder.records if not plan.has_task(*key.of_task)]:
                self.folder.set_aside(deleted)
            self.recorder = Recorder(self.folder, plan, self._goes_on)
            # A stored test is graded again if its replies are stored too, and else stands as it is.
            self.stored = set(self.folder.records)
            self.kept = self.stored - self.journal.answered()
            self.source = ReplySource(self.engine, self.journal, on_delivery)
            self.prefetcher = Prefetcher(self.engine, self.source, plan, self.stored)
            self._until = UntilSettled(options, plan, self.folder, self.info, self._progress.log)
            for suite in {task.suite for task in plan.tasks}:
                self._goes_on(suite, 0)
            self.engine.call(Host.check_idle, False)
            self._progress.follow(self.engine, lambda: self.source, self._until.bounds)
            if deadline:
                stack.callback(self._start_clock(deadline - time.monotonic()).cancel)
            self.close = stack.pop_all().close

    def header_lines(self) -> list[str]:
        options, model, suites = self.options, self.engine.info, self.plan.suites
        budgets = join_budgets(dict.fromkeys(budget for budget, _ in options.attempts))
        samples = f"; {options.samples} samples" if options.samples > 1 else ""
        lines = [f"model: {model.name} ({_model_words(model)})", f"budgets: {budgets}{samples}"]
        if model.sent:
            lines += [
                f"sent with thinking {mode}: {json.dumps(x)}" for mode, x in model.sent.items()
            ]
        elif model.backend != "recorded":
            lines.append(f"sampling: {_sampling_words(self.info.settings)}")
        lines += [f"tasks: {name} {_as_read(s)}" for name, s in suites.items() if not s.skipped]
        if skipped := {name: suite.skipped for name, suite in suites.items() if suite.skipped}:
            lines.append(f"skipped: {', '.join(skipped)}. {next(iter(skipped.values()))}")
        lines.append(f"energy: {self.engine.meter}")
        if self.stored:
            lines.append(f"resuming: {len(self.stored)} records are stored")
        return lines

    def refusal(self, change: str) -> ThinkBudgetError:
        return ThinkBudgetError(
            f"The run in {self.folder.path} cannot be resumed: {change}. Put that back as it was, "
            "or start a new run."
        )

    def end(self, *, in_haste: bool) -> Run:
        """Stop decoding, and note what was spent."""
        session = self._spent
        with contextlib.suppress(ThinkBudgetError):  # What a dead engine spent stays unknown.
            self.source.close()
            if not in_haste:
                self.engine.call(Host.check_idle, False)
            spent = self.engine.call(
                Host.spent, timeout_seconds=HASTY_SECONDS if in_haste else None
            )
            session.read_tokens, session.generated_tokens = (
                spent.tokens.read,
                spent.tokens.generated,
            )
            session.energy = spent.energy
        self.engine.close()
        self._progress.show_notes(self.engine)
        self._progress.erase()
        session.notes = self.engine.notes
        session.seconds = time.monotonic() - self._began
        planned = self.recorder.expected | self.recorder.withdrawn | self._left_from_before()
        self.info.missing_records = len(planned - self.folder.records.keys())
        return Run(list(self.folder.records.values()), self.info, [self.folder.path])

    def _goes_on(self, suite: str, done: int) -> bool:
        if not self.options.until_settled:
            return True
        if (wanted := self._until.wanted_tasks(suite, done)) == done:
            self.source.close(suite)
        else:
            self.prefetcher.want_first(suite, wanted)
        return wanted > done

    def _start_clock(self, seconds_left: float) -> threading.Timer:
        def stop_decoding() -> None:
            self.is_time_up = True
            self.source.close()

        budgets = [budget for budget, _ in self.options.attempts]
        task_tokens = typical_tokens(budgets) * self.options.samples
        self.engine.call(Host.set_deadline, seconds_left, task_tokens, len(budgets))
        timer = threading.Timer(seconds_left, stop_decoding)
        timer.start()
        return timer

    def _describe(self) -> RunInfo:
        options, stored = self.options, self.folder.stored
        info = RunInfo(
            versions={
                "pytest-thinkbudget": version("pytest-thinkbudget"),
                "pytest": version("pytest"),
                "python": platform.python_version(),
                "system": f"{platform.system()} {platform.machine()}",
            },
            model=self.engine.info,
            suites=self.plan.suites,
            sessions=[*(stored.sessions if stored else ()), self._spent],
            live=stored.live if stored else [],
            **{name: getattr(options, name) for name in _STORED_OPTIONS},
        )
        budgets = [slot.budget for slot in options.attempts]
        info.settings = options.settings.as_sent(info.model, budgets)
        if stored is None:
            return info
        # Earlier versions stored the sampling that was asked for, even if the API refused it.
        stored = replace(stored, settings=stored.settings.as_sent(info.model, budgets))
        if change := difference(stored, info):
            raise self.refusal(change)
        suites = merge_infos({Path(): info, Path("0"): stored}, []).suites
        for name, suite in suites.items():
            hashes = suite.task_hashes.items()
            suite.task_hashes = {task: x for task, x in hashes if self.plan.has_task(name, task)}
        return replace(info, suites=suites)

    def _left_from_before(self) -> set[RecordKey]:
        """What an unfinished run had planned for the tasks that this session does not select."""
        stored = self.folder.stored
        if stored is None or stored.missing_records == 0:
            return set()
        selected = {(task.suite, task.task) for task in self.plan.tasks}
        return {
            RecordKey(name, task, budget, sample)
            for name, suite in stored.suites.items()
            for task in suite.task_hashes
            if (name, task) not in selected and self.plan.has_task(name, task)
            for budget in stored.budgets
            for sample in range(stored.samples)
        }


def _model_words(model: ModelInfo) -> str:
    if model.backend == "stub":
        return "SIMULATED: its figures describe no real model"
    details = [model.backend]
    if model.simulated:
        details.append("SIMULATED")
    if model.runs_on == "gpu":
        details.append("GPU")
    if model.family == "prompted":
        details.append("prompted style: it is led to reason first")
    elif model.family:
        details.append(f"thoughts end at {model.close_marker}")
    return "; ".join(details)


def _sampling_words(used: Settings) -> str:
    if not used.temperature:
        return "greedy"
    words = f"temperature {used.temperature:g}, top-p {used.top_p:g}, top-k {used.top_k}"
    words += f", seed {used.seed}"
    return f"{words}; the first sample is greedy" if used.first_is_greedy else words


def _as_read(suite: SuiteInfo) -> str:
    kinds = [
        f"{count} {kind}" if len(suite.kinds) > 1 else kind for kind, count in suite.kinds.items()
    ]
    words = f"{len(suite.task_hashes)} of {suite.total_tasks}, read as {', '.join(kinds)}"
    if suite.labels:
        words += f"; {len(suite.labels)} labels"
    if suite.unused:
        words += f"; not used: {', '.join(suite.unused)}"
    return words


_STORED_OPTIONS = set(Options.__struct_fields__) & set(RunInfo.__struct_fields__) - {"live"}
