"""Stops pytest-timeout's clock while a test waits for the engine or the sandbox.

That wait is model loading and other tests' decoding, and both have limits of their own.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pytest


class TimeoutClock:
    """A pytest plugin, so that it learns of each timer that pytest-timeout sets."""

    def __init__(self) -> None:
        self._timer: tuple[pytest.Item, Any, float] | None = None

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_timeout_set_timer(self, item: pytest.Item, settings: Any) -> None:
        self._timer = (item, settings, time.monotonic())

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_timeout_cancel_timer(self) -> None:
        self._timer = None

    @contextmanager
    def paused(self) -> Iterator[None]:
        # Only the main thread may set a signal's handler.
        if self._timer is None or threading.current_thread() is not threading.main_thread():
            yield
            return
        item, settings, started = self._timer
        item.config.hook.pytest_timeout_cancel_timer(item=item)
        seconds_left = max(0.001, settings.timeout - (time.monotonic() - started))
        try:
            yield
        finally:
            rest = settings._replace(timeout=round(seconds_left, 3))
            item.config.hook.pytest_timeout_set_timer(item=item, settings=rest)
