"""The thread on which all requests run, so that closing cancels them at once."""

import asyncio
import concurrent.futures
import threading
from collections.abc import Collection, Coroutine
from typing import Any, TypeVar

from pytest_thinkbudget.engine.backends.servers.server import Server
from pytest_thinkbudget.errors import ThinkBudgetError

T = TypeVar("T")

_STEP_SECONDS = 0.2
_CLOSE_SECONDS = 1.0
_CLOSED = "The connection to the model's server has been closed."


class Network:
    def __init__(self, urls: list[str], stall_seconds: float) -> None:
        self.servers = [Server(url, stall_seconds) for url in urls]
        self._loop = asyncio.new_event_loop()
        self._closing = asyncio.Event()
        self._closed = False
        self._lock = threading.Lock()  # nothing is submitted to a loop that has been told to end
        self._thread = threading.Thread(target=self._run, name="thinkbudget-network", daemon=True)
        self._thread.start()

    def submit(self, work: Coroutine[Any, Any, T]) -> concurrent.futures.Future[T]:
        with self._lock:
            if self._closed:
                work.close()
                raise ThinkBudgetError(_CLOSED)
            return asyncio.run_coroutine_threadsafe(work, self._loop)

    def call(self, work: Coroutine[Any, Any, T]) -> T:
        return result_of(self.submit(work))

    def close(self) -> None:
        """Hang up on every request, which also makes the servers stop generating."""
        with self._lock:
            if not self._closed:
                self._closed = True
                self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join(_CLOSE_SECONDS)

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve_until_closed())

    async def _serve_until_closed(self) -> None:
        await self._closing.wait()
        requests = asyncio.all_tasks() - {asyncio.current_task()}
        for request in requests:
            request.cancel()
        await asyncio.gather(*requests, return_exceptions=True)
        for server in self.servers:
            await server.close()


def result_of(future: concurrent.futures.Future[T]) -> T:
    try:
        return future.result()
    except concurrent.futures.CancelledError:
        raise ThinkBudgetError(_CLOSED) from None


def wait_briefly(futures: Collection[concurrent.futures.Future[T]]) -> None:
    concurrent.futures.wait(futures, _STEP_SECONDS, concurrent.futures.FIRST_COMPLETED)
