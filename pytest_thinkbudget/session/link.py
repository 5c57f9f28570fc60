"""The calls from a worker to the controller, and the worker's end of them under xdist.

There they go over xdist's own channel, which reaches remote workers and keeps API keys at home.
"""

from collections.abc import Callable
from typing import Any, Protocol

import msgspec

from pytest_thinkbudget.energy.figures import Cost
from pytest_thinkbudget.engine.jobs import Job, Reply
from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.records.record import Record, RecordKey
from pytest_thinkbudget.rpc import Peer
from pytest_thinkbudget.session.plan import Options, Plan


class RunState(msgspec.Struct, frozen=True):
    covers_cpu: bool  # grading would show on the meter, so the engine must pause for it
    kept: set[RecordKey]  # stored records that cannot be graded again, for lack of their replies


class Request(msgspec.Struct, frozen=True):
    job: Job  # with one budget
    is_first: bool  # of its test's calls
    reads_budget: bool  # so its prompt may depend on it


class Link(Protocol):
    def join(self) -> Options: ...

    def begin(self, plan: Plan) -> RunState:
        """Every worker calls it with the same plan, and the first call starts the run."""

    def goes_on(self, suite: str) -> bool:
        """False once the time is up, or the suite is settled."""

    def ask(self, request: Request) -> Reply:
        """Raises NotReachedError if the suite does not go on."""

    def hold(self, measure: bool) -> int: ...

    def release(self, hold_id: int) -> Cost | None: ...

    def finish(self, tests_run: int) -> list[RecordKey]:
        """The last of those that joined gets the first tests to run live."""

    def next_wave(self, outcomes: list[Record | str]) -> list[RecordKey]: ...

    def stop(self, reason: str) -> None: ...

    def is_stopped(self) -> bool: ...


class RemoteLink:
    """Has Link's methods, each answered by the controller."""

    def __init__(self, channel: Any) -> None:
        self._controller = Peer(channel.send)
        channel.setcallback(self._receive, endmarker=None)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return lambda *arguments: self._controller.call(getattr(Link, name), *arguments).result()

    def _receive(self, line: bytes | None) -> None:
        if line is None:
            self._controller.close(ThinkBudgetError("pytest's main process has ended."))
        else:
            self._controller.receive(line)
