"""Runs an answer's code against a task's asserts.

An answer gets two children. The first runs the visible test and then the generated inputs, and
holds no hidden test. The second runs the visible and hidden tests, and no generated input. So what
a policy may see cannot depend on hidden tests, and probing cannot change a verdict.
"""

import signal
import threading
from dataclasses import dataclass, replace

from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.grading.code_blocks import Pieces
from pytest_thinkbudget.grading.once import Once
from pytest_thinkbudget.grading.sandbox.connection import Outcome
from pytest_thinkbudget.grading.sandbox.inside import wire
from pytest_thinkbudget.grading.sandbox.inside.wildcards import SUSPECT
from pytest_thinkbudget.grading.sandbox.pool import Sandbox
from pytest_thinkbudget.grading.verdict import Verdict
from pytest_thinkbudget.tasks.examples import called_function, example_arguments
from pytest_thinkbudget.tasks.task import Task

DEFAULT_CPU_SECONDS = 3.0
_PREPARATION_SECONDS = 60.0
_MOST_TASKS = 20_000
_MOST_LINE_CHARACTERS = 300

_BROKEN_LIMITS = {
    wire.OVER_MEMORY: f"used more than {wire.MEMORY_BYTES >> 30} GiB of memory",
    wire.OVER_DISK: f"wrote more than {wire.DISK_BYTES >> 20} MiB or {wire.MOST_FILES} files",
    wire.OVER_THREADS: f"started more than {wire.MOST_THREADS} threads",
}


@dataclass(frozen=True)
class _Compiled:
    text: str
    compiled: bytes


@dataclass(frozen=True)
class _Prepared:
    function: str | None
    preamble: _Compiled
    setup: _Compiled
    visible: list[_Compiled]  # one or none
    hidden: list[_Compiled]


@dataclass(frozen=True)
class _Inputs:
    count: int
    marshalled: bytes


class CodeRunner:
    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self._prepared: Once[_Prepared] = Once(_MOST_TASKS)
        self._inputs: Once[_Inputs | None] = Once(_MOST_TASKS)
        # A second server with Hypothesis would cost more to start than it saves.
        self._generating = threading.Lock()

    def prepare(self, task: Task, *, noting: bool = False) -> _Prepared:
        """With `noting`, the tests also note the values that they compare."""
        return self._prepared.get((task, noting), lambda: self._compile(task, noting))

    def run(self, task: Task, pieces: Pieces, *, background: bool) -> Verdict:
        prepared = self.prepare(task)
        if any(map(SUSPECT.search, (*pieces.fenced, pieces.unfenced))):
            prepared = self.prepare(task, noting=True)
        visible, limit_seconds = prepared.visible, task.cpu_seconds or DEFAULT_CPU_SECONDS
        job: dict[str, object] = {
            "do": "test",
            "answer": tuple(pieces),
            "function": prepared.function,
            "signature": task.signature,
            "preamble": prepared.preamble.compiled,
            "setup": prepared.setup.compiled,
        }

        def run_tests(tests: list[_Compiled], inputs: _Inputs | None) -> Outcome:
            texts = [task.preamble, task.setup, *(test.text for test in tests)]
            library = _library(*pieces.fenced, pieces.unfenced, *texts)
            job["tests_use_mock"] = any("mock" in text for text in texts)
            job["tests"] = [test.compiled for test in tests]
            job["probe_inputs"] = inputs.marshalled if inputs else None
            return self._sandbox.run(job, limit_seconds, library=library, background=background)

        verdict = Verdict(visible_pass=None, hidden_pass=True)
        if visible:
            inputs = self._inputs.get((task.visible, prepared.function), lambda: self._draw(task))
            outcome = run_tests(visible, inputs)
            if failed := _failed(outcome, visible, limit_seconds):
                return replace(failed, visible_pass=False)
            behaviour = _behaviour(outcome, inputs.count) if inputs else None
            verdict = Verdict(visible_pass=True, hidden_pass=True, behaviour=behaviour)
        tests = visible + prepared.hidden
        if prepared.hidden and (failed := _failed(run_tests(tests, None), tests, limit_seconds)):
            return replace(failed, visible_pass=verdict.visible_pass, behaviour=verdict.behaviour)
        return verdict

    def _compile(self, task: Task, noting: bool) -> _Prepared:
        if not task.asserts:
            raise ThinkBudgetError(f"Task {task.id} has no test. Give it `visible` or `hidden`.")
        texts = [task.preamble, task.setup, *task.asserts]
        function = called_function(task)
        job = {"do": "compile", "sources": texts, "function": function, "noting": noting}
        outcome = self._sandbox.run(job, _PREPARATION_SECONDS, library=_library(*texts))
        compiled = outcome.contents(wire.RESULT)
        if len(compiled) < len(texts):
            reason = _failure(outcome, texts[len(compiled)], _PREPARATION_SECONDS)
            raise ThinkBudgetError(
                f"The tests of task {task.id} cannot run, so no answer could pass:\n{reason}\n"
                "Correct the task. Its code can import the standard library and installed "
                "packages, but not the project's own files."
            )
        if not outcome.contents(wire.PASSED):
            reason = _failure(outcome, "", _PREPARATION_SECONDS)
            raise ThinkBudgetError(
                f"The tests of task {task.id} would miss a wrong answer. {reason}"
            )
        preamble, setup, *tests = map(_Compiled, texts, compiled)
        shown = 1 if task.visible else 0
        return _Prepared(function, preamble, setup, tests[:shown], tests[shown:])

    def _draw(self, task: Task) -> _Inputs | None:
        if not (examples := example_arguments(task)):
            return None
        with self._generating:
            job = {"do": "generate", "examples": examples}
            outcome = self._sandbox.run(job, _PREPARATION_SECONDS, library="hypothesis")
        match outcome.contents(wire.RESULT):
            case [count, marshalled]:
                return _Inputs(int(count), marshalled)
        return None  # the example is too large; that must not stand in the way of a verdict


