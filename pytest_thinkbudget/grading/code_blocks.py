"""Finds the pieces of a reply that may be code, in linear time.

Nothing here parses Python. Odd text can exhaust the parser, so the choice among the pieces is
made in the sandbox, by sandbox/inside/assemble.py.
"""

import re
from collections.abc import Iterator
from operator import length_hint
from typing import NamedTuple

from pytest_thinkbudget.grading.sandbox.inside.assemble import CODE_LINE

_OPENING = re.compile(r"(?<!`)(`{3,}+|^[ \t]*+~{3,}+)[ \t]*+([\w+#-]*+)[^`]*+$")
_ONE_LINE = re.compile(r"(?<!`)```(?:python3?|py)?[ \t]*+([^`]++)```")
_WRAPPER = re.compile(
    r"^</?(?:code|answer|solution|response)>|</(?:code|answer|solution|response)>$"
)
_NOT_PYTHON = frozenset({"bash", "sh", "shell", "console", "json", "output", "pycon"})


class Pieces(NamedTuple):
    fenced: tuple[str, ...]
    unfenced: str  # code mixed with prose; empty where the fences plainly hold all the code


def code_pieces(reply: str) -> Pieces:
    lines = re.split(r"\r\n?|\n", reply.removeprefix("\ufeff"))
    # An unindented fence inside a string is either part of it, or ends a block that left the string
    # open. Both readings are offered, and the one that compiles is chosen.
    blocks, unfenced = _split(lines, strings_hold_fences=False)
    blocks = sorted(blocks + _split(lines, strings_hold_fences=True)[0])
    # A reply that loops repeats its blocks.
    fenced = tuple(reversed(dict.fromkeys(block for _, block in reversed(blocks))))
    return Pieces(fenced, unfenced if not fenced or CODE_LINE.search(unfenced) else "")


def _split(all_lines: list[str], *, strings_hold_fences: bool) -> tuple[list[tuple[int, str]], str]:
    """The blocks, each after a number that orders them by their ends, and the text outside."""
    blocks: list[tuple[int, str]] = []
    outside: list[str] = []
    lines = iter(all_lines)
    for line in lines:
        if one_line := _ONE_LINE.search(line):
            blocks.append((-length_hint(lines), one_line[1]))
            outside.append(line)
        elif opening := _OPENING.search(line):
            outside.append(line[: opening.start()])
            block = "\n".join(_until_closed(lines, opening[1].strip(), strings_hold_fences))
            if block.strip() and opening[2].lower() not in _NOT_PYTHON:
                blocks.append((-length_hint(lines), block.strip("\n")))
        else:
            outside.append(_WRAPPER.sub("", line))
    return blocks, "\n".join(outside).strip("\n")


def _until_closed(lines: Iterator[str], fence: str, strings_hold_fences: bool) -> Iterator[str]:
    """A block's lines. An indented fence inside a triple-quoted string is part of the code."""
    quote: str | None = None
    for line in lines:
        is_fence = line.lstrip().startswith(fence)
        if is_fence and (quote is None or (line.startswith(fence) and not strings_hold_fences)):
            break
        if quote is None and line.rstrip().endswith(fence) and "#" not in line:
            yield line.rstrip().rstrip(fence[0])
            break
        for mark in re.findall(r"\"\"\"|'''", line):
            if quote in (None, mark):
                quote = None if quote else mark
        yield line
