"""The endpoint's routes, and its guards."""

import asyncio
import hmac
import time
from collections.abc import Callable, Iterator
from contextlib import aclosing, contextmanager
from dataclasses import dataclass

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from pytest_thinkbudget.conversations import Conversation
from pytest_thinkbudget.engine.backends.servers.address import is_loopback
from pytest_thinkbudget.engine.settings import Sampling
from pytest_thinkbudget.errors import ModelGoneError, PromptError, ThinkBudgetError
from pytest_thinkbudget.kinds.question import Check
from pytest_thinkbudget.live.thinker import Thinker
from pytest_thinkbudget.serving.completions import ChatCompletion, error_body, sent_event
from pytest_thinkbudget.serving.requests import ApiError, ChatRequest, read_request

KEY_VARIABLE = "THINKBUDGET_SERVE_KEY"
MAX_BODY_BYTES = 2**20
BODY_SECONDS = 30.0

_EVENT_HEADERS = [(b"content-type", b"text/event-stream"), (b"cache-control", b"no-cache")]


@dataclass(frozen=True, kw_only=True)
class Rules:
    """What the operator has set."""

    key: str | None
    max_requests: int
    check: Callable[[Conversation], Check] | None
    kind: str | None
    any_model: bool


def make_app(thinker: Thinker, rules: Rules) -> Starlette:
    routes = _Routes(thinker, rules)
    return Starlette(
        routes=[
            Route("/v1/chat/completions", routes, methods=["POST"]),
            Route("/v1/models", routes.models),
            Route("/v1/models/{name:path}", routes.model),
            Route("/health", routes.health),
        ],
        exception_handlers={ApiError: _on_error, HTTPException: _on_error, Exception: _on_error},
    )


class _Routes:
    def __init__(self, thinker: Thinker, rules: Rules) -> None:
        self._thinker, self._rules = thinker, rules
        sent = thinker.settings.as_sent(thinker.model, thinker.measured.policy.needs)
        self._sampling = {n: x for n in Sampling._fields if (x := getattr(sent, n)) is not None}
        self._name, self._requests = thinker.model.name, 0
        self._card = {"id": self._name, "object": "model", "created": int(time.time())}
        self._card["owned_by"] = "pytest-thinkbudget"

    async def health(self, _: Request) -> Response:
        if self._thinker.failure:  # Its cause is for those who have the key.
            raise ApiError(503, "engine_unavailable", "The engine has stopped.")
        return JSONResponse({"status": "ok", "requests": self._requests})

    async def models(self, request: Request) -> Response:
        self._check_caller(request)
        return JSONResponse({"object": "list", "data": [self._card]})

    async def model(self, request: Request) -> Response:
        self._check_caller(request)
        self._check_model(request.path_params["name"])
        return JSONResponse(self._card)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Chat. It is plain ASGI, so that a client's leaving is seen while nothing is sent."""
        request = Request(scope, receive)
        self._check_caller(request)
        with self._place():
            chat = read_request(await _body(request), self._sampling)
            self._check_model(chat.model)
            work = asyncio.ensure_future(self._answer(chat, scope, receive, send))
            leaving = asyncio.ensure_future(receive())
            try:
                await asyncio.wait([work, leaving], return_when=asyncio.FIRST_COMPLETED)
            finally:
                work.cancel()
                leaving.cancel()
                await asyncio.wait([work])
            if not work.cancelled():
                work.result()

    async def _answer(self, chat: ChatRequest, scope: Scope, receive: Receive, send: Send) -> None:
        thinker, rules, options = self._thinker, self._rules, chat.options
        if rules.check and options.get("schema"):
            message = "This endpoint has a check of its own. Leave out `response_format`."
            raise ApiError(400, "unsupported_parameter", message, "response_format")
        if not options.get("schema"):
            options["kind"] = options.get("kind") or rules.kind
        check = rules.check(chat.prompt) if rules.check else None
        completion = ChatCompletion(chat, self._name, thinker.measured.spec)
        has_begun = False
        try:
            if not chat.streams:
                body = completion.whole(await thinker.ask_async(chat.prompt, check, **options))
                return await Response(body, media_type="application/json")(scope, receive, send)
            async with aclosing(thinker.stream_async(chat.prompt, check, **options)) as events:
                async for event in events:
                    if not has_begun:  # Until now an error could still have its own status.
                        has_begun = True
                        start = {"status": 200, "headers": _EVENT_HEADERS}
                        await send({"type": "http.response.start", **start})
                    await _send_body(send, completion.events(event), is_last=False)
            await _send_body(send, b"", is_last=True)
        except ThinkBudgetError as error:
            if not has_begun:
                raise _api_error(error) from None
            await _send_body(send, sent_event(error_body(_api_error(error))), is_last=True)

    @contextmanager
    def _place(self) -> Iterator[None]:
        if self._requests >= self._rules.max_requests:
            message = f"{self._requests} requests are running or waiting. Try again shortly."
            raise ApiError(429, "rate_limit_exceeded", message)
        self._requests += 1
        try:
            yield
        finally:
            self._requests -= 1

    def _check_caller(self, request: Request) -> None:
        if key := self._rules.key:
            scheme, _, given = request.headers.get("authorization", "").partition(" ")
            is_right = hmac.compare_digest(given.strip().encode(), key.encode())
            if not is_right or scheme.lower() != "bearer":
                raise ApiError(401, "invalid_api_key", "Send the key as a bearer token.")
        # Any site that is open in the operator's browser can reach loopback.
        elif "origin" in request.headers and not is_loopback(request.headers["origin"]):
            message = f"Pages of other sites are refused, unless {KEY_VARIABLE} sets a key."
            raise ApiError(403, "forbidden_origin", message)

    def _check_model(self, name: str | None) -> None:
        if not self._rules.any_model and name not in (
            None,
            self._name,
            self._name.removesuffix(".gguf"),
        ):
            message = f"The model here is {self._name!r}, and not {name!r:.80}."
            raise ApiError(404, "model_not_found", message, "model")


async def _body(request: Request) -> bytes:
    data = bytearray()
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for chunk in request.stream():
                data += chunk
                if len(data) > MAX_BODY_BYTES:
                    message = f"A request is limited to {MAX_BODY_BYTES:,} bytes."
                    raise ApiError(413, "request_too_large", message)
    except (TimeoutError, ClientDisconnect):
        message = f"The request's body did not come within {BODY_SECONDS:g} s."
        raise ApiError(408, "request_timeout", message) from None
    return bytes(data)


async def _send_body(send: Send, body: bytes, *, is_last: bool) -> None:
    await send({"type": "http.response.body", "body": body, "more_body": not is_last})


def _api_error(error: ThinkBudgetError) -> ApiError:
    if isinstance(error, PromptError):
        return ApiError(400, "invalid_request", str(error))
    if isinstance(error, ModelGoneError):
        return ApiError(503, "engine_unavailable", str(error))
    return ApiError(500, "no_answer", str(error))


async def _on_error(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        routes = "The routes are POST /v1/chat/completions, GET /v1/models and GET /health."
        error = ApiError(error.status_code, "unknown_route", f"{error.detail}. {routes}")
    elif not isinstance(error, ApiError):
        error = ApiError(500, "internal_error", "The endpoint failed. Its log says where.")
    headers = {"Retry-After": "1"} if error.status == 429 else None
    return Response(error_body(error), error.status, headers, "application/json")
