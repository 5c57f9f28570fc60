"""Proves that a loop will never end, so that its timeout need not be waited for.

Endless loops are rare, but each costs as much as several hundred other answers. The proof: a
function that can reach nothing but its own plain data is back at the head of a `while` loop with
the very same data. Whatever cannot be proved so runs until the time limit.
"""

import builtins
import dis
import functools
import marshal
import signal
import sys
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

_CHECK_EVERY_CPU_SECONDS = 0.05
_LONGEST_PREFIX_BYTES = 6  # of EXTENDED_ARG, before an instruction
_MOST_LINES = 200
_MOST_VALUES = 200
_MOST_STATE_BYTES = 10_000

_PURE_BUILTINS = {
    function.__name__: function
    for function in (
        abs, all, any, bool, chr, dict, divmod, enumerate, float, int, isinstance, len, list, max,
        min, ord, pow, range, reversed, round, sorted, str, sum, tuple, zip,
    )
}  # fmt: skip
_METHODS = {name for kind in (list, str, dict) for name in dir(kind) if not name.startswith("_")}


def watch_for_endless_loops(on_proof: Callable[[], object]) -> None:
    def look(_signal: int, frame: FrameType | None) -> None:
        try:
            if frame and sys.gettrace() is None and _is_pure(frame.f_code, frame):
                frame.f_trace = _Follower(frame, on_proof).step
                sys.settrace(lambda *_: None)
        except RecursionError:
            pass  # the answer is near the limit, and must not fail for our sake

    signal.signal(signal.SIGPROF, look)
    signal.setitimer(signal.ITIMER_PROF, _CHECK_EVERY_CPU_SECONDS, _CHECK_EVERY_CPU_SECONDS)


class _Follower:
    """Compares the states in which the frame jumps back to the head of a `while` loop."""

    def __init__(self, frame: FrameType, on_proof: Callable[[], object]) -> None:
        self._on_proof = on_proof
        self._previous = frame.f_lasti
        self._for_loops = _for_loops(frame.f_code)
        self._states: set[bytes] = set()
        self._lines = 0

    def step(self, frame: FrameType, event: str, _argument: object) -> Any:
        self._lines += 1
        try:
            if event == "line" and self._lines <= _MOST_LINES and self._follow(frame):
                return self.step
        except (RecursionError, MemoryError):
            pass
        sys.settrace(None)
        frame.f_trace = None
        return None

    def _follow(self, frame: FrameType) -> bool:
        position, previous = frame.f_lasti, self._previous
        self._previous = position
        if position > previous or any(position in loop for loop in self._for_loops):
            return True
        variables = dict(frame.f_locals)
        if not _is_small_and_plain(variables):
            return False
        # Unlike ==, this tells 1 from 1.0 and a copy from an alias.
        state = marshal.dumps((position, variables))
        if state in self._states and _is_pure(frame.f_code, frame) and _is_undisturbed():
            self._on_proof()
        self._states.add(state)
        return len(state) <= _MOST_STATE_BYTES


@functools.cache
def _for_loops(code: CodeType) -> list[range]:
    """Inside these there is state that cannot be seen: the loop's iterator."""
    starts = (step for step in dis.get_instructions(code) if step.opname == "FOR_ITER")
    return [range(start.offset - _LONGEST_PREFIX_BYTES, start.argval) for start in starts]


def _is_pure(code: CodeType, frame: FrameType) -> bool:
    """Whether every name that the code uses is a pure builtin or a method of plain data."""
    if code.co_exceptiontable:  # handlers are laid out apart from the loops that hold them
        return False
    for name in code.co_names:
        known = name in _METHODS or name in _PURE_BUILTINS
        if not known or name in frame.f_globals:
            return False
        if getattr(builtins, name, None) is not _PURE_BUILTINS.get(name):
            return False
    return all(_is_pure(inner, frame) for inner in code.co_consts if isinstance(inner, CodeType))


def _is_small_and_plain(value: object) -> bool:
    """A set is not plain: equal sets may give up their items in different orders."""
    values = [value]
    for item in values:
        if type(item) is dict or type(item) is list or type(item) is tuple:
            if len(values) + len(item) > _MOST_VALUES:
                return False
            values += item.items() if type(item) is dict else item
        elif type(item) not in (int, float, bool, str, type(None)):
            return False
    return True


def _is_undisturbed() -> bool:
    """Another thread or an alarm could still end the loop."""
    timers = (signal.ITIMER_REAL, signal.ITIMER_VIRTUAL)
    return len(sys._current_frames()) == 1 and not any(signal.getitimer(t)[0] for t in timers)
