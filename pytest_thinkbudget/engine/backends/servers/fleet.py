"""Shares tasks out over servers. A task stays on its server until that server is gone."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, Protocol, TypeVar

from pytest_thinkbudget.engine.backends.servers import failures
from pytest_thinkbudget.engine.backends.servers.server import Server
from pytest_thinkbudget.engine.jobs import Job
from pytest_thinkbudget.errors import ModelGoneError

T = TypeVar("T")

_PING_SECONDS = 60.0
_MOST_HOMES = 4096  # far more prompts than are ever in flight, or in a server's cache


class Endpoint(Protocol):
    server: Server
    slots: int  # requests that it is sent at once

    async def ping(self) -> None:
        """Generate a little, in one try."""


E = TypeVar("E", bound=Endpoint)


class _Member(Generic[E]):
    def __init__(self, endpoint: E) -> None:
        self.endpoint = endpoint
        self.slots = asyncio.Semaphore(endpoint.slots)
        self.requests = 0  # running, or waiting for a slot
        self.tasks = 0
        self.gone: str | None = None  # why


class Fleet(Generic[E]):
    """Used on the network thread only."""

    def __init__(self, endpoints: Sequence[E]) -> None:
        self.notes: list[str] = []  # for the user
        self._members = [_Member(endpoint) for endpoint in endpoints]
        self._homes: dict[int, _Member[E]] = {}  # the least lately used first

    async def generate(self, job: Job, work: Callable[[E], Awaitable[T]]) -> T:
        """Do the work in a slot of the job's server; again on another if that one goes."""
        while True:
            member = self._home(job)
            member.requests += 1
            try:
                async with member.slots:
                    if not member.gone:
                        return await work(member.endpoint)
            except failures.RequestError as error:
                if not await self._is_gone(member, error):
                    raise
            finally:
                member.requests -= 1

    async def ask_any(self, work: Callable[[E], Awaitable[T]]) -> T:
        """For work that needs no slot, and that every server does alike."""
        while True:
            member = self._living()[0]
            try:
                return await work(member.endpoint)
            except failures.RequestError as error:
                if not await self._is_gone(member, error):
                    raise

    def _home(self, job: Job) -> _Member[E]:
        home = self._homes.pop(hash(job.prompt), None)
        if home is None or home.gone:
            home = min(self._living(), key=lambda m: (m.requests / m.endpoint.slots, m.tasks))
            home.tasks += 1
        self._homes[hash(job.prompt)] = home
        if len(self._homes) > _MOST_HOMES:
            del self._homes[next(iter(self._homes))]
        return home

    def _living(self) -> list[_Member[E]]:
        living = [member for member in self._members if not member.gone]
        if not living:
            reasons = " ".join(str(member.gone) for member in self._members)
            raise ModelGoneError(f"No server is left. {reasons}")
        return living

    async def _is_gone(self, member: _Member[E], error: failures.RequestError) -> bool:
        """After a request's last try: is the server at fault, or only that request?"""
        if member.gone:
            return True
        if isinstance(error, failures.RefusedError) and error.blames_request:
            return False
        # A server that is busy for longer than the stall limit has asked to be left alone.
        if not isinstance(error, failures.BusyError) and await _generates(member.endpoint):
            return False
        if not member.gone:  # another request may have found out meanwhile
            member.gone = str(error)
            if not all(other.gone for other in self._members):
                self.notes.append(f"A server was dropped, and the others took its tasks. {error}")
        return True


async def _generates(endpoint: Endpoint) -> bool:
    """A health route would not do: it can say "ok" while nothing is generated."""
    try:
        async with asyncio.timeout(_PING_SECONDS):
            await failures.retry_while_busy(endpoint.ping, _PING_SECONDS)
    except (failures.RequestError, TimeoutError):
        return False
    return True
