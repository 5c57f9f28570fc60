"""Runs a policy in an application: the same object that was replayed and measured."""

import asyncio
import itertools
import os
import queue
from collections.abc import AsyncGenerator, Callable, Generator, Iterable, Mapping, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Self, TypedDict, Unpack, cast

import msgspec
from msgspec.structs import asdict

from pytest_thinkbudget.conversations import Prompt, checked_conversation
from pytest_thinkbudget.energy.meters.meter import parse_meter_spec
from pytest_thinkbudget.engine.jobs import Delivery, Job
from pytest_thinkbudget.engine.location import model_source
from pytest_thinkbudget.engine.settings import ModelInfo, checked_settings
from pytest_thinkbudget.errors import ModelGoneError, PromptError, ThinkBudgetError
from pytest_thinkbudget.grading.grader import Grader
from pytest_thinkbudget.inference.client import Engine
from pytest_thinkbudget.inference.host import Host
from pytest_thinkbudget.inference.source import ReplySource
from pytest_thinkbudget.kinds.question import Check, Question, Script
from pytest_thinkbudget.live.driver import Decision, Order, drive
from pytest_thinkbudget.live.measured import Measured, read_measured
from pytest_thinkbudget.live.request import Request, Result
from pytest_thinkbudget.live.stream import Piece, Stream
from pytest_thinkbudget.policies.base import Requirements
from pytest_thinkbudget.policies.specs import deployable_policy
from pytest_thinkbudget.records.journal import prompt_hash
from pytest_thinkbudget.records.shards import model_difference
from pytest_thinkbudget.tasks.suite import with_inferred_labels
from pytest_thinkbudget.tasks.task import Task, checked_question

Inbox = queue.SimpleQueue[Delivery | None]  # None says that the caller has left

# Each asynchronous question has one, so that a slow check waits alone. They start when needed.
MOST_THREADS = 1024
SCHEMA_CPU_SECONDS = 2.0


