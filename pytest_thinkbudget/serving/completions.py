"""A Thinker's pieces and result, in the shapes of OpenAI's chat completions."""

import time
import uuid
from contextlib import suppress

import msgspec

from pytest_thinkbudget.kinds.schemas import canonical
from pytest_thinkbudget.live.request import Result
from pytest_thinkbudget.live.stream import Piece
from pytest_thinkbudget.serving.requests import ApiError, ChatRequest

_FIELDS = {"thought": "reasoning_content", "answer": "content"}


class ChatCompletion:
    def __init__(self, request: ChatRequest, model: str, policy: str) -> None:
        self._request, self._policy = request, policy
        self._wants_json = request.options.get("schema") is not None
        self._head = {
            "id": f"chatcmpl-{uuid.uuid4().hex}",
            "object": "chat.completion.chunk" if request.streams else "chat.completion",
            "created": int(time.time()),
            "model": model,
        }
        self._role = {"role": "assistant"}  # for the first chunk alone

    def whole(self, result: Result) -> bytes:
        message = {"content": self._content(result), "reasoning_content": result.reasoning or None}
        choice = _choice(_finish(result), message=self._role | message)
        return self._body([choice], usage=_usage(result), thinkbudget=self._outcome(result))

    def events(self, event: Piece | Result) -> bytes:
        """As server-sent events."""
        if isinstance(event, Piece):
            is_held = self._wants_json and event.part == "answer"
            return b"" if is_held else self._chunk({_FIELDS[event.part]: event.text})
        content = self._chunk({"content": self._content(event)}) if self._wants_json else b""
        last = self._chunk({}, _finish(event), thinkbudget=self._outcome(event))
        usage = (
            sent_event(self._body([], usage=_usage(event))) if self._request.wants_usage else b""
        )
        return content + last + usage + sent_event(b"[DONE]")

    def _chunk(self, delta: dict[str, str], finish: str | None = None, **more: object) -> bytes:
        delta, self._role = self._role | delta, {}
        return sent_event(self._body([_choice(finish, delta=delta)], **more))

    def _body(self, choices: list[object], **more: object) -> bytes:
        return msgspec.json.encode({**self._head, "choices": choices, **more})

    def _content(self, result: Result) -> str:
        """Clients parse it, so words and fences around the JSON that was checked are left out."""
        if not self._wants_json:
            return result.answer
        with suppress(ValueError):
            canonical(result.answer)
            return result.answer
        return result.extracted or result.answer

    def _outcome(self, result: Result) -> dict[str, object]:
        names = ("budget", "passed_check", "attempts", "finish", "extracted", "simulated")
        return {"policy": self._policy, **{name: getattr(result, name) for name in names}}


def sent_event(data: bytes) -> bytes:
    return b"data: " + data + b"\n\n"


def error_body(error: ApiError) -> bytes:
    kind = "server_error" if error.status >= 500 else "invalid_request_error"
    message = str(error).encode(errors="replace").decode()
    fields = {"message": message, "type": kind, "param": error.param, "code": error.code}
    return msgspec.json.encode({"error": fields})


def _choice(finish: str | None, **content: object) -> object:
    return {"index": 0, **content, "logprobs": None, "finish_reason": finish}


def _finish(result: Result) -> str:
    return "length" if result.finish == "cut_off" else "stop"


def _usage(result: Result) -> dict[str, object]:
    prompt_tokens = result.prompt_tokens
    return {
        "prompt_tokens": prompt_tokens,
        "completion_tokens": result.tokens,
        "total_tokens": None if prompt_tokens is None else prompt_tokens + result.tokens,
        "completion_tokens_details": {"reasoning_tokens": result.think_tokens},
    }
