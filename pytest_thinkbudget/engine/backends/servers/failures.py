"""The ways in which a request fails, and how often each is tried again."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

import tenacity

from pytest_thinkbudget.errors import ThinkBudgetError

T = TypeVar("T")

FAULT_TRIES = 5
STALL_TRIES = 2
FIRST_PAUSE_SECONDS = 0.25  # doubles with each try
LONGEST_PAUSE_SECONDS = 30.0


class RequestError(ThinkBudgetError):
    """A request failed. The message names the server, and holds no key."""


class RefusedError(RequestError):
    """The server would refuse the same request again."""

    def __init__(self, message: str, status: int, reason: str) -> None:
        super().__init__(message)
        self.status = status
        self.reason = reason  # in the server's words

    @property
    def blames_request(self) -> bool:
        return self.status in (400, 403, 413, 422)


class BusyError(RequestError):
    """The server asks us to come back later."""

    def __init__(self, message: str, retry_after_seconds: float) -> None:
        super().__init__(message)
        self.retry_after_seconds = retry_after_seconds


class FaultError(RequestError):
    """A server error, a broken connection, or a reply that cannot be right."""


class StallError(FaultError):
    """No sign of progress within the stall limit."""


async def retry(request: Callable[[], Awaitable[T]], patience_seconds: float) -> T:
    """Try again after a few faults, and for as long as patience lasts while the server is busy."""
    return await tenacity.AsyncRetrying(
        retry=tenacity.retry_if_exception_type(FaultError),
        wait=_pause_seconds,
        stop=_out_of_tries,
        reraise=True,
    )(retry_while_busy, request, patience_seconds)


async def retry_while_busy(request: Callable[[], Awaitable[T]], patience_seconds: float) -> T:
    async def attempt() -> T:  # tenacity awaits only what is declared async
        return await request()

    return await tenacity.AsyncRetrying(
        retry=tenacity.retry_if_exception_type(BusyError),
        wait=_pause_seconds,
        stop=tenacity.stop_before_delay(patience_seconds),
        reraise=True,
    )(attempt)


def _error(state: tenacity.RetryCallState) -> BaseException | None:
    return state.outcome.exception() if state.outcome else None


def _pause_seconds(state: tenacity.RetryCallState) -> float:
    pause = tenacity.wait_exponential(FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS)(state)
    error = _error(state)
    return max(pause, error.retry_after_seconds) if isinstance(error, BusyError) else pause


def _out_of_tries(state: tenacity.RetryCallState) -> bool:
    tries = STALL_TRIES if isinstance(_error(state), StallError) else FAULT_TRIES
    return state.attempt_number >= tries
