"""vLLM and SGLang, whose routes for token ids are nearly the same."""

from collections.abc import Mapping, Sequence
from typing import Self

import msgspec

from pytest_thinkbudget.engine.backend import Messages
from pytest_thinkbudget.engine.backends.servers import failures
from pytest_thinkbudget.engine.backends.servers.dialect import Completion, Dialect, Tokens
from pytest_thinkbudget.engine.backends.servers.listing import Listing
from pytest_thinkbudget.engine.backends.servers.server import Event
from pytest_thinkbudget.engine.settings import Settings
from pytest_thinkbudget.errors import ThinkBudgetError

_DEFAULT_SLOTS = 32


class _Context(msgspec.Struct):
    max_model_len: int


class _Text(msgspec.Struct):
    prompt: str | None = None  # vLLM
    text: str | None = None  # SGLang


class _Version(msgspec.Struct):
    version: str | None = None


class _Scores(msgspec.Struct):
    token_logprobs: list[float | None] = []


class _Choice(msgspec.Struct):
    token_ids: list[int] | None = None
    logprobs: _Scores | None = None
    finish_reason: str | None = None


class _Usage(msgspec.Struct):
    prompt_tokens: int
    completion_tokens: int


class _Chunk(Event):
    choices: list[_Choice] = msgspec.field(default_factory=list)
    usage: _Usage | None = None

    @property
    def has_output(self) -> bool:
        return any(choice.token_ids for choice in self.choices)


class Vllm(Dialect):
    name = "vllm"
    scores_cheaply = True
    version_path = "/version"
    upgrade = "Upgrade vLLM."

    @classmethod
    async def open(cls, listing: Listing, settings: Settings) -> Self:
        server, card = listing.server, listing.card
        counted = await server.ask("/tokenize", _Context, {"model": card.id, "prompt": "a"})
        try:
            version = (await server.ask_once(cls.version_path, _Version)).version
        except failures.RequestError:
            version = None
        # A LoRA adapter's card has no length. SGLang's /tokenize gives only the tokenizer's.
        context_tokens = card.max_model_len or counted.max_model_len
        return cls(server, card.id, settings.parallel or _DEFAULT_SLOTS, context_tokens, version)

    async def render(self, messages: Messages, switches: Mapping[str, object]) -> str:
        body: dict[str, object] = {
            "model": self.model,
            "messages": messages,
            "chat_template_kwargs": switches,
        }
        if "reasoning_effort" in switches:  # For gpt-oss, vLLM looks for it only here.
            body["reasoning_effort"] = switches["reasoning_effort"]
        tokens = (await self.server.ask("/tokenize", Tokens, body)).tokens
        text = await self.detokenize(tokens)  # the template's own BOS token is in it
        if await self.tokenize(text) != tokens:
            raise ThinkBudgetError(
                f"The tokenizer of the server at {self.server.url} does not read its own chat "
                "prompt back to the same tokens, so budgets cannot be forced exactly. Start the "
                "server with the model's Hugging Face tokenizer (vLLM: --tokenizer-mode hf)."
            )
        return text

    async def tokenize(self, text: str) -> list[int]:
        body = {"model": self.model, "prompt": text, "add_special_tokens": False}
        return (await self.server.ask("/tokenize", Tokens, body)).tokens

    async def detokenize(self, tokens: Sequence[int]) -> str:
        body = {"model": self.model, "tokens": tokens, "skip_special_tokens": False}
        reply = await self.server.ask("/detokenize", _Text, body)
        text = reply.text if reply.prompt is None else reply.prompt
        if text is None:
            raise self.server.fault("sent no text for a list of tokens")
        return text

    async def _request(
        self, prompt: Sequence[int], max_tokens: int, sampling: Mapping[str, float], scored: bool
    ) -> Completion:
        body = {
            "model": self.model,
            "prompt": prompt,
            "max_tokens": max_tokens,
            "logprobs": 0 if scored else None,  # 0: the chosen token's, and no alternatives
            "return_token_ids": True,
            "stream": True,
            "stream_options": {"include_usage": True},
            **sampling,
            "top_k": sampling["top_k"] or -1,  # SGLang refuses 0
            "repetition_penalty": 1.0,
        }
        stream = _Stream(max_tokens)
        await self.server.stream_once("/v1/completions", _Chunk, body, stream.take)
        tokens, usage = stream.tokens, stream.usage
        if not tokens and usage and usage.completion_tokens:
            raise failures.RequestError(
                f"The server at {self.server.url} ignores return_token_ids, so budgets cannot be "
                f"forced on it. {self.upgrade}"
            )
        if 0 < len(tokens) <= max_tokens:  # the caller names the other faults
            if stream.finish not in ("stop", "length"):
                raise self.server.fault("broke off its reply")
            if usage and usage.completion_tokens != len(tokens):
                raise self.server.fault(
                    f"sent {len(tokens)} ids for {usage.completion_tokens} tokens"
                )
        known = [logprob for logprob in stream.logprobs if logprob is not None]
        logprobs = known if len(known) == len(tokens) else []
        prompt_tokens = usage.prompt_tokens if usage else None
        return Completion(tokens, stream.finish == "stop", logprobs, prompt_tokens)


class Sglang(Vllm):
    name = "sglang"
    version_path = "/server_info"
    upgrade = "Upgrade SGLang to 0.5.17 or later."

    async def _request(
        self, prompt: Sequence[int], max_tokens: int, sampling: Mapping[str, float], scored: bool
    ) -> Completion:
        """It scales log-probabilities by the temperature, so they are raw only at 1 and greedy."""
        is_raw = sampling["temperature"] in (0, 1)
        return await super()._request(prompt, max_tokens, sampling, scored and is_raw)


class _Stream:
    def __init__(self, max_tokens: int) -> None:
        self._max_tokens = max_tokens
        self.tokens: list[int] = []
        self.logprobs: list[float | None] = []
        self.finish: str | None = None
        self.usage: _Usage | None = None

    def take(self, chunk: _Chunk) -> bool:
        self.usage = chunk.usage or self.usage
        for choice in chunk.choices:
            self.tokens += choice.token_ids or []
            self.logprobs += choice.logprobs.token_logprobs if choice.logprobs else []
            self.finish = choice.finish_reason or self.finish
        return len(self.tokens) <= self._max_tokens
