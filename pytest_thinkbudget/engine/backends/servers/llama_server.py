"""llama.cpp's llama-server."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Self
from urllib.parse import urlencode

import msgspec

from pytest_thinkbudget.engine.backend import Messages
from pytest_thinkbudget.engine.backends.servers.dialect import Completion, Dialect, Tokens
from pytest_thinkbudget.engine.backends.servers.failures import FaultError
from pytest_thinkbudget.engine.backends.servers.listing import Listing
from pytest_thinkbudget.engine.settings import Settings

# These override whatever flags the server was started with.
_NEUTRAL = {
    "samplers": ["top_k", "temperature", "top_p"],
    "mirostat": 0,
    "dynatemp_range": 0.0,
    "ignore_eos": False,
    "n_cache_reuse": 0,  # reusing shifted chunks of another prompt changes the output
    # Builds such as b9222 parse even this route's text as a chat message, and fail on text that
    # starts inside a UTF-8 character, as it may after a cut. This parser reads nothing.
    "chat_parser": '{"parsers": [{"type": "epsilon"}], "rules": {}, "root": 0}',
}


class _SlotSettings(msgspec.Struct):
    n_ctx: int


class _Properties(msgspec.Struct):
    default_generation_settings: _SlotSettings
    total_slots: int
    build_info: str | None = None
    chat_template: str = ""


class _Prompt(msgspec.Struct):
    prompt: str


class _Content(msgspec.Struct):
    content: str


class _Score(msgspec.Struct):
    id: int
    logprob: float | None = None
    top_logprobs: list[object] = []  # empty for a drafted token, whose logprob is then made up


class _Completed(msgspec.Struct):
    tokens: list[int]
    stop_type: Literal["eos", "limit"]
    tokens_evaluated: int
    truncated: bool
    completion_probabilities: list[_Score] = []


class _Room:
    """By default the slots share one context, which the server reveals only by running out."""

    def __init__(self) -> None:
        self._is_shared = False
        self._used_tokens = 0
        self._freed = asyncio.Event()

    @contextlib.asynccontextmanager
    async def take(self, tokens: int, context_tokens: int) -> AsyncIterator[None]:
        while self._is_shared and self._used_tokens and self._used_tokens + tokens > context_tokens:
            self._freed.clear()
            await self._freed.wait()
        self._used_tokens += tokens
        try:
            yield
        except FaultError as error:
            self._is_shared |= "Context size has been exceeded" in str(error)
            raise
        finally:
            self._used_tokens -= tokens
            self._freed.set()


@dataclass
class LlamaServer(Dialect):
    name = "llama-server"
    scores_cheaply = False  # a softmax over the vocabulary for each token, on one CPU thread
    _room: _Room = field(default_factory=_Room)

    @classmethod
    async def open(cls, listing: Listing, settings: Settings) -> Self:
        server, model = listing.server, listing.card.id
        props = await server.ask("/props?" + urlencode({"model": model}), _Properties)
        context_tokens = props.default_generation_settings.n_ctx
        dialect = cls(
            server, model, props.total_slots, context_tokens, props.build_info, props.chat_template
        )
        # /apply-template strips the BOS token, and a prompt of ids gets none added.
        bare, full = await dialect.tokenize("a"), await dialect.tokenize("a", add_special=True)
        dialect.start_tokens = full[: full.index(bare[0])]
        return dialect

    async def render(self, messages: Messages, switches: Mapping[str, object]) -> str:
        body = {"model": self.model, "messages": messages, "chat_template_kwargs": switches}
        return (await self.server.ask("/apply-template", _Prompt, body)).prompt

    async def tokenize(self, text: str, add_special: bool = False) -> list[int]:
        body = {"model": self.model, "content": text, "add_special": add_special}
        return (await self.server.ask("/tokenize", Tokens, body)).tokens

    async def detokenize(self, tokens: Sequence[int]) -> str:
        body = {"model": self.model, "tokens": tokens}
        return (await self.server.ask("/detokenize", _Content, body)).content

    async def _request(
        self, prompt: Sequence[int], max_tokens: int, sampling: Mapping[str, float], scored: bool
    ) -> Completion:
        # Not streamed: its stream omits the ids of tokens that end inside a UTF-8 character.
        body = {
            "model": self.model,
            "prompt": prompt,
            "n_predict": max_tokens,
            "n_probs": int(scored),
            "return_tokens": True,
            "cache_prompt": True,
            "response_fields": _Completed.__struct_fields__,
            **sampling,
            **_NEUTRAL,
        }
        async with self._room.take(len(prompt) + max_tokens, self.context_tokens):
            reply = await self.server.ask_once("/completion", _Completed, body)
        if reply.truncated:
            raise self.server.fault("ran out of context, or shifted it")
        logprobs = _last_logprobs(reply.tokens, reply.completion_probabilities)
        return Completion(reply.tokens, reply.stop_type == "eos", logprobs, reply.tokens_evaluated)


def _last_logprobs(tokens: list[int], scores: list[_Score]) -> list[float]:
    """Back to the last token that ends inside a UTF-8 character: those get no score."""
    logprobs = []
    for token, score in zip(reversed(tokens), reversed(scores), strict=False):
        if score.id != token or score.logprob is None or not score.top_logprobs:
            break
        logprobs.append(score.logprob)
    return logprobs[::-1]
