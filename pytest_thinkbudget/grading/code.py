"""Runs an answer's code against a task's asserts.

An answer gets two children. The first runs the visible test and then the generated inputs, and
holds no hidden test. The second runs the visible and hidden tests, and no generated input. So what
a policy may see cannot depend on hidden tests, and the generated inputs cannot change a verdict.
"""

import signal
import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, ParamSpec, TypeVar

import cachetools

from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.grading.code_blocks import Pieces, code_pieces
from pytest_thinkbudget.grading.sandbox.connection import Outcome
from pytest_thinkbudget.grading.sandbox.inside import wire
from pytest_thinkbudget.grading.sandbox.inside.wildcards import SUSPECT
from pytest_thinkbudget.grading.sandbox.pool import Sandbox
from pytest_thinkbudget.grading.verdict import Verdict
from pytest_thinkbudget.kinds.asserts import called_function, example_arguments
from pytest_thinkbudget.kinds.question import Question
from pytest_thinkbudget.tasks.task import Task

P = ParamSpec("P")
T = TypeVar("T")

DEFAULT_CPU_SECONDS = 3.0
_PREPARATION_SECONDS = 60.0
_MOST_TASKS = 20_000
_MOST_VERDICTS = 100_000
_MOST_LINE_CHARACTERS = 300

_BROKEN_LIMITS = {
    wire.OVER_MEMORY: f"used more than {wire.MEMORY_BYTES >> 30} GiB of memory",
    wire.OVER_DISK: f"wrote more than {wire.DISK_BYTES >> 20} MiB or {wire.MOST_FILES} files",
    wire.OVER_THREADS: f"started more than {wire.MOST_THREADS} threads",
}


