"""The calls from a worker to the controller, and both their ends under xdist.

They go over xdist's own channel, which reaches remote workers too and keeps API keys at home.
"""

import contextlib
import threading
from collections.abc import Callable
from functools import cache, partial
from typing import Any, Protocol, get_type_hints

import msgspec

from pytest_thinkbudget.energy.figures import Cost
from pytest_thinkbudget.engine.jobs import Job, Reply
from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.records.record import Record, RecordKey
from pytest_thinkbudget.session.plan import Options, Plan


class Briefing(msgspec.Struct, frozen=True):
    covers_cpu: bool  # grading would show on the meter, so the engine must pause for it
    kept: set[RecordKey]  # stored records that cannot be graded again, for lack of their replies


class Request(msgspec.Struct, frozen=True):
    job: Job  # with one budget
    is_first: bool  # of its test's calls
    reads_budget: bool  # so its prompt may depend on it


class Link(Protocol):
    def join(self) -> Options: ...

    def begin(self, plan: Plan) -> Briefing:
        """Every worker calls it with the same plan, and the first call starts the run."""

    def has_time(self) -> bool: ...

    def ask(self, request: Request) -> Reply | None:
        """None if the time was up."""

    def hold(self, measure: bool) -> int: ...

    def release(self, hold_id: int) -> Cost | None: ...

    def finish(self, tests_run: int) -> list[RecordKey]:
        """The last of those that joined gets the first tests to run live."""

    def next_wave(self, outcomes: list[Record | str]) -> list[RecordKey]: ...

    def stop(self, reason: str) -> None: ...

    def is_stopped(self) -> bool: ...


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


def serve_worker(channel: Any, call: tuple[str, list[bytes]], controller: Link) -> None:
    """Answer a worker until it is gone."""
    holds: set[int] = set()
    with contextlib.suppress(EOFError, OSError):
        while True:
            channel.send(_answer(*call, controller, holds))
            call = channel.receive()
    for hold_id in holds:  # A worker that died while grading must not pause the engine for good.
        with contextlib.suppress(ThinkBudgetError):
            controller.release(hold_id)


def _answer(
    method: str, encoded: list[bytes], controller: Link, holds: set[int]
) -> tuple[str | None, bytes]:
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
