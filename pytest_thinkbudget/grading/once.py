"""A cache that computes each value once, however many threads ask for it."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

Value = TypeVar("Value")


class Once(Generic[Value]):
    """Errors are not kept: the next caller tries again. Past `capacity` the oldest value goes."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._values: OrderedDict[Hashable, Value] = OrderedDict()
        self._running: set[Hashable] = set()
        self._changed = threading.Condition()

    def __contains__(self, key: Hashable) -> bool:
        with self._changed:
            return key in self._values or key in self._running

    def get(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        with self._changed:
            self._changed.wait_for(lambda: key not in self._running)
            if key in self._values:
                return self._values[key]
            self._running.add(key)
        try:
            value = compute()
            with self._changed:
                self._values[key] = value
                if len(self._values) > self._capacity:
                    self._values.popitem(last=False)
            return value
        finally:
            with self._changed:
                self._running.remove(key)
                self._changed.notify_all()
