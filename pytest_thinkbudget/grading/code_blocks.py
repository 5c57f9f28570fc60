"""Finds the pieces of a reply that may be code, in linear time.

Nothing here parses Python. Odd text can exhaust the parser, so the choice among the pieces is
made in the sandbox, by sandbox/inside/assemble.py.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

_OPENING = re.compile(r"(?<!`)(`{3,}+|^[ \t]*+~{3,}+)[ \t]*+([\w+#-]*+)[^`]*+$")
_ONE_LINE = re.compile(r"(?<!`)```(?:python3?|py)?[ \t]*+([^`]++)```")
_WRAPPER = re.compile(
    r"^</?(?:code|answer|solution|response)>|</(?:code|answer|solution|response)>$"
)
_CODE_LINE = re.compile(
    r"^[ \t]*+(?:(?:async )?def \w++ ?\(|class \w++[(:]|return\b)", re.MULTILINE
)
_NOT_PYTHON = frozenset({"bash", "sh", "shell", "console", "json", "output", "pycon"})


class Pieces(NamedTuple):
    fenced: tuple[str, ...]
    unfenced: str  # code mixed with prose; empty where the fences plainly hold all the code


def code_pieces(reply: str) -> Pieces:
    fenced: list[str] = []
    outside: list[str] = []
    lines = iter(re.split(r"\r\n?|\n", reply.removeprefix("\ufeff")))
    for line in lines:
        if one_line := _ONE_LINE.search(line):
            fenced.append(one_line[1])
            outside.append(line)
        elif opening := _OPENING.search(line):
            outside.append(line[: opening.start()])
            block = "\n".join(_until_closed(lines, opening[1].strip()))
            if block.strip() and opening[2].lower() not in _NOT_PYTHON:
                fenced.append(block.strip("\n"))
        else:
            outside.append(_WRAPPER.sub("", line))
    unfenced = "\n".join(outside).strip("\n")
    distinct = reversed(dict.fromkeys(reversed(fenced)))  # a reply that loops repeats its blocks
    return Pieces(tuple(distinct), unfenced if not fenced or _CODE_LINE.search(unfenced) else "")


def _until_closed(lines: Iterator[str], fence: str) -> Iterator[str]:
    """A block's lines. A fence inside a triple-quoted string is part of the code."""
    quote: str | None = None
    for line in lines:
        is_fence = line.lstrip().startswith(fence)
        # An unindented fence closes the block even so: the string may have been left open.
        if is_fence and (quote is None or line.startswith(fence)):
            break
        if quote is None and line.rstrip().endswith(fence) and "#" not in line:
            yield line.rstrip().rstrip(fence[0])
            break
        for mark in re.findall(r"\"\"\"|'''", line):
            if quote in (None, mark):
                quote = None if quote else mark
        yield line
