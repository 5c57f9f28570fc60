"""One chat-only server: finds out what it accepts and obeys, then asks it for replies."""

import re
from dataclasses import dataclass, field

import msgspec

from pytest_thinkbudget.conversations import Message, as_dicts
from pytest_thinkbudget.engine.backends.servers import failures
from pytest_thinkbudget.engine.backends.servers.chat_stream import (
    ChatStream,
    Chunk,
    Parted,
    Usage,
    inline_families,
    part,
)
from pytest_thinkbudget.engine.backends.servers.listing import Listing
from pytest_thinkbudget.engine.backends.servers.sampling import sampling_fields
from pytest_thinkbudget.engine.jobs import Job, Reply
from pytest_thinkbudget.engine.settings import Settings
from pytest_thinkbudget.errors import ThinkBudgetError

# Hard enough that a model which chooses when to think does so.
_QUESTION = Message("user", "How many primes lie between 50 and 80? Give only the number.")
_CHECK = Job(prompt=(_QUESTION,), budgets=())
_CHECK_TOKENS = 2048
_PROBE_TOKENS = 16
_DEFAULT_SLOTS = 4

# Hosted APIs refuse fields that they do not know, by name. The least needed are left out first.
_OPTIONAL_FIELDS = (
    *("chat_template_kwargs", "min_p", "top_k", "presence_penalty", "frequency_penalty", "seed"),
    *("reasoning_effort", "stream_options", "top_p", "temperature"),
)


class _Loaded(msgspec.Struct):
    name: str
    context_length: int | None = None


class _OllamaStatus(msgspec.Struct):
    models: list[_Loaded]


@dataclass
class _Mode:
    """What a first request showed with thinking on, or with it off."""

    left_out: set[str] = field(default_factory=set)
    limit_field: str = "max_tokens"
    opened_by_prompt: bool = False
    refusal: str | None = None  # why replies in this mode would not be what they claim


