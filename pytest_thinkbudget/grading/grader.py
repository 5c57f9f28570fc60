"""The one entry to grading. Asserts go to the sandbox, and all else is read and compared here."""

import itertools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Self

from pytest_thinkbudget.cores import usable_cores
from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.grading.checks import run_check
from pytest_thinkbudget.grading.code import Asserts, CodeRunner
from pytest_thinkbudget.grading.sandbox.pool import Sandbox
from pytest_thinkbudget.grading.verdict import Reading, Verdict, read_answer, score_answer
from pytest_thinkbudget.kinds.code import fenced
from pytest_thinkbudget.kinds.question import Question
from pytest_thinkbudget.tasks.task import Task


class Grader:
    """Thread-safe. The sandbox starts when code is first graded.

    Where no sandbox can be had, code is refused unless it is `trusted` (the stub's answers) or the
    user has asked for it to run `unconfined`.
    """

    def __init__(self, *, trusted: bool = False, unconfined: bool = False) -> None:
        self._sandbox = Sandbox(trusted=trusted, unconfined=unconfined)
        self._runner = CodeRunner(self._sandbox)
        self._threads = ThreadPoolExecutor(usable_cores(), "thinkbudget-grader")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def read(self, question: Question, answer: str) -> Reading:
        """`answer` is the text after the thought."""
        if (asserts := Asserts.of(question)) and answer.strip():
            return self._runner.run(asserts, answer)
        return read_answer(question, answer)

    def grade(self, task: Task, answer: str) -> Verdict:
        if (asserts := Asserts.of(task)) and answer.strip():
            return self._runner.run(asserts, answer)
        return score_answer(task, answer, read_answer(task.question, answer))

    def prefetch(self, tested: Task | Question, answer: str) -> None:
        """Starts on code at low priority. `grade` then finds it done, or meets the same error."""
        if (asserts := Asserts.of(tested)) and answer.strip():
            with suppress(RuntimeError):  # It has been closed.
                self._threads.submit(self._runner.run, asserts, answer, background=True)

    def compile_asserts(self, tested: Task | Question) -> None:
        """Raises now if they cannot run, or if they could not fail."""
        if asserts := Asserts.of(tested):
            self._runner.compile(asserts)

    def try_reference(self, task: Task) -> None:
        """Raises if the task's own right answer fails its tests, since every reply would too."""
        if task.reference is None:
            return
        if asserts := Asserts.of(task):
            failure = self._runner.run(asserts, fenced(task.reference)).failure
        else:
            checks = filter(callable, (task.visible, task.hidden))
            failures = (run_check(check, task.reference, task.cpu_seconds) for check in checks)
            failure = next(filter(None, failures), None)
        if failure:
            raise ThinkBudgetError(
                f"The tests of task {task.id} are broken: its own `reference` fails them "
                f"({'; '.join(failure.splitlines())}). Correct the tests, or the reference."
            )

    def try_tests(self, tasks: Sequence[Task]) -> None:
        """Both of the above, with code on all cores. A user's checks stay in this thread."""

        def try_code(task: Task) -> None:
            self.compile_asserts(task)
            self.try_reference(task)

        list(self._threads.map(try_code, filter(Asserts.of, tasks)))
        for task in itertools.filterfalse(Asserts.of, tasks):
            self.try_reference(task)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._sandbox.close()