def _library(*sources: str) -> str | None:
    return "numpy" if any("numpy" in source for source in sources) else None


def _behaviour(outcome: Outcome, count: int) -> tuple[str | None, ...]:
    digests = [digest.decode(errors="replace") or None for digest in outcome.contents(wire.DIGEST)]
    return (*digests, *[None] * count)[:count]


def _failed(outcome: Outcome, tests: list[_Compiled], limit_seconds: float) -> Verdict | None:
    if outcome.contents(wire.NO_CODE):
        failure = "the answer holds no code"
        return Verdict(visible_pass=None, hidden_pass=False, failure=failure, unreadable=True)
    # The first is loading the answer, and the last is the search for wildcards.
    steps = ["", *(test.text for test in tests), ""]
    passed = len(outcome.contents(wire.PASSED))
    if passed == len(steps):
        return None
    return Verdict(
        visible_pass=None,
        hidden_pass=False,
        timed_out=outcome.timed_out,
        failure=_failure(outcome, steps[min(passed, len(steps) - 1)], limit_seconds)
        + "\n(in the answer's own code, before any test)" * (not passed),
    )


def _failure(outcome: Outcome, test: str, limit_seconds: float) -> str:
    """The line of the test that was running, where it is known, and what went wrong."""
    lines = test.strip("\n").split("\n") if "\n" not in test.strip("\n") else []
    if outcome.timed_out:
        reason = f"timed out (the limit is {limit_seconds:g} s)"
    elif outcome.ending != wire.EXITED:
        reason = _BROKEN_LIMITS[outcome.ending]
    elif failed := outcome.contents(wire.FAILED):
        number, _, reason = failed[0].decode(errors="replace").partition(" ")
        if number.isdecimal() and int(number):
            lines = test.split("\n")[int(number) - 1 : int(number)]
    elif outcome.exit_code < 0:
        reason = f"crashed: {signal.strsignal(-outcome.exit_code)}"
    else:
        reason = f"exited with status {outcome.exit_code} before the tests ended"
    return "\n".join([*(line.strip()[:_MOST_LINE_CHARACTERS] for line in lines if line), reason])
