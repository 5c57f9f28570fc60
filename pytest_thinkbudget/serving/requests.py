"""Reads a chat request. A parameter is honoured, or changes nothing, or is refused."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import msgspec

from pytest_thinkbudget.conversations import Conversation, checked_conversation
from pytest_thinkbudget.engine.settings import Sampling
from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.live.thinker import AskOptions

MAX_SCHEMA_CHARACTERS = 100_000

# These say something of the caller, and nothing of the reply.
_LABELS = ("user", "metadata", "safety_identifier", "prompt_cache_key", "parallel_tool_calls")
_NEUTRAL: dict[str, tuple[object, ...]] = {
    **dict.fromkeys(("frequency_penalty", "presence_penalty", "min_p", "top_logprobs"), (0,)),
    **dict.fromkeys(("n", "repetition_penalty", "repeat_penalty"), (1,)),
    **dict.fromkeys(("logprobs", "store"), (False,)),
    **dict.fromkeys(("stop", "tools", "functions"), ([],)),
    "logit_bias": ({},),
    "tool_choice": ("none", "auto"),
    "modalities": (["text"],),
    "service_tier": ("auto", "default"),
}


class ApiError(Exception):
    def __init__(self, status: int, code: str, message: str, param: str | None = None) -> None:
        super().__init__(message)
        self.status, self.code, self.param = status, code, param


class _Schema(msgspec.Struct):
    schema: dict[str, Any]


class _Format(msgspec.Struct):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: _Schema | None = None
    schema: None = None  # where some servers take one; passed over, it would test nothing


class _StreamOptions(msgspec.Struct):
    include_usage: bool | None = None


class _Body(msgspec.Struct):
    messages: list[dict[str, Any]]
    model: str | None = None
    stream: bool = False
    stream_options: _StreamOptions | None = None
    response_format: _Format | None = None
    max_tokens: int | None = None
    max_completion_tokens: int | None = None
    seed: int | None = None
    kind: str | None = None


@dataclass(frozen=True)
class ChatRequest:
    prompt: Conversation
    model: str | None
    options: AskOptions
    streams: bool
    wants_usage: bool


def read_request(data: bytes, sampling: Mapping[str, float]) -> ChatRequest:
    """`sampling` has those settings that the model is really sent."""
    try:
        fields = msgspec.json.decode(data, type=dict[str, Any])
        fields = {name: value for name, value in fields.items() if value is not None}
        for name in sorted(fields.keys() - {*_Body.__struct_fields__, *_LABELS}):
            _check_harmless(name, fields[name], sampling)
        body = msgspec.convert(fields, _Body)
        prompt = checked_conversation(body.messages)
        schema = _schema(body.response_format)
    except (msgspec.DecodeError, ValueError, RecursionError, ThinkBudgetError) as error:
        message = f"The request cannot be used: {str(error)[:400]}"
        raise ApiError(400, "invalid_request", message) from None
    limits = [each for each in (body.max_tokens, body.max_completion_tokens) if each is not None]
    return ChatRequest(
        prompt,
        body.model,
        AskOptions(
            kind=body.kind, schema=schema, max_tokens=min(limits, default=None), seed=body.seed
        ),
        body.stream,
        bool(body.stream_options and body.stream_options.include_usage),
    )


def _check_harmless(name: str, value: object, sampling: Mapping[str, float]) -> None:
    if name in Sampling._fields:
        measured = sampling.get(name)
        is_idle = sampling.get("temperature") == 0 and name != "temperature"  # greedy either way
        if value != measured and not is_idle:
            how = f"no {name}, which its API does not take. Leave it out"
            how = how if measured is None else f"{name} {measured:g}. Give that, or none"
            raise ApiError(400, "unsupported_value", f"The policy was measured with {how}.", name)
    elif value not in _NEUTRAL.get(name, ()):
        message = f"{name[:60]!r} cannot be honoured: replies are made as the run measured them."
        raise ApiError(400, "unsupported_parameter", f"{message} Leave it out.", name[:60])


def _schema(wanted: _Format | None) -> str | None:
    if wanted is None or wanted.type == "text":
        return None
    if wanted.type == "json_object":
        return '{"type": "object"}'
    if wanted.json_schema is None:
        raise ValueError("`response_format` lacks its `json_schema`.")
    if len(text := json.dumps(wanted.json_schema.schema)) > MAX_SCHEMA_CHARACTERS:
        raise ValueError(f"a schema is limited to {MAX_SCHEMA_CHARACTERS:,} characters.")
    return text
