"""Runs a policy in an application: the same object that was replayed and measured."""

import asyncio
import itertools
import os
import queue
from collections.abc import AsyncGenerator, Callable, Generator, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Self, TypedDict, TypeVar, Unpack, cast

from msgspec.structs import asdict

from pytest_thinkbudget.conversations import Prompt, checked_conversation
from pytest_thinkbudget.energy.meters.choice import parse_meter_spec
from pytest_thinkbudget.engine.jobs import Delivery, Job, Script
from pytest_thinkbudget.engine.location import model_kind
from pytest_thinkbudget.engine.probes import FORMS
from pytest_thinkbudget.engine.settings import ModelInfo, checked_settings
from pytest_thinkbudget.errors import ModelGoneError, PromptError, ThinkBudgetError
from pytest_thinkbudget.grading.grader import Grader
from pytest_thinkbudget.live.decisions import Decision, deployable_policy, waves
from pytest_thinkbudget.live.measured import Measured, read_measured
from pytest_thinkbudget.live.question import Piece, Question, Result
from pytest_thinkbudget.records.journal import prompt_hash
from pytest_thinkbudget.records.shards import model_difference
from pytest_thinkbudget.service.client import Engine
from pytest_thinkbudget.service.source import ReplySource
from pytest_thinkbudget.tasks.simulated import simulated_answers
from pytest_thinkbudget.tasks.task import Check, Kind, Task

_T = TypeVar("_T")

CHECK_THREADS = 256  # so that a slow check waits alone. They start as they are needed.
SCHEMA_CPU_SECONDS = 2.0


class AskOptions(TypedDict, total=False):
    system: str | None
    kind: Kind | None  # how answers are read, for the policies that compare or probe them
    choices: Sequence[str]
    schema: str | Mapping[str, object] | None  # a JSON Schema, as the check
    max_tokens: int | None  # of all the attempts together
    seed: int | None  # another one gives another draw


