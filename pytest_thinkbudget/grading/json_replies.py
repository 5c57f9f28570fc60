"""Reads the JSON that a reply gives: a whole value, or nothing."""

import re
from collections.abc import Iterator
from contextlib import suppress

from pytest_thinkbudget.tasks.json_values import canonical

_BLOCK = re.compile(r"(?ms)^[ \t]*+```[ \t]*+(\w*+)[ \t\r]*+\n(.*?)(?:^[ \t]*+```|\Z)")
_OPENING = re.compile(r"[{\[]")
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\\n]|\\.)*+"?|[{}\[\]]')


def read_json(reply: str) -> str | None:
    """The last fenced block, else the reply. In either, words may stand around the value."""
    blocks = _BLOCK.findall(reply)
    marked = [text for language, text in blocks if language.lower() == "json"]
    text = (marked or [text for language, text in blocks if not language] or [reply])[-1]
    with suppress(ValueError):
        return canonical(text)
    spans = list(_outermost_brackets(text))
    # Brackets with no quotes in them, such as [1], may be a part of the words.
    for span in ([span for span in spans if '"' in span or "'" in span] or spans)[-1:]:
        with suppress(ValueError):
            return canonical(span)
    return None


def _outermost_brackets(text: str) -> Iterator[str]:
    """One that is never closed runs to the end, so that no part of a cut-off value is read."""
    end = 0
    while opening := _OPENING.search(text, end):
        depth, end = 0, len(text)
        for token in _STRING_OR_BRACKET.finditer(text, opening.start()):
            depth += {"{": 1, "[": 1, "}": -1, "]": -1}.get(token[0], 0)
            if depth == 0:
                end = token.end()
                break
        yield text[opening.start() : end]
