"""The one entry to grading, for every kind of task."""

import contextlib
import queue
import threading
from typing import Self

from pytest_thinkbudget.cores import usable_cores
from pytest_thinkbudget.grading.code import CodeRunner
from pytest_thinkbudget.grading.code_blocks import code_pieces
from pytest_thinkbudget.grading.once import Once
from pytest_thinkbudget.grading.plain import grade_plain
from pytest_thinkbudget.grading.sandbox.pool import Sandbox
from pytest_thinkbudget.grading.verdict import Verdict
from pytest_thinkbudget.tasks.task import Task

_MOST_VERDICTS = 100_000


class Grader:
    """Thread-safe. The sandbox starts when code is first graded.

    Where no sandbox can be had, code is refused unless it is `trusted` (the stub's answers) or the
    user has asked for it to run `unconfined`.
    """

    def __init__(self, *, trusted: bool = False, unconfined: bool = False) -> None:
        self._sandbox = Sandbox(trusted=trusted, unconfined=unconfined)
        self._runner = CodeRunner(self._sandbox)
        self._verdicts: Once[Verdict] = Once(_MOST_VERDICTS)
        self._waiting: queue.SimpleQueue[tuple[Task, str] | None] = queue.SimpleQueue()
        self._workers = 0
        self._lock = threading.Lock()
        self._closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def check_ready(self, task: Task) -> None:
        """Raises ThinkBudgetError now if this task's answers could not be graded."""
        if task.kind == "code":
            self._runner.prepare(task)

    def grade(self, task: Task, answer: str) -> Verdict:
        """`answer` is the text after the thought. Without any, the task is unsolved."""
        if not _has_code(task, answer):
            return grade_plain(task, answer)
        pieces = code_pieces(answer)
        return self._verdicts.get(
            (task, pieces), lambda: self._runner.run(task, pieces, background=False)
        )

    def prefetch(self, task: Task, answer: str) -> None:
        """Starts grading code at low priority, so that a later `grade` finds it done."""
        if not _has_code(task, answer):
            return
        with self._lock:
            if self._closed:
                return
            self._waiting.put((task, answer))
            if self._workers < usable_cores():
                self._workers += 1
                threading.Thread(target=self._work, name="thinkbudget-grader", daemon=True).start()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for _ in range(self._workers):
                self._waiting.put(None)
        self._sandbox.close()

    def _work(self) -> None:
        while (waiting := self._waiting.get()) and not self._closed:
            with contextlib.suppress(Exception):  # `grade` will meet the same error, and raise it
                self._grade_ahead(*waiting)

    def _grade_ahead(self, task: Task, answer: str) -> None:
        pieces = code_pieces(answer)
        if (key := (task, pieces)) not in self._verdicts:
            self._verdicts.get(key, lambda: self._runner.run(task, pieces, background=True))


def _has_code(task: Task, answer: str) -> bool:
    return task.kind == "code" and bool(answer.strip())