@dataclass(frozen=True)
class Asserts:
    """All that a verdict on code depends on, but the answer. The fields are those of `Task`."""

    visible: str | None
    hidden: tuple[str, ...]
    preamble: str
    setup: str
    signature: str
    entry_point: str | None
    cpu_seconds: float | None
    owner: str = field(compare=False)  # for messages

    @classmethod
    def of(cls, tested: Task | Question) -> "Asserts | None":
        """None if it has no asserts."""
        visible = tested.visible if isinstance(tested.visible, str) else None
        hidden = tested.hidden_asserts if isinstance(tested, Task) else ()
        if not (visible or hidden):
            return None
        owner = f"task {tested.id}" if isinstance(tested, Task) else "this question"
        code = (tested.preamble, tested.setup, tested.signature, tested.entry_point)
        return cls(visible, hidden, *code, tested.cpu_seconds, owner)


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
        self._compiled = _once(self._compile, _MOST_TASKS)
        self._inputs = _once(self._draw, _MOST_TASKS)
        self._verdicts = _once(self._run, _MOST_VERDICTS)
        # A second server with Hypothesis would cost more to start than it saves.
        self._generating = threading.Lock()

    def compile(self, asserts: Asserts) -> None:
        self._compiled(asserts, False)

    def run(self, asserts: Asserts, answer: str, *, background: bool = False) -> Verdict:
        return self._verdicts(asserts, code_pieces(answer), background=background)

    def _run(self, asserts: Asserts, pieces: Pieces, *, background: bool) -> Verdict:
        prepared = self._compiled(asserts, False)
        if any(map(SUSPECT.search, (*pieces.fenced, pieces.unfenced))):
            prepared = self._compiled(asserts, True)
        visible, limit_seconds = prepared.visible, asserts.cpu_seconds or DEFAULT_CPU_SECONDS
        job: dict[str, object] = {
            "do": "test",
            "answer": tuple(pieces),
            "function": prepared.function,
            "signature": asserts.signature,
            "preamble": prepared.preamble.compiled,
            "setup": prepared.setup.compiled,
        }

        def run_tests(tests: list[_Compiled], inputs: _Inputs | None) -> Outcome:
            texts = [asserts.preamble, asserts.setup, *(test.text for test in tests)]
            library = _library(*pieces.fenced, pieces.unfenced, *texts)
            job["tests_use_mock"] = any("mock" in text for text in texts)
            job["tests"] = [test.compiled for test in tests]
            job["inputs"] = inputs.marshalled if inputs else None
            return self._sandbox.run(job, limit_seconds, library=library, background=background)

        verdict = Verdict(hidden_pass=True)
        if asserts.visible:
            inputs = self._inputs(asserts.visible, prepared.function)
            outcome = run_tests(visible, inputs)
            if failed := _failed(outcome, visible, limit_seconds):
                return replace(failed, visible_pass=False)
            behaviour = _behaviour(outcome, inputs.count) if inputs else None
            verdict = Verdict(visible_pass=True, hidden_pass=True, behaviour=behaviour)
        tests = visible + prepared.hidden
        if prepared.hidden and (failed := _failed(run_tests(tests, None), tests, limit_seconds)):
            return replace(failed, visible_pass=verdict.visible_pass, behaviour=verdict.behaviour)
        return verdict

    def _compile(self, asserts: Asserts, noting: bool) -> _Prepared:
        """With `noting`, the tests also note the values that they compare."""
        given = [asserts.preamble, asserts.setup]
        sources = [*filter(None, [asserts.visible]), *asserts.hidden]
        texts = given + sources
        # The visible test decides where it can, so that hidden tests do not steer a policy.
        function = asserts.entry_point or called_function(sources, *given)
        job = {"do": "compile", "sources": texts, "function": function, "noting": noting}
        outcome = self._sandbox.run(job, _PREPARATION_SECONDS, library=_library(*texts))
        compiled = outcome.contents(wire.RESULT)
        if len(compiled) < len(texts):
            reason = _failure(outcome, texts[len(compiled)], _PREPARATION_SECONDS)
            raise ThinkBudgetError(
                f"The tests of {asserts.owner} cannot run, so no answer could pass:\n{reason}\n"
                "Correct the task. Its code can import the standard library and installed "
                "packages, but not the project's own files."
            )
        if not outcome.contents(wire.PASSED):
            reason = _failure(outcome, "", _PREPARATION_SECONDS)
            raise ThinkBudgetError(
                f"The tests of {asserts.owner} would miss a wrong answer. {reason}"
            )
        preamble, setup, *tests = map(_Compiled, texts, compiled)
        shown = 1 if asserts.visible else 0
        return _Prepared(function, preamble, setup, tests[:shown], tests[shown:])

    def _draw(self, test: str, function: str | None) -> _Inputs | None:
        if not (examples := example_arguments(test, function)):
            return None
        with self._generating:
            job = {"do": "generate", "examples": examples}
            outcome = self._sandbox.run(job, _PREPARATION_SECONDS, library="hypothesis")
        match outcome.contents(wire.RESULT):
            case [count, marshalled]:
                return _Inputs(int(count), marshalled)
        return None  # the example is too large; that must not stand in the way of a verdict


def _once(compute: Callable[P, T], capacity: int) -> Callable[P, T]:
    """Threads that want the same value wait for one of them. Keywords are no part of the key."""

    def key(*arguments: object, **_: object) -> tuple[object, ...]:
        return arguments

    cache: cachetools.LRUCache[Any, T] = cachetools.LRUCache(capacity)
    return cachetools.cached(cache, key, condition=threading.Condition())(compute)


def _library(*sources: str) -> str | None:
    return "numpy" if any("numpy" in source for source in sources) else None


def _behaviour(outcome: Outcome, count: int) -> tuple[str | None, ...]:
    digests = [digest.decode(errors="replace") or None for digest in outcome.contents(wire.DIGEST)]
    return (*digests, *[None] * count)[:count]


def _failed(outcome: Outcome, tests: list[_Compiled], limit_seconds: float) -> Verdict | None:
    if outcome.contents(wire.NO_CODE):
        failure = "the answer holds no code"
        return Verdict(hidden_pass=False, failure=failure, unreadable=True)
    # The first is loading the answer, and the last is the search for wildcards.
    steps = ["", *(test.text for test in tests), ""]
    passed = len(outcome.contents(wire.PASSED))
    if passed == len(steps):
        return None
    failure = _failure(outcome, steps[min(passed, len(steps) - 1)], limit_seconds)
    if not passed:
        failure += "\n(in the answer's own code, before any test)"
    return Verdict(hidden_pass=False, timed_out=outcome.timed_out, failure=failure)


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
