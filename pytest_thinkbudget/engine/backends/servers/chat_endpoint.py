"""One chat-only server: finds out what it accepts and obeys, then asks it for replies."""

import re
from dataclasses import dataclass, field

from pytest_thinkbudget.conversations import Message, as_dicts
from pytest_thinkbudget.engine.backends.servers import failures, ollama
from pytest_thinkbudget.engine.backends.servers.chat_stream import (
    ChatStream,
    Chunk,
    Parted,
    Usage,
    inline_families,
    part,
)
from pytest_thinkbudget.engine.backends.servers.listing import Listing
from pytest_thinkbudget.engine.backends.servers.server import sampling_fields
from pytest_thinkbudget.engine.jobs import Job, Reply
from pytest_thinkbudget.engine.settings import Settings, Switches
from pytest_thinkbudget.errors import ThinkBudgetError

# Hard enough that a model which chooses when to think does so.
_QUESTION = Message("user", "How many primes lie between 50 and 80? Give only the number.")
_CHECK = Job(prompt=(_QUESTION,), budgets=())
_CHECK_TOKENS = 2048
_PING_TOKENS = 16
_DEFAULT_SLOTS = 4

# Hosted APIs refuse fields that they do not know, by name. The least needed are left out first.
_OPTIONAL_FIELDS = (
    *("min_p", "top_k", "presence_penalty", "frequency_penalty", "seed", "stream_options"),
    *("top_p", "temperature"),
)
_REMEDY = "serve the model with llama-server, vLLM or SGLang."


@dataclass
class _Mode:
    """What a first request showed with thinking on, or with it off."""

    switches: Switches = field(default_factory=dict)
    left_out: set[str] = field(default_factory=set)
    limit_field: str = "max_tokens"
    opened_by_prompt: bool = False
    is_opaque: bool = False  # it thinks, but neither shows nor counts that
    refusal: str | None = None  # why replies in this mode would not be what they claim