class ChatEndpoint:
    def __init__(self, listing: Listing, settings: Settings) -> None:
        self.server = listing.server
        self.model = listing.card.id
        self.slots = settings.parallel or _DEFAULT_SLOTS
        self._path = listing.prefix + "/chat/completions"
        self._settings = settings
        self._families = inline_families(settings)
        self._modes = {False: _Mode(), True: _Mode()}
        self._context_tokens: int | None = None

    async def open(self) -> None:
        await self._try_mode(thinking=False)
        try:
            await self._try_mode(thinking=True)
        except failures.RefusedError as error:
            self._modes[True].refusal = f"Thinking cannot be switched on. {error} Use --budget 0."
        self._context_tokens = await self._ollama_context_tokens()

    def refusal(self, *, thinking: bool) -> str | None:
        return self._modes[thinking].refusal

    async def probe(self) -> None:
        await self._request(_CHECK, _PROBE_TOKENS, thinking=False)

    async def reply(self, job: Job, *, thinking: bool) -> Reply:
        limit = self._settings.answer_limit
        if thinking:
            limit += self._settings.thought_limit
            limit = min(limit, job.total_limit or limit)
        stream, usage = await self.server.retry(lambda: self._request(job, limit, thinking))
        parted = self._part(stream, thinking)
        has_thought = bool(parted.thought.strip() or usage.think_tokens)
        if has_thought and not thinking:
            raise ThinkBudgetError(self._disobeyed(thinking=False))
        cut_off = stream.finish == "length"
        think_tokens = usage.think_tokens if has_thought else 0
        if has_thought and cut_off and not parted.answer:
            think_tokens = usage.tokens
        total = usage.prompt_tokens + usage.tokens
        flags = {
            "unclosed": has_thought and not cut_off and not parted.answer,
            "no_thought": thinking and not has_thought,
            "server_sampling": "temperature" in self._modes[thinking].left_out,
            "context_full": (cut_off and usage.tokens < limit)
            or total > (self._context_tokens or total),
        }
        return Reply(
            answer=self.server.key.hide_in_reply(parted.answer),
            thought=self.server.key.hide_in_reply(parted.thought),
            finish="cut_off" if cut_off else "stop",
            tokens=usage.tokens,
            think_tokens=think_tokens,
            prompt_tokens=usage.prompt_tokens,
            flags=parted.flags + tuple(flag for flag, is_set in flags.items() if is_set),
        )

    def _part(self, stream: ChatStream, thinking: bool) -> Parted:
        starts_inside = self._modes[True].opened_by_prompt
        return part(stream, self._families, is_open=starts_inside and (thinking or None))

    async def _request(self, job: Job, limit: int, thinking: bool) -> tuple[ChatStream, Usage]:
        stream = ChatStream(limit)
        body = self._body(job, limit, thinking)
        await self.server.stream_once(self._path, Chunk, body, stream.take)
        return stream, self._checked_usage(stream, limit)

    def _checked_usage(self, stream: ChatStream, limit: int) -> Usage:
        usage = stream.usage
        if stream.overran or (usage and usage.completion_tokens > limit):
            raise self.server.fault(f"sent more than the limit of {limit} tokens")
        if not (stream.content or stream.reasoning or (usage and usage.think_tokens)):
            raise self.server.fault("sent an empty reply")
        if stream.finish not in ("stop", "length", "eos"):
            filtered = " (content filter)" if stream.finish == "content_filter" else ""
            raise self.server.fault(f"broke off its reply{filtered}")
        if not usage or usage.tokens <= 0:
            raise self.server.fault("did not say how many tokens it generated")
        return usage

    def _body(self, job: Job, limit: int, thinking: bool) -> dict[str, object]:
        settings, mode = self._settings, self._modes[thinking]
        body = {
            "model": self.model,
            "messages": as_dicts(job.prompt, settings.system),
            mode.limit_field: limit,
            "stream": True,
            "stream_options": {"include_usage": True},
            "reasoning_effort": "medium" if thinking else "none",
            "chat_template_kwargs": {"enable_thinking": thinking, "thinking": thinking},
            **sampling_fields(settings, job.seed(settings), 0),
        }
        return {name: value for name, value in body.items() if name not in mode.left_out}

    async def _try_mode(self, *, thinking: bool) -> None:
        mode = self._modes[thinking]
        while True:
            try:
                stream = await self.server.retry(lambda: self._first_words(thinking))
                break
            except failures.RefusedError as error:
                if not (error.blames_request and _adapt(mode, error.reason)):
                    raise
        parted = part(stream, self._families, is_open=None)
        mode.opened_by_prompt = parted.opened_by_prompt
        if bool(parted.thought.strip() or (stream.usage and stream.usage.think_tokens)) != thinking:
            mode.refusal = self._disobeyed(thinking=thinking)

    async def _first_words(self, thinking: bool) -> ChatStream:
        """The start of a reply: up to the first sign of a thought, or all of it."""
        stream = ChatStream(_CHECK_TOKENS)

        def shows_thought() -> bool:
            return bool(part(stream, self._families, is_open=None).thought.strip())

        body = self._body(_CHECK, _CHECK_TOKENS, thinking)
        await self.server.stream_once(
            self._path, Chunk, body, lambda chunk: stream.take(chunk) and not shows_thought()
        )
        if not shows_thought():
            self._checked_usage(stream, _CHECK_TOKENS)
        return stream

    def _disobeyed(self, *, thinking: bool) -> str:
        remedy = "serve the model with llama-server, vLLM or SGLang."
        if thinking:
            return (
                f"{self.model} at {self.server.url} shows no thought when told to think. Switch "
                "thinking on in the server, name its markers with --think-open-marker and "
                f"--think-close-marker, run only --budget 0, or {remedy}"
            )
        return (
            f"{self.model} at {self.server.url} thinks although told not to, so budget 0 cannot "
            f"be measured. Choose a model whose thinking can be switched off, or {remedy}"
        )

    async def _ollama_context_tokens(self) -> int | None:
        """Past its context, which is small by default, Ollama drops text and says nothing."""
        try:
            status = await self.server.ask_once("/api/ps", _OllamaStatus)
        except failures.RequestError:
            return None
        return next((m.context_length for m in status.models if m.name == self.model), None)


def _adapt(mode: _Mode, reason: str) -> bool:
    """Change the request as the server's refusal suggests, if there is a way."""
    words = set(re.findall(r"\w+", reason))
    if "max_completion_tokens" in words and mode.limit_field == "max_tokens":
        mode.limit_field = "max_completion_tokens"
        return True
    for name in _OPTIONAL_FIELDS:
        if name in words and name not in mode.left_out:
            mode.left_out.add(name)
            return True
    return False
