"""Both ends of the calls between an xdist worker and the controller."""

import contextlib
import threading
from collections.abc import Callable
from functools import cache, partial
from typing import Any, get_type_hints

import msgspec

from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.session.plan import Link

Call = tuple[str, list[bytes]]


@cache
def _types(method: str) -> list[Any]:
    """Of a Link method's arguments, and last of its result."""
    return list(get_type_hints(getattr(Link, method)).values())


class RemoteLink:
    """Has Link's methods, each answered by the controller."""

    def __init__(self, channel: Any) -> None:
        self._channel = channel
        self._lock = threading.Lock()

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return partial(self._call, method)

    def _call(self, method: str, *arguments: object) -> Any:
        with self._lock:
            self._channel.send((method, [msgspec.json.encode(each) for each in arguments]))
            error, result = self._channel.receive()
        if error:
            raise ThinkBudgetError(error)
        return msgspec.json.decode(result, type=_types(method)[-1])


def serve_worker(channel: Any, call: Call, controller: Link) -> None:
    """Answer a worker until it is gone."""
    holds: set[int] = set()
    with contextlib.suppress(EOFError, OSError):
        while True:
            channel.send(_answer(call, controller, holds))
            call = channel.receive()
    for hold_id in holds:  # A worker that died while grading must not pause the engine for good.
        with contextlib.suppress(ThinkBudgetError):
            controller.release(hold_id)


def _answer(call: Call, controller: Link, holds: set[int]) -> tuple[str | None, bytes]:
    method, encoded = call
    try:
        pairs = zip(encoded, _types(method), strict=False)
        arguments = [msgspec.json.decode(data, type=kind) for data, kind in pairs]
        result = getattr(controller, method)(*arguments)
    except ThinkBudgetError as error:
        return str(error), b""
    except Exception as error:  # Left to end this thread, it would leave the worker waiting.
        return f"The controller failed: {error!r}", b""
    if method == "hold":
        holds.add(result)
    elif method == "release":
        holds.discard(arguments[0])
    return None, msgspec.json.encode(result)