class Thinker:
    """Loads the model once. Threads and tasks may share it, and their questions share batches."""

    def __init__(
        self,
        model: str | os.PathLike[str],
        policy: str | Measured,
        *,
        no_sandbox: bool = False,
        **settings: object,
    ) -> None:
        """`settings` are the plugin's options by their own names, such as `answer_limit`."""
        self.measured = Measured(deployable_policy(policy)) if isinstance(policy, str) else policy
        checked = checked_settings({"model": os.fspath(model), **settings})
        parse_meter_spec(checked.meter)
        if model_kind(checked.model) == "recording":
            raise ThinkBudgetError("Recorded replies cannot answer new prompts. Give a model.")
        self._is_stub = model_kind(checked.model) == "stub"
        self._numbers = itertools.count()
        self._steady = set(self.measured.steady)
        self._threads = ThreadPoolExecutor(CHECK_THREADS, "thinkbudget-check")
        self._grader = Grader(trusted=self._is_stub, unconfined=no_sandbox)
        self._engine = Engine(checked)
        self.settings = checked
        try:
            self._engine.check(set(self.measured.policy.needs))
            if self.measured.policy.relies_on == "probes" and self.model.backend == "chat":
                raise ThinkBudgetError("A server that offers only chat cannot be probed.")
        except ThinkBudgetError:
            self.close()
            raise

    @classmethod
    def from_run(
        cls,
        run: str | os.PathLike[str],
        suite: str | None = None,
        *,
        policy: str | None = None,
        model: str | os.PathLike[str] | None = None,
        any_model: bool = False,
        no_sandbox: bool = False,
        **settings: object,
    ) -> Self:
        """The run's recommendation, on its model and with its settings, unless others are given."""
        measured = read_measured(run, suite, policy)
        assert measured.info
        own = asdict(measured.info.settings)
        own_model = own.pop("model")
        if not model and model_kind(own_model) == "file" and not Path(own_model).exists():
            raise ThinkBudgetError(
                f"The run's model is not at {own_model}. Say where it is, with --model or `model`."
            )
        thinker = cls(model or own_model, measured, no_sandbox=no_sandbox, **own | settings)
        if (change := model_difference(measured.info.model, thinker.model)) and not any_model:
            thinker.close()
            raise ThinkBudgetError(
                f"This is not the model that the run measured: {change}. Measure this one, or "
                "insist with --any-model or `any_model=True`."
            )
        return thinker

    @property
    def model(self) -> ModelInfo:
        return self._engine.info

    @property
    def failure(self) -> str | None:
        """Why no question can be answered any more."""
        return self._engine.failure

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def ask(
        self, prompt: Prompt, check: Check | str | None = None, **options: Unpack[AskOptions]
    ) -> Result:
        """`check` is a function of the answer's text, or asserts for its code."""
        *_, result = self._follow(self._question(prompt, check, options, streams=False))
        return cast(Result, result)

    def stream(
        self, prompt: Prompt, check: Check | str | None = None, **options: Unpack[AskOptions]
    ) -> Generator[Piece | Result]:
        """The result comes last. Closing it stops the work."""
        return self._follow(self._question(prompt, check, options, streams=True))

    async def ask_async(
        self, prompt: Prompt, check: Check | str | None = None, **options: Unpack[AskOptions]
    ) -> Result:
        """The check runs on another thread. Cancelling stops the work."""
        events = self._follow_async(partial(self._question, prompt, check, options, streams=False))
        return cast(Result, [event async for event in events][-1])

    def stream_async(
        self, prompt: Prompt, check: Check | str | None = None, **options: Unpack[AskOptions]
    ) -> AsyncGenerator[Piece | Result]:
        return self._follow_async(partial(self._question, prompt, check, options, streams=True))

    def ask_all(self, tasks: Iterable[Task]) -> list[Result]:
        """Answer many tasks in one batch. Their hidden tests and gold answers play no part."""
        asked = {each.decision: each for each in map(self._task_question, tasks)}
        for wave in waves(list(asked), self._engine):
            jobs = {asked[each]: job for each in wave if (job := asked[each].job())}
            with closing(ReplySource(self._engine)) as source:
                source.prefetch(jobs.values())
                replies = {each: source.get(job, *job.budgets) for each, job in jobs.items()}
            for each, reply in replies.items():
                if each.task.visible:
                    self._grader.prefetch(each.task, reply.answer)
            for each, reply in replies.items():
                each.take(jobs[each], reply, self._grader)
        return [each.end() for each in asked.values()]

    def close(self) -> None:
        self._engine.close()
        self._grader.close()
        self._threads.shutdown(wait=False)

    def _follow(self, question: Question) -> Generator[Piece | Result]:
        while job := question.next_job():
            inbox: queue.SimpleQueue[Delivery] = queue.SimpleQueue()
            with closing(self._begin(job, inbox.put)) as source:
                while excerpt := inbox.get().excerpt:
                    question.hear(excerpt)
                    yield from question.untold()
                question.take(job, source.get(job, *job.budgets), self._grader)
        result = question.end()
        yield from question.untold()
        yield result

    async def _follow_async(self, put: Callable[[], Question]) -> AsyncGenerator[Piece | Result]:
        loop = asyncio.get_running_loop()
        question = await self._aside(put)
        while job := question.next_job():
            inbox: asyncio.Queue[Delivery] = asyncio.Queue()
            with closing(self._begin(job, partial(_post, loop, inbox))) as source:
                while excerpt := (await inbox.get()).excerpt:
                    question.hear(excerpt)
                    for piece in question.untold():
                        yield piece
                reply = source.get(job, *job.budgets)
            await self._aside(partial(question.take, job, reply, self._grader))
        result = question.end()
        for piece in question.untold():
            yield piece
        yield result

    async def _aside(self, work: Callable[[], _T]) -> _T:
        if self.failure:
            raise ModelGoneError(self.failure)
        return await asyncio.get_running_loop().run_in_executor(self._threads, work)

    def _begin(self, job: Job, receive: Callable[[Delivery], None]) -> ReplySource:
        source = ReplySource(self._engine, on_delivery=lambda _, delivery: receive(delivery))
        source.prefetch([job])
        if self.failure:  # A later one is told to the receiver.
            source.close()
            raise ModelGoneError(self.failure)
        return source

    def _question(
        self, prompt: Prompt, check: Check | str | None, options: AskOptions, *, streams: bool
    ) -> Question:
        if unknown := sorted(options.keys() - AskOptions.__annotations__.keys()):
            raise TypeError(f"{unknown[0]!r} is not one of {', '.join(AskOptions.__annotations__)}")
        max_tokens, seed = options.get("max_tokens"), options.get("seed")
        if max_tokens is not None and not (type(max_tokens) is int and 0 < max_tokens < 2**31):
            raise PromptError("`max_tokens` must be a whole number above 0.")
        if seed is not None and not (type(seed) is int and abs(seed) < 2**63):
            raise PromptError("`seed` must be a whole number of up to 63 bits.")
        choices, schema = options.get("choices", ()), options.get("schema")
        kind = options.get("kind") or ("choice" if choices else None)
        if kind is None and schema is None and not isinstance(check, str):
            kind = self.measured.usual_kind() or (None if check else "text")
        try:
            task = Task(
                id="prompt",
                system=options.get("system"),
                messages=checked_conversation(prompt),
                visible=check,
                kind=kind,
                choices=choices,
                schema=schema,
                cpu_seconds=None if schema is None else SCHEMA_CPU_SECONDS,
            )
        except ThinkBudgetError as error:
            raise PromptError(str(error).replace("task 'prompt':", "This question:")) from None
        draw = 0 if seed is None else seed ^ self.settings.seed
        return self._task_question(task, max_tokens, draw, streams=streams)

    def _task_question(
        self, task: Task, max_tokens: int | None = None, draw: int = 0, *, streams: bool = False
    ) -> Question:
        measured, digest = self.measured, prompt_hash(task.conversation)
        measured.check_fits(task)
        script = None
        if self._is_stub:
            script = measured.scripts.get(digest) or Script(*simulated_answers(task))
        job = Job(
            task=str(next(self._numbers)),
            prompt=task.conversation,
            repeat=draw,
            budgets=(),
            script=script,
            probe=task.kind if task.kind in FORMS and not task.visible else None,
            streams=streams,
        )
        if task.answer is not None or task.hidden or task.reference:  # An application has none.
            task = replace(task, answer=None, hidden=(), reference=None)
        if task.kind == "code":  # The grader remembers these, and needs none of their words.
            task = replace(task, prompt="code", system=None, messages=())
        if task.visible:
            self._grader.check_ready(task)
        decision = Decision(measured.unseen_policies.get(digest, measured.policy), task.id)
        return Question(decision, task, job, max_tokens, self._steady)


def _post(loop: asyncio.AbstractEventLoop, inbox: asyncio.Queue[Delivery], news: Delivery) -> None:
    with suppress(RuntimeError):  # A loop that has closed must not end the engine's thread.
        loop.call_soon_threadsafe(inbox.put_nowait, news)
