"""Generates inputs that resemble the visible example's arguments.

Right answers may differ on input that the task never meant, so the inputs keep what the example
suggests: types, signs, order, equal lengths, and a number that gives a list's length.

This runs in a sandbox child because Hypothesis draws on its whole process (loaded modules, settings
profiles, the example database), and the inputs must be the same everywhere.
"""

import contextlib
import functools
import itertools
import math
import string
from collections.abc import Sequence
from typing import Any

import hypothesis
from hypothesis import strategies as st

INPUT_COUNT = 24
_MOST_EXAMPLES = 6
_MOST_ITEMS = 10  # of a collection; with the next, this bounds the work for any example
_MOST_DEPTH = 2
_MOST_EDITS = 3

Arguments = tuple[Any, ...]


def generate(examples: list[Arguments]) -> list[Arguments]:
    strategies = [_arguments_like(example) for example in examples[:_MOST_EXAMPLES]]
    drawn: dict[str, Arguments] = {}

    # Drawing all the inputs within one test case costs a fraction of a case for each.
    @hypothesis.seed(0)
    @hypothesis.settings(
        max_examples=2,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(st.booleans(), st.data())
    def collect(varied: bool, data: st.DataObject) -> None:
        if not varied or drawn:  # Hypothesis starts with the case whose every draw is the simplest
            return
        for strategy in itertools.islice(itertools.cycle(strategies), 2 * INPUT_COUNT):
            arguments = data.draw(strategy)
            drawn[repr(arguments)] = arguments
            if len(drawn) == INPUT_COUNT:
                break

    collect()
    return list(drawn.values())


@st.composite
def _arguments_like(draw: st.DrawFn, example: Arguments) -> Arguments:
    lengths = {len(value) for value in example if isinstance(value, list | tuple)}
    resized = {
        old: draw(_between(min(old, 3), min(old + 2, _MOST_ITEMS))) for old in sorted(lengths)
    }
    arguments = []
    for value in example:
        if type(value) is int and value in resized and value > 2:
            arguments.append(resized[value])
        elif isinstance(value, list | tuple) and _is_uniform(value):
            arguments.append(_sequence_like(draw, value, resized[len(value)], 0))
        elif len(example) > 1 and draw(_between(0, 2)) == 0:
            arguments.append(value)
        else:
            arguments.append(_like(draw, value, 0))
    return tuple(arguments)


@functools.cache
def _between(low: int, high: int) -> st.SearchStrategy[int]:
    return st.sampled_from(range(low, high + 1))


def _one_of(draw: st.DrawFn, values: Sequence[Any]) -> Any:
    return values[draw(_between(0, len(values) - 1))]


def _is_uniform(values: Sequence[Any]) -> bool:
    """Whether this is a collection of like things, and not a record such as ("pear", 3)."""
    return len({float if type(value) is int else type(value) for value in values}) == 1


def _like(draw: st.DrawFn, value: Any, depth: int) -> Any:
    match value:
        case bool():
            return draw(st.booleans())
        case int():
            return _one_of(draw, _integers_like(value))
        case float() if math.isfinite(value):
            return _one_of(draw, [value * factor / 4 for factor in range(1, 13)])
        case str():
            return _text_like(draw, value)
        case list() | tuple() | dict() | set() if value and depth <= _MOST_DEPTH:
            return _collection_like(draw, value, depth)
    return value


def _integers_like(value: int) -> list[int]:
    near = [n for n in range(value - 4, value + 5) if n > 0 or value <= 0]
    small = range(-8, 9) if value < 0 else range(1, 13)
    scaled = [value * tenths // 10 for tenths in range(3, 20, 2)] if abs(value) > 12 else []
    return [*near, *small, *scaled]


def _collection_like(draw: st.DrawFn, value: Any, depth: int) -> Any:
    if isinstance(value, set):
        items = sorted(value, key=repr)
        return set(_sequence_like(draw, items, min(len(items), _MOST_ITEMS), depth))
    # Rows keep their length, and dictionaries their keys.
    changed = dict(value) if isinstance(value, dict) else list(value)
    places = list(value) if isinstance(value, dict) else range(len(value))
    for _ in range(min(len(value), _MOST_EDITS)):
        place = _one_of(draw, places)
        changed[place] = _like(draw, value[place], depth + 1)
    return type(value)(changed)


def _sequence_like(draw: st.DrawFn, values: Any, length: int, depth: int) -> Any:
    """The example's own items, in any order and with repeats, and a few new ones."""
    items = []
    for _ in range(length):
        place, change = divmod(draw(_between(0, 4 * len(values) - 1)), 4)
        items.append(_like(draw, values[place], depth + 1) if change == 3 else values[place])
    with contextlib.suppress(TypeError):
        if len(values) > 3 and list(values) == sorted(values):
            items.sort()
    return type(values)(items)


def _characters_like(character: str) -> str:
    for kind in (string.ascii_lowercase, string.ascii_uppercase, string.digits):
        if character in kind:
            return character * 5 + kind[:5]
    return character


def _is_tidy(text: str) -> bool:
    return "" not in text.split(" ")


def _text_like(draw: st.DrawFn, text: str) -> str:
    if len(text) <= 1:
        return str(_one_of(draw, _characters_like(text)))
    shortest = min(len(text), max(3, len(text) // 2))
    for _ in range(draw(_between(1, _MOST_EDITS))):
        start = draw(_between(0, len(text) - 1))
        new = _one_of(draw, text)
        head, tail = text[:start], text[start:]
        edits = (head + new + tail, head + new + tail[1:], head + tail[1:], head, tail, tail + head)
        edited = _one_of(draw, edits)
        if len(edited) >= shortest and (_is_tidy(edited) or not _is_tidy(text)):
            text = edited
    return text
