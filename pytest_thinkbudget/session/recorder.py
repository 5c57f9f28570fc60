"""Writes records a whole task at a time, in each suite's order.

However a run ends, its records then stop at a suite's first unfinished task. Later tasks that did
finish would be those with the short replies. Nothing costly is lost: replies are in the journal.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Callable
from operator import attrgetter

from pytest_thinkbudget.records.folder import RunFolder
from pytest_thinkbudget.records.record import Record, RecordKey
from pytest_thinkbudget.session.plan import Plan

_result = attrgetter("visible_pass", "hidden_pass", "extracted", "tokens", "tags")


class Recorder:
    def __init__(self, folder: RunFolder, plan: Plan, goes_on: Callable[[str, int], bool]) -> None:
        """After each task, `goes_on` is given its suite and how many of that suite's are done."""
        self.ended: set[str] = set()  # the suites that need no more of their tasks
        self._goes_on = goes_on
        self._done: Counter[str] = Counter()
        self.keys = dict(plan.tests())  # by node id
        self.expected = set(self.keys.values())
        self.withdrawn: set[RecordKey] = set()
        self._folder = folder
        self._unwritten: dict[str, deque[str]] = defaultdict(deque)
        self._open: dict[tuple[str, str], set[RecordKey]] = defaultdict(set)
        self._held: dict[tuple[str, str], list[Record]] = defaultdict(list)
        self._unconfirmed: dict[str, set[RecordKey]] = defaultdict(set)
        for task in plan.tasks:
            self._unwritten[task.suite].append(task.task)
        for key in self.expected:
            self._open[key.of_task].add(key)
        for key in folder.records:
            self._unconfirmed[key.suite].add(key)

    @property
    def missing(self) -> int:
        """How many of the selected tests have no record."""
        return len(self.expected - self._folder.records.keys())

    def end_test(self, key: RecordKey, record: Record | None) -> None:
        suite, tasks = key.suite, self._unwritten[key.suite]
        self._open[key.of_task].discard(key)
        if record:
            self._held[key.of_task].append(record)
        while tasks and not self._open[suite, tasks[0]]:
            for each in self._held.pop((suite, tasks.popleft()), ()):
                self._write(each)
            self._done[suite] += 1
            if tasks and not self._goes_on(suite, self._done[suite]):
                self.ended.add(suite)
                later = set(tasks)
                self.expected -= {k for k in self.expected if k.suite == suite and k.task in later}
                tasks.clear()

    def _write(self, record: Record) -> None:
        """If one stored verdict no longer holds, none of its suite's stands until graded again."""
        unconfirmed = self._unconfirmed[record.suite]
        if record.key in unconfirmed:
            stored = self._folder.records[record.key]
            if _result(stored) != _result(record) or bool(stored.unreadable) != record.unreadable:
                self._folder.remove(unconfirmed)
                self.withdrawn |= unconfirmed
                unconfirmed.clear()
            unconfirmed.discard(record.key)
        self._folder.add(record)
