"""Calls an answer on generated inputs, and digests what it does."""

import cmath
import itertools
import numbers
import re
import signal
import sys
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from typing import Any

_MOST_STEPS = 5000  # traced lines and calls: unlike a clock, the same on every machine
_MOST_ITEMS = 10_000
# Long work inside one builtin takes no steps, so CPU time bounds that.
_CALL_CPU_SECONDS = 0.1
_TOTAL_CPU_SECONDS = 0.5
_SIGNIFICANT_DIGITS = 9
_ZERO_BELOW = 1e-12


class _TooLong(BaseException):
    """Not an Exception, so that an answer's `except Exception` lets it through."""


def digests(
    namespace: dict[str, Any], function: str, inputs: Iterable[tuple[object, ...]]
) -> Iterator[bytes]:
    """A digest for each input, empty where the call raised or ran too long."""
    for holder in (namespace, vars(time)):
        if holder.get("sleep") is time.sleep:
            holder["sleep"] = lambda _seconds: None
    signal.setitimer(signal.ITIMER_VIRTUAL, _TOTAL_CPU_SECONDS)  # unhandled, so it ends the child
    for arguments in inputs:
        try:
            result = call_briefly(namespace[function], arguments)
            # A function that returns nothing may do its work on its arguments.
            text = canonical((None, arguments) if result is None else result)
            yield b"%08x" % zlib.crc32(text.encode(errors="backslashreplace"))
        except BaseException:
            yield b""


def _give_up(*_: object) -> None:
    raise _TooLong


def call_briefly(function: Callable[..., object], arguments: tuple[object, ...]) -> object:
    steps = 0

    def count(_frame: object, _event: str, _argument: object) -> Any:
        nonlocal steps
        steps += 1
        if steps > _MOST_STEPS:
            raise _TooLong
        return count

    signal.signal(signal.SIGPROF, _give_up)
    signal.setitimer(signal.ITIMER_PROF, _CALL_CPU_SECONDS)
    sys.settrace(count)
    try:
        result = function(*arguments)
        if isinstance(result, Iterator):
            result = list(itertools.islice(result, _MOST_ITEMS))
    finally:
        sys.settrace(None)
        signal.setitimer(signal.ITIMER_PROF, 0)
    if steps > _MOST_STEPS:  # the answer caught _TooLong
        raise _TooLong
    return result


def canonical(value: Any) -> str:
    """Text that is the same for values that are equal, or differ only by float noise."""
    if value is None or isinstance(value, str | bytes):
        return repr(value)
    if isinstance(value, int):
        return _number(value)
    if isinstance(value, tuple):
        return f"({','.join(map(canonical, value))})"
    if isinstance(value, list | Sequence | Iterator):
        return f"[{','.join(map(canonical, itertools.islice(value, _MOST_ITEMS)))}]"
    if isinstance(value, float | numbers.Number):
        return _number(value)
    if isinstance(value, Mapping):
        return f"{{{','.join(sorted(map(canonical, value.items())))}:}}"
    if isinstance(value, Set):
        return f"{{{','.join(sorted(map(canonical, value)))}}}"
    return _other(value)


def _number(value: Any) -> str:
    if isinstance(value, numbers.Integral):
        return hex(int(value))  # str() refuses very long integers
    number = complex(value)
    if not cmath.isfinite(number):
        return repr(number)
    if abs(number.imag) >= _ZERO_BELOW:
        return f"{_number(number.real)}+{_number(number.imag)}j"
    if number.real.is_integer():
        return hex(int(number.real))
    rounded = float(f"{number.real:.{_SIGNIFICANT_DIGITS}g}")
    if abs(rounded) < _ZERO_BELOW or rounded.is_integer():
        return hex(round(number.real))
    return repr(rounded)


def _other(value: Any) -> str:
    if hasattr(value, "tolist"):  # numpy's arrays and scalars
        return canonical(value.tolist())
    if isinstance(value, re.Match):
        return f"match{value.span()}"
    if type(value).__module__ == "answer" and hasattr(value, "__dict__"):
        return canonical(vars(value))
    return without_addresses(repr(value))


def without_addresses(text: str) -> str:
    return re.sub(r" at 0x[0-9a-f]+", "", text) if " at 0x" in text else text
