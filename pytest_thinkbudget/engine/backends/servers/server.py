"""HTTP to one server: JSON in, typed JSON or an event stream out, under a stall limit."""

import asyncio
import contextlib
import email.utils
import time
import zlib
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from typing import TypeVar

import httpx
import msgspec

from pytest_thinkbudget.engine.backends.servers import failures
from pytest_thinkbudget.engine.backends.servers.address import KEY_VARIABLE, ApiKey, is_loopback
from pytest_thinkbudget.engine.settings import Settings

T = TypeVar("T")
Body = Mapping[str, object]

CONNECT_SECONDS = 5.0
_QUOTED_CHARACTERS = 400


class Event(msgspec.Struct, kw_only=True):
    """One message of a stream. A server that fails half-way has already sent status 200."""

    error: object = None

    @property
    def has_output(self) -> bool:
        """Events that only keep the connection alive are no sign of progress."""
        raise NotImplementedError


E = TypeVar("E", bound=Event)


class Server:
    def __init__(self, url: str, stall_seconds: float) -> None:
        self.url = url
        self.key = ApiKey(url)
        self._stall_seconds = stall_seconds
        self._unanswered: set[asyncio.Timeout] = set()
        self._client = httpx.AsyncClient(
            headers=self.key.headers(),
            timeout=httpx.Timeout(None, connect=CONNECT_SECONDS),
            # llama-server and uvicorn hang up on a connection that has idled for 5 s.
            limits=httpx.Limits(max_connections=None, keepalive_expiry=3),
            trust_env=not is_loopback(url),  # a proxy cannot reach this machine's loopback
        )

    async def retry(self, request: Callable[[], Awaitable[T]]) -> T:
        return await failures.retry(request, self._stall_seconds)

    async def ask(self, path: str, shape: type[T], body: Body | None = None) -> T:
        """POST the body, or GET without one; tried again if it fails."""
        return await self.retry(lambda: self.ask_once(path, shape, body))

    async def ask_once(self, path: str, shape: type[T], body: Body | None = None) -> T:
        async with self._exchange(path, body) as (response, watch):
            content = await response.aread()
            self._note_progress(watch)
        return self._decode(content, shape)

    async def stream_once(
        self, path: str, shape: type[E], body: Body, take: Callable[[E], bool]
    ) -> None:
        """Give each event to `take`, until the stream ends or `take` returns False."""
        async with self._exchange(path, body) as (response, watch):
            # aiter_lines would also split at U+2028 and its like, which JSON leaves unescaped.
            rest = b""
            async for received in response.aiter_bytes():
                *lines, rest = (rest + received).split(b"\n")
                for line in lines:
                    field, _, data = line.partition(b":")
                    if field != b"data" or data.strip() in (b"", b"[DONE]"):
                        continue
                    event = self._decode(data, shape)
                    if event.error:
                        raise self.fault(f"failed during its reply: {self._quote(data)}")
                    if event.has_output:
                        self._note_progress(watch)
                    if not take(event):
                        return

    def fault(self, what: str) -> failures.FaultError:
        return failures.FaultError(f"The server at {self.url} {what}. Look at its log.")

    async def close(self) -> None:
        await self._client.aclose()

    @contextlib.asynccontextmanager
    async def _exchange(
        self, path: str, body: Body | None
    ) -> AsyncIterator[tuple[httpx.Response, asyncio.Timeout]]:
        method = "GET" if body is None else "POST"
        watch = asyncio.timeout(self._stall_seconds)
        try:
            async with watch:
                self._unanswered.add(watch)
                async with self._client.stream(method, self.url + path, json=body) as response:
                    if not response.is_success:
                        await response.aread()
                        raise self._status_error(response)
                    yield response, watch
        except TimeoutError:
            raise failures.StallError(
                f"The server at {self.url} showed no progress for {self._stall_seconds:g} s. "
                "Restart it, or raise --think-stall-seconds if it is only slow."
            ) from None
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.InvalidURL) as error:
            raise failures.FaultError(
                f"The server at {self.url} cannot be reached ({self._describe(error)}). "
                "Start it, or correct the URL."
            ) from None
        except httpx.HTTPError as error:
            raise self.fault(f"dropped the connection ({self._describe(error)})") from None
        finally:
            self._unanswered.discard(watch)

    def _note_progress(self, watch: asyncio.Timeout) -> None:
        """Requests that have heard nothing yet may be queued behind this one, so they wait on."""
        deadline = asyncio.get_running_loop().time() + self._stall_seconds
        self._unanswered.discard(watch)
        for waiting in (watch, *self._unanswered):
            if not waiting.expired():
                waiting.reschedule(deadline)

    def _decode(self, content: bytes, shape: type[T]) -> T:
        try:
            return msgspec.json.decode(content.decode(errors="replace"), type=shape)
        except msgspec.DecodeError as error:
            raise self.fault(
                f"sent a reply that cannot be read ({self._describe(error)})"
            ) from None

    def _status_error(self, response: httpx.Response) -> failures.RequestError:
        status = response.status_code
        start = f"The server at {self.url} answered HTTP {status}"
        if status == 401:  # its reason may quote a part of the key
            return failures.RefusedError(f"{start}. Set {KEY_VARIABLE} to its API key.", status, "")
        reason = self._quote(response.content)
        if response.is_redirect:
            target = self._quote(response.headers.get("Location", "").partition("?")[0].encode())
            reason = f"it has moved to {target}. Give the new URL; redirects are not followed"
        message = f"{start}: {reason or 'no reason given'}."
        if status not in (408, 429) and status < 500:
            return failures.RefusedError(message, status, reason)
        seconds = _retry_after_seconds(response.headers.get("Retry-After", ""))
        if status == 429 or seconds > 0 or (status == 503 and "loading" in reason.lower()):
            return failures.BusyError(
                f"{message} It stays busy for longer than --think-stall-seconds. Lower "
                "--think-parallel, or try later.",
                seconds,
            )
        return failures.FaultError(f"{message} Look at its log.")

    def _describe(self, error: Exception) -> str:
        return self._quote(str(error).encode()) or type(error).__name__

    def _quote(self, content: bytes) -> str:
        """A server's words as one short, harmless line."""
        text = self.key.hide(_error_text(content.decode(errors="replace")))
        line = " ".join(text.split())[:_QUOTED_CHARACTERS].rstrip(".")
        return "".join(c if c.isprintable() else "?" for c in line)


def _error_text(text: str) -> str:
    try:
        value = msgspec.json.decode(text)
    except msgspec.DecodeError:
        return text
    for field in ("error", "message"):
        if isinstance(value, dict) and value.get(field):
            value = value[field]
    return str(value)  # with JSON's escapes undone, so that a key in it is found


def _retry_after_seconds(header: str) -> float:
    if date := email.utils.parsedate_tz(header):
        return email.utils.mktime_tz(date) - time.time()
    try:
        return max(0.0, float(header))
    except ValueError:
        return 0.0


def sampling_fields(settings: Settings, seed: int | None, position: int) -> dict[str, float]:
    """Greedy without a seed. A top_k of 0 keeps every token."""
    neutral = {"min_p": 0.0, "presence_penalty": 0.0, "frequency_penalty": 0.0}
    sampling = settings.sampling()
    if seed is None:
        return {"temperature": 0.0, "top_p": 1.0, "top_k": 1, "seed": 0, **neutral}
    return {
        **sampling._asdict(),
        # Else each request of a job would draw the same random numbers. 31 bits suit every server.
        "seed": zlib.crc32(f"{seed} {position}".encode()) >> 1,
        **neutral,
    }
