"""A digest of values, functions included, that is the same in every process."""

import dataclasses
import functools
import hashlib
import inspect
import re
from collections.abc import Iterable
from decimal import Decimal
from fractions import Fraction
from pathlib import PurePath
from types import CodeType

_MAX_DEPTH = 12  # also ends the walk through a value that holds itself
_PLAIN = (str, bytes, int, float, Decimal, Fraction, PurePath, re.Pattern, type(None))


def stable_digest(values: Iterable[object]) -> str:
    described = [_describe(value) if callable(value) else value for value in values]
    return hashlib.sha256(ascii(described).encode()).hexdigest()[:16]


def _describe(value: object, depth: int = 0) -> object:
    """Plain data that stands for a check, with no address or set order in it."""
    if isinstance(value, _PLAIN):
        return value
    parts = _parts(value) if depth < _MAX_DEPTH else []
    described = [_describe(part, depth + 1) for part in parts]
    if isinstance(value, set | frozenset):
        described.sort(key=ascii)
    return getattr(value, "__qualname__", type(value).__qualname__), described


def _parts(value: object) -> list[object]:
    if isinstance(value, list | tuple | set | frozenset):
        return list(value)
    if isinstance(value, dict):
        return list(value.items())
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if inspect.isfunction(value):
        # Checks made in a loop share their source, and differ in what they closed over.
        closed_over = dict(inspect.getclosurevars(value).nonlocals)
        return [_source(value.__code__), value.__defaults__, value.__kwdefaults__, closed_over]
    if inspect.isroutine(value):
        return [getattr(value, "__func__", None), getattr(value, "__self__", None)]
    if inspect.isclass(value) or not (callable(value) or dataclasses.is_dataclass(value)):
        return []  # a connection or the like, whose state is no part of the task
    return [inspect.getattr_static(value, "__call__", None), getattr(value, "__dict__", None)]


@functools.lru_cache(maxsize=1024)
def _source(code: CodeType) -> str | None:
    try:
        return inspect.getsource(code)
    except OSError:
        return None