class ChatEndpoint:
    def __init__(self, listing: Listing, settings: Settings) -> None:
        self.server = listing.server
        self.model = listing.card.id
        self.slots = settings.parallel or _DEFAULT_SLOTS
        self._path = listing.prefix + "/chat/completions"
        self._settings = settings
        self._modes = {False: _Mode(), True: _Mode()}
        self._context_tokens: int | None = None
        self._unmet_sampling: dict[str, int] = {}  # what a Modelfile would have to set

    async def open(self) -> None:
        for thinking in (True, False):
            await self._find_switches(thinking=thinking)
        self._context_tokens = await ollama.context_tokens(self.server, self.model)
        top_k = self._settings.sampling().top_k
        self._unmet_sampling = await ollama.unmet_sampling(self.server, self.model, top_k)

    def sampling_notes(self) -> list[str]:
        """Where the replies are not sampled as the run's settings say."""
        notes = []
        refused = {name for mode in self._modes.values() for name in mode.left_out}
        if names := [name for name in ("temperature", "top_p", "top_k", "seed") if name in refused]:
            notes.append(f"The API of {self.model} refuses {', '.join(names)}, and uses its own.")
        if lines := [f"PARAMETER {name} {x}" for name, x in self._unmet_sampling.items()]:
            notes.append(
                f"Ollama samples {self.model} with its own repeat_penalty (1.1 by default) and "
                "top_k, which a request cannot set. To sample as this run states, add to its "
                f"Modelfile: {'; '.join(lines)}."
            )
        return notes

    def sent(self) -> dict[str, dict[str, object]]:
        """For each mode that works, the fields of a request that shape the reply."""
        wanted = self._settings.sampling()._asdict() | {"seed": self._settings.seed}
        return {
            "on" if thinking else "off": mode.switches
            | {n: x for n, x in wanted.items() if n not in {*mode.left_out, *self._unmet_sampling}}
            for thinking, mode in self._modes.items()
            if not mode.refusal
        }

    def refusal(self, *, thinking: bool) -> str | None:
        return self._modes[thinking].refusal

    async def ping(self) -> None:
        await self._request(_CHECK, _PING_TOKENS, thinking=bool(self.refusal(thinking=False)))

    async def reply(self, job: Job, *, thinking: bool) -> Reply:
        limit = self._settings.answer_limit
        if thinking:
            limit += self._settings.thought_limit
        limit = min(limit, job.total_limit or limit)
        stream, usage = await self.server.retry(lambda: self._request(job, limit, thinking))
        parted = self._part(stream, thinking)
        has_thought = bool(parted.thought.strip()) or stream.hides_thought
        if has_thought and not thinking:
            raise ThinkBudgetError(self._disobeyed(thinking=False))
        if not usage.can_hold(parted.answer):
            raise ThinkBudgetError(
                f"The answer of {self.model} is far longer than its count of tokens, so it holds "
                "the thought. Name the markers with --think-open-marker and --think-close-marker."
            )
        cut_off = stream.is_cut_off
        # A short thought that is neither shown nor counted cannot be told from none.
        has_thought = has_thought or (thinking and self._modes[True].is_opaque)
        think_tokens = (None if parted.has_leaked else usage.think_tokens) if has_thought else 0
        if has_thought and cut_off and not parted.answer:
            think_tokens = usage.tokens
        if self._context_tokens:
            ollama.check_room(self._context_tokens, job.prompt, usage)
        flags = {
            "unclosed": has_thought and not cut_off and not parted.answer,
            "no_thought": thinking and not has_thought,
            "server_sampling": "temperature" in self._modes[thinking].left_out
            or bool(self._unmet_sampling),
            "context_full": cut_off and usage.tokens < limit,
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
        """Wherever there may be a thought, a closing marker that nothing opened ends one."""
        starts_inside = self._modes[True].opened_by_prompt
        may_think = thinking or stream.hides_thought
        is_open = (starts_inside and thinking) or (None if starts_inside or may_think else False)
        return part(stream, inline_families(self._settings, may_think=may_think), is_open=is_open)

    async def _request(self, job: Job, limit: int, thinking: bool) -> tuple[ChatStream, Usage]:
        stream = ChatStream(limit)
        body = self._body(job, limit, thinking)
        await self.server.stream_once(self._path, Chunk, body, stream.take)
        return stream, self._checked_usage(stream, limit)

    def _checked_usage(self, stream: ChatStream, limit: int) -> Usage:
        usage = stream.usage
        if stream.overran or (usage and usage.completion_tokens > limit):
            raise self.server.fault(f"sent more than the limit of {limit} tokens")
        is_paid_for = stream.is_cut_off and usage and usage.tokens > 0
        if not (stream.content or stream.reasoning or stream.hides_thought or is_paid_for):
            raise self.server.fault("sent an empty reply")
        if stream.finish not in ("stop", "eos") and not stream.is_cut_off:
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
            **sampling_fields(settings, job.seed(settings), 0),
        }
        if taken := sorted(body.keys() & mode.switches.keys()):
            raise ThinkBudgetError(f"{_flag(thinking)} cannot set {taken[0]}: the run sets it.")
        return {name: x for name, x in body.items() if name not in mode.left_out} | mode.switches

    async def _find_switches(self, *, thinking: bool) -> None:
        """Keeps the first that the server obeys. Sent together, some contradict each other."""
        mode, own = self._modes[thinking], self._settings.switches(thinking=thinking)
        for switches in _usual_switches(thinking) if own is None else [own]:
            mode.switches = switches
            try:
                if await self._thinks(thinking) == thinking:
                    mode.refusal = None
                    return
                mode.refusal = mode.refusal or self._disobeyed(thinking=thinking)
            except failures.RefusedError as error:
                # Where no thought was ever seen, the lack of one cannot outweigh a refusal to stop.
                is_blind = not thinking and self.refusal(thinking=True)
                is_unknown_field = any(name in error.reason for name in switches)
                if not error.blames_request or (is_blind and not is_unknown_field):
                    raise
                mode.refusal = mode.refusal or self._disobeyed(thinking=thinking, refused=error)

    async def _thinks(self, thinking: bool) -> bool:
        mode = self._modes[thinking]
        while True:
            try:
                stream = await self.server.retry(lambda: self._first_words(thinking))
                break
            except failures.RefusedError as error:
                if not (error.blames_request and _adapt(mode, error.reason)):
                    raise
        parted = self._first_part(stream)
        is_shown = bool(parted.thought.strip())
        mode.opened_by_prompt = parted.opened_by_prompt
        mode.is_opaque = not (is_shown or (stream.usage and stream.usage.think_tokens))
        return is_shown or stream.hides_thought

    def _first_part(self, stream: ChatStream) -> Parted:
        return part(stream, inline_families(self._settings, may_think=True), is_open=None)

    async def _first_words(self, thinking: bool) -> ChatStream:
        """The start of a reply: up to the first sign of a thought, or all of it."""
        stream = ChatStream(_CHECK_TOKENS)

        def shows_thought() -> bool:
            return bool(self._first_part(stream).thought.strip())

        body = self._body(_CHECK, _CHECK_TOKENS, thinking)
        await self.server.stream_once(
            self._path, Chunk, body, lambda chunk: stream.take(chunk) and not shows_thought()
        )
        if not shows_thought():
            self._checked_usage(stream, _CHECK_TOKENS)
        return stream

    def _disobeyed(self, *, thinking: bool, refused: Exception | None = None) -> str:
        if thinking:
            cause = refused or (
                f"{self.model} at {self.server.url} shows no thought when told to think. Some "
                "APIs, such as Anthropic's, ignore reasoning_effort."
            )
            return (
                f"Thinking cannot be switched on. {cause} Give the API's own fields with "
                f"{_flag(thinking)}, name the model's markers with --think-open-marker and "
                f"--think-close-marker, run only --budget 0, or {_REMEDY}"
            )
        cause = refused or f"At {self.server.url} it thinks although told not to."
        return (
            f"{self.model} cannot stop thinking, so budget 0 cannot be measured. {cause} Run "
            "thinking alone with --budget unlimited -k unlimited, give the API's own fields with "
            f"{_flag(thinking)}, or {_REMEDY}"
        )


def _usual_switches(thinking: bool) -> list[Switches]:
    return [
        {"reasoning_effort": "medium" if thinking else "none"},
        {"chat_template_kwargs": {"enable_thinking": thinking}},
        {"chat_template_kwargs": {"thinking": thinking}},
        {},
    ]


def _flag(thinking: bool) -> str:
    return "--think-switches-on" if thinking else "--think-switches-off"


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
