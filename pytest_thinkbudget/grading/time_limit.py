"""Stops a call that takes too long, and never the process.

The call stays in the caller's thread, to which it may be bound, as a SQLite connection is.
"""

import ctypes
import gc
import logging
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import TypeVar

Result = TypeVar("Result")

_log = logging.getLogger("pytest_thinkbudget.checks")


class Overdue(BaseException):
    """Not an Exception, so that the call's own `except Exception` lets it by."""


def call_within(seconds: float, call: Callable[[], Result], *, notice: str) -> Result:
    """Raises Overdue. C code may be deaf to that, so `notice` is logged at that moment too."""
    thread = threading.get_ident()
    deadline = time.monotonic() + seconds
    outcome = threading.Lock()  # taken once: by the call's end, or by whatever stops it
    # The signal of CPU time, since the wall clock's belongs to pytest-timeout.
    is_free = signal.getsignal(signal.SIGVTALRM) in (signal.SIG_DFL, signal.SIG_IGN)
    can_signal = is_free and threading.current_thread() is threading.main_thread()

    def stop_from_outside() -> None:
        if outcome.acquire(blocking=False):
            _log.warning(notice)
            _interrupt_queries(thread)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(
                ctypes.c_ulong(thread), ctypes.py_object(Overdue)
            )
            if can_signal:  # which ends a wait, as for a judge that never replies
                signal.pthread_kill(thread, signal.SIGVTALRM)

    def stop_from_inside(*_: object) -> None:
        if time.monotonic() > deadline and outcome.acquire(blocking=False):
            raise Overdue

    timer = threading.Timer(seconds, stop_from_outside)
    timer.daemon = True
    timer.start()
    with _ticking(stop_from_inside) if can_signal else nullcontext():
        try:
            return call()
        finally:
            timer.cancel()
            if not outcome.acquire(blocking=False):
                timer.join()  # so that its exception arrives here, and not in the caller's code
                raise Overdue


@contextmanager
def _ticking(handler: Callable[..., None]) -> Iterator[None]:
    """A regex that backtracks lets no other thread run, but heeds signals in the main one."""
    signal.signal(signal.SIGVTALRM, handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.5, 0.5)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, signal.SIG_IGN)  # by default a late one ends the process


def _interrupt_queries(thread: int) -> None:
    """Only on connections that are bound to the thread or named by its code: others are in use."""
    sqlite3, frame = sys.modules.get("sqlite3"), sys._current_frames().get(thread)
    if sqlite3 is None or frame is None:
        return
    named = [*frame.f_locals.values(), *map(frame.f_globals.get, frame.f_code.co_names)]
    for connection in gc.get_objects():
        if issubclass(type(connection), sqlite3.Connection):
            try:
                connection.cursor()
                is_its_own = any(connection is value for value in named)
            except sqlite3.ProgrammingError as refusal:  # the only place that gives its thread
                is_its_own = f"created in thread id {thread} " in str(refusal)
            if is_its_own:
                with suppress(sqlite3.ProgrammingError):  # closed meanwhile
                    connection.interrupt()
