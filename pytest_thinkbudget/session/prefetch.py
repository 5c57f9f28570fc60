"""Decodes ahead on the prompts that tests are expected to ask. A wrong guess costs only time."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from pytest_thinkbudget.budgets import OFF, Budget
from pytest_thinkbudget.conversations import Conversation, Message, transcript
from pytest_thinkbudget.engine.jobs import TOKEN_BYTES, Job, Reply
from pytest_thinkbudget.inference.client import Engine
from pytest_thinkbudget.inference.source import ReplySource
from pytest_thinkbudget.records.journal import Entry, ThoughtKey
from pytest_thinkbudget.records.record import RecordKey
from pytest_thinkbudget.session.plan import Plan, PlannedTask


class _Wrapping(NamedTuple):
    """What a test puts around a task's prompt."""

    earlier: Conversation | None = None  # messages, in place of the task's own earlier ones
    before: str = ""
    after: str | None = ""  # None if the task's prompt is not in it, so no other can be foreseen

    @classmethod
    def of(cls, asked: Conversation, task: PlannedTask) -> "_Wrapping":
        before, found, after = asked[-1].content.partition(task.prompt[-1].content)
        earlier = None if asked[:-1] == task.prompt[:-1] else asked[:-1]
        return cls(earlier, before, after if found else None)

    def around(self, task: PlannedTask) -> Conversation:
        last = Message("user", f"{self.before}{task.prompt[-1].content}{self.after}")
        return (*(task.prompt[:-1] if self.earlier is None else self.earlier), last)


@dataclass
class _PromptPattern:
    """How a suite's test has worded its first prompt so far."""

    budgets: set[Budget] = field(default_factory=set)
    seen: dict[Budget, _Wrapping] = field(default_factory=dict)
    reads_budget: bool = False
    is_regular: bool = True  # alike for every task

    def at(self, budget: Budget) -> _Wrapping | None:
        """A test that knows its budget may word each anew, until it has worded two alike."""
        *earlier, latest = self.seen.values() or [_Wrapping()]
        is_steady = not self.reads_budget or latest in (_Wrapping(), *earlier[-1:])
        return self.seen.get(budget, latest if is_steady else None)

    def foreseen(self) -> dict[Budget, _Wrapping]:
        known = {b: each for b in self.budgets if (each := self.at(b)) and each.after is not None}
        if len(known.keys() - {OFF}) == 1 < len(self.budgets - {OFF}):
            known = (
                {OFF: known[OFF]} if OFF in known else {}
            )  # The others may yet share its thought.
        return known if self.is_regular else {}


class Prefetcher:
    """All of its state is guarded by `engine.changed`."""

    def __init__(
        self, engine: Engine, source: ReplySource, plan: Plan, kept: set[RecordKey]
    ) -> None:
        self._engine = engine
        self._source = source
        self._tasks = {(task.suite, task.task): task for task in plan.tasks}
        self._patterns: dict[str, _PromptPattern] = defaultdict(_PromptPattern)
        self._wanted: dict[tuple[str, str, int], list[Budget]] = defaultdict(list)
        for suite, task, budget, sample in (key for _, key in plan.tests() if key not in kept):
            self._wanted[suite, task, sample].append(budget)
            self._patterns[suite].budgets.add(budget)
        self._has_begun = False
        self._ranks: dict[str, list[int]] = defaultdict(list)
        for each in plan.tasks:
            self._ranks[each.suite].append(each.rank)
        self._last_ranks: dict[str, int] = {}  # of the tasks to decode ahead, where not all are

    def want_first(self, suite: str, tasks: int) -> None:
        """Begin no more than these of the suite's tasks ahead of their tests."""
        with self._engine.changed:
            before = self._last_ranks.get(suite, -1)
            self._last_ranks[suite] = max(before, self._ranks[suite][:tasks][-1])
            if self._has_begun:
                self._source.prefetch(self._foreseen([suite], after_rank=before))

    def ask(self, job: Job, *, is_first: bool, reads_budget: bool) -> Reply:
        """A later prompt may depend on an earlier reply, so only a test's first is foreseen."""
        [budget], pattern = job.budgets, self._patterns[job.suite]
        with self._engine.changed:
            if is_first:
                self._learn(job, pattern, reads_budget)
                alike = [
                    other
                    for other in self._wanted[job.suite, job.task, job.sample]
                    if not pattern.reads_budget or pattern.at(other) == pattern.at(budget)
                ]
                probe = self._tasks[job.suite, job.task].probe
                job = replace(job, budgets=tuple(dict.fromkeys([*alike, budget])), probe=probe)
            return self._source.get(self._completed(job), budget)

    def forget(self, key: RecordKey) -> None:
        """This test will ask nothing (more)."""
        suite, task, budget, sample = key
        with self._engine.changed:
            if budget in (wanted := self._wanted[suite, task, sample]):
                wanted.remove(budget)
                if not wanted:
                    self._source.cancel(
                        lambda j: (j.suite, j.task, j.sample) == (suite, task, sample)
                    )

    def _learn(self, job: Job, pattern: _PromptPattern, reads_budget: bool) -> None:
        """Begin at the first question, and think again if a suite's prompts are not as expected."""
        [budget] = job.budgets
        wrapping = _Wrapping.of(job.prompt, self._tasks[job.suite, job.task])
        if pattern.seen.get(budget) == wrapping:
            return
        before = pattern.foreseen()
        pattern.reads_budget |= reads_budget
        pattern.is_regular &= pattern.seen.setdefault(budget, wrapping) == wrapping
        now = pattern.foreseen()
        if not before.items() <= now.items():
            self._source.cancel(lambda each: each.suite == job.suite)
        if now != before or not self._has_begun:
            self._source.prefetch(
                self._foreseen([job.suite] if self._has_begun else self._patterns)
            )
            self._has_begun = True

    def _foreseen(self, suites: Iterable[str], after_rank: int = -1) -> Iterator[Job]:
        wrappings = {suite: self._patterns[suite].foreseen() for suite in suites}
        for (suite, task, sample), budgets in self._wanted.items():
            rank = self._tasks[suite, task].rank
            if not after_rank < rank <= self._last_ranks.get(suite, rank):
                continue
            alike: dict[_Wrapping, list[Budget]] = defaultdict(list)
            for budget in budgets:
                if wrapping := wrappings.get(suite, {}).get(budget):
                    alike[wrapping].append(budget)
            for wrapping, each in alike.items():
                prompt = wrapping.around(self._tasks[suite, task])
                job = Job(suite=suite, task=task, prompt=prompt, sample=sample, budgets=(*each,))
                yield self._completed(replace(job, probe=self._tasks[suite, task].probe))

    def _completed(self, job: Job) -> Job:
        """What is not stored yet is made from the longest thought that is."""
        key, store, task = ThoughtKey.of(job), self._source.store, self._tasks[job.suite, job.task]
        lacking = self._source.lacking(key, job.budgets)
        stored = [store.reply(key, budget) for budget in store.budgets(key) if lacking]
        earlier = max((r for r in stored if r.trace), key=lambda r: len(r.trace), default=None)
        for budget in lacking:
            room = budget.most_tokens(self._engine.settings.thought_limit)
            if earlier and earlier.thought_ended and room >= len(earlier.trace) // TOKEN_BYTES:
                store.add(Entry(key, budget, transcript(job.prompt), earlier))
        return replace(job, earlier=earlier, script=task.script, rank=task.rank)