class AskOptions(TypedDict, total=False):
    system: str | None
    kind: str | None  # how answers are read, for the policies that compare or probe them
    choices: Sequence[str]
    labels: Sequence[str]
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
        if isinstance(policy, str):
            policy = Measured(Requirements(deployable_policy(policy)))
        self.measured = policy
        checked = checked_settings({"model": os.fspath(model), **settings})
        parse_meter_spec(checked.meter)
        if model_source(checked.model) == "recording":
            raise ThinkBudgetError("Recorded replies cannot answer new prompts. Give a model.")
        self._is_stub = model_source(checked.model) == "stub"
        self._numbers = itertools.count()
        self._track_record = replace(policy.track_record)
        self._threads = ThreadPoolExecutor(MOST_THREADS, "thinkbudget-question")
        self._grader = Grader(trusted=self._is_stub, unconfined=no_sandbox)
        self._engine = Engine(checked)
        self.settings = checked
        try:
            self._engine.call(Host.check, self.measured.policy.needs)
            parts = (self.measured.policy.part(has_check=each) for each in (True, False))
            if self.model.backend == "chat" and any(p.relies_on == "probes" for p in parts):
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
        if not model and model_source(own_model) == "file" and not Path(own_model).exists():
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
        *_, result = self._answer([self._request(prompt, check, options, streams=False)], Inbox())
        return cast(Result, result)

    def stream(
        self, prompt: Prompt, check: Check | str | None = None, **options: Unpack[AskOptions]
    ) -> Generator[Piece | Result]:
        """The result comes last. Closing it stops the work."""
        return self._answer([self._request(prompt, check, options, streams=True)], Inbox())

    async def ask_async(
        self, prompt: Prompt, check: Check | str | None = None, **options: Unpack[AskOptions]
    ) -> Result:
        """The check runs on another thread. Cancelling stops the work."""
        events = self._answer_async(partial(self._request, prompt, check, options, streams=False))
        return cast(Result, [event async for event in events][-1])

    def stream_async(
        self, prompt: Prompt, check: Check | str | None = None, **options: Unpack[AskOptions]
    ) -> AsyncGenerator[Piece | Result]:
        return self._answer_async(partial(self._request, prompt, check, options, streams=True))

    def ask_all(self, tasks: Iterable[Task]) -> list[Result]:
        """Answer many tasks in one batch. Their hidden tests and gold answers play no part."""
        requests = [
            self._begin(task.question, task.script) for task in with_inferred_labels(list(tasks))
        ]
        return [each for each in self._answer(requests, Inbox()) if isinstance(each, Result)]

    def close(self) -> None:
        self._engine.close()
        self._grader.close()
        self._threads.shutdown(wait=False)

    def _answer(self, requests: list[Request], inbox: Inbox) -> Generator[Piece | Result]:
        by_decision = {request.decision: request for request in requests}
        yield from drive([*by_decision], self._engine, partial(self._attempt, by_decision, inbox))
        for request in requests:
            yield from request.stream.end(request.decision.committed.reply.answer)
            yield request.result()

    def _attempt(
        self, requests: dict[Decision, Request], inbox: Inbox, orders: list[Order]
    ) -> Generator[Piece]:
        """Only an attempt that is made alone is streamed as it grows. Others follow whole."""
        first, jobs = requests[orders[0].decision], {}
        for order in orders:
            job = order.job(requests[order.decision].job)
            jobs[order] = job if len(orders) == 1 else msgspec.structs.replace(job, streams=False)
        yield from first.stream.begin_attempt(carries_thought_on=bool(orders[0].earlier))
        # Of an answer to a schema, callers want only the JSON in it.
        is_final = first.decision.is_at_last_attempt and not first.question.schema
        with closing(ReplySource(self._engine, on_delivery=lambda _, d: inbox.put(d))) as source:
            source.prefetch(jobs.values())
            for _ in jobs:  # Each ends with one delivery that is no delta.
                while delta := _received(inbox).delta:
                    yield from first.stream.add(delta, will_be_committed=is_final)
            for order, job in jobs.items():
                order.reply = source.get(job, order.budget)
        for order in orders[1:]:
            self._grader.prefetch(requests[order.decision].question, order.reply.answer)
        for order in orders:
            request = requests[order.decision]
            if order is not orders[0]:
                yield from request.stream.begin_attempt(carries_thought_on=bool(order.earlier))
            yield from request.stream.end_attempt(order.reply)
            reading = self._grader.read(request.question, order.reply.answer)
            order.attempt = request.attempt(order, reading)
            order.reply = self.measured.in_the_callers_form(request.question, order.reply)

    async def _answer_async(self, request: Callable[[], Request]) -> AsyncGenerator[Piece | Result]:
        """Runs `_answer` on another thread, and relays what it yields or raises."""
        if self.failure:
            raise ModelGoneError(self.failure)
        loop, inbox = asyncio.get_running_loop(), Inbox()
        events: asyncio.Queue[Piece | Result | BaseException] = asyncio.Queue()

        def relay() -> None:
            try:
                for event in self._answer([request()], inbox):
                    loop.call_soon_threadsafe(events.put_nowait, event)
            except BaseException as error:
                loop.call_soon_threadsafe(events.put_nowait, error)

        work = self._threads.submit(relay)
        try:
            while isinstance(event := await events.get(), Piece):
                yield event
            if isinstance(event, BaseException):
                raise event
            yield event
        finally:
            work.cancel()
            inbox.put(None)

    def _request(
        self, prompt: Prompt, check: Check | str | None, options: AskOptions, *, streams: bool
    ) -> Request:
        if unknown := sorted(options.keys() - AskOptions.__annotations__.keys()):
            raise TypeError(f"{unknown[0]!r} is not one of {', '.join(AskOptions.__annotations__)}")
        max_tokens, seed = options.get("max_tokens"), options.get("seed")
        if max_tokens is not None and not (type(max_tokens) is int and 0 < max_tokens < 2**31):
            raise PromptError("`max_tokens` must be a whole number above 0.")
        if seed is not None and not (type(seed) is int and abs(seed) < 2**63):
            raise PromptError("`seed` must be a whole number of up to 63 bits.")
        choices, labels = options.get("choices", ()), options.get("labels", ())
        kind, schema = options.get("kind"), options.get("schema")
        try:
            messages = checked_conversation(prompt)
            if kind is None and schema is None and not (labels or isinstance(check, str)):
                usual = partial(self.measured.usual_kind, has_check=bool(check))
                kind = "choice" if choices else usual(messages[-1].content)
            question = checked_question(
                messages=messages,
                system=options.get("system"),
                kind=kind,
                choices=choices,
                labels=labels,
                visible=check,
                schema=schema,
                cpu_seconds=None if schema is None else SCHEMA_CPU_SECONDS,
            )
        except ThinkBudgetError as error:
            raise PromptError(f"This question: {error}") from None
        draw = 0 if seed is None else seed ^ self.settings.seed
        return self._begin(question, question.script, max_tokens, draw, streams=streams)

    def _begin(
        self,
        question: Question,
        script: Callable[[], Script],
        max_tokens: int | None = None,
        draw: int = 0,
        *,
        streams: bool = False,
    ) -> Request:
        measured, digest = self.measured, prompt_hash(question.conversation)
        question = measured.as_in_the_run(question)
        self._grader.compile_asserts(question)
        job = Job(
            task=str(next(self._numbers)),
            prompt=question.conversation,
            repeat=draw,
            budgets=(),
            script=(measured.scripts.get(digest) or script()) if self._is_stub else None,
            probe=question.probe,
            streams=streams,
        )
        part = measured.policy.part(has_check=question.has_visible_test)
        policy = part.for_task(measured.suite, measured.task_ids.get(digest, ""))
        decision = Decision(policy, max_tokens=max_tokens, has_probes=bool(job.probe))
        return Request(question, job, decision, Stream(self._track_record))


def _received(inbox: Inbox) -> Delivery:
    if (delivery := inbox.get()) is None:
        raise CancelledError
    return delivery
