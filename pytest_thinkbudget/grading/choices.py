"""Reads the letter that a reply chooses."""

import re
from collections.abc import Sequence
from itertools import pairwise
from string import ascii_uppercase as LETTERS

from pytest_thinkbudget.grading.statements import (
    MAX_STATEMENT_CHARACTERS,
    last_lines,
    statements,
    unstyled,
)
from pytest_thinkbudget.grading.text import normalized

_DECORATION = re.compile(r"[*_`$\"]|\\boxed|\\[()\[\]]|[{}]")
_LETTER = re.compile(
    r"""
    (?i:(?:most\ likely|probably|therefore|clearly|thus|both|either),?\ )?
    (?i:(?:option|choice|letter)s?:?\ )?
    (?:
        [(\[](?P<bracketed>[A-Za-z])[)\]]
      | (?P<small>[a-z])(?=[.)]?$|\))
        # Not the pronoun, the article, or the start of a word, formula or abbreviation.
      | (?!I\ (?!is\b|or\b|because\b)[a-z]|A\ (?!is\b|or\b|and\b|because\b|since\b|as\b)[a-z])
        \(?(?P<bare>[A-Z])(?![\w'\u2019]|[-.]\w|\ ?=)\)?
    )
    """,
    re.VERBOSE,
)
_JOIN = re.compile(r"(?i),? (?:and/or|or|and|&)(?: maybe| possibly| perhaps)? | ?/ ?|, ?")
_HEDGE = re.compile(r"[^.()]{1,60} or (?=\([A-Z]\))")  # "(A) red or (B) green"
_NAMED = re.compile(r"\(([A-Z])\)|\b(?i:option|choice) ([A-Z])\b|\*\*([A-Z])(?:[.):] |[.)]?\*\*)")
_DENIAL = re.compile(r"(?i)\b(?:not|incorrect|wrong|none|cannot)\b|n't")


def read_choice(reply: str, choices: Sequence[str]) -> str | None:
    """The letter last stated as the answer. A statement of several letters chooses none."""
    options = dict(zip(LETTERS, map(normalized, choices), strict=False))
    for statement in statements(reply):
        if letters := _stated_letters(statement.text, options):
            return _only(letters)
    lines = last_lines(reply)
    if not lines:
        return None
    sentence = re.split(r"(?<=\w{3}[.!?]) ", lines[0])[-1]
    if not _DENIAL.search(sentence) and (named := _named_letters(sentence, options)):
        return _only(named)
    # With no statement, a reply may still set its choice on a line of its own: the first, the
    # last, or one that a colon leads up to. One that lists several has chosen none.
    opening = reply.lstrip()[:MAX_STATEMENT_CHARACTERS].partition("\n")[0]
    led_up_to = [line for line, before in pairwise(lines) if before.rstrip("* ").endswith(":")]
    if len({letter for line in [opening, *lines] for letter in _label(line, options)}) > 1:
        return None
    return _only(
        {letter for line in [opening, lines[0], *led_up_to] for letter in _label(line, options)}
    )


def _only(letters: set[str]) -> str | None:
    return next(iter(letters)) if len(letters) == 1 else None


def _bare(text: str) -> str:
    return _DECORATION.sub("", unstyled(text)).strip()


def _stated_letters(text: str, options: dict[str, str]) -> set[str]:
    bare = _bare(text)
    quoted = _quoted_letters(text, options)
    letters: set[str] = set()
    position = 0
    while match := _LETTER.match(bare, position):
        if letters and re.match(r" (?:is|are|would|does)\b", bare[match.end() :]):
            break  # "(B), and (C) is wrong"
        letters.add(match[match.lastgroup or 0].upper())
        join = _JOIN.match(bare, match.end()) or _HEDGE.match(bare, match.end())
        if not join:
            break
        position = join.end()
    if quoted and len(bare) > 4:  # the option "E. coli" is not option E
        return quoted if not quoted & letters else letters
    return letters if letters & options.keys() else quoted


def _quoted_letters(text: str, options: dict[str, str]) -> set[str]:
    said = normalized(text)
    return {letter for letter, option in options.items() if option == said}


def _named_letters(line: str, options: dict[str, str]) -> set[str]:
    return {"".join(groups) for groups in _NAMED.findall(line)} & options.keys()


def _label(line: str, options: dict[str, str]) -> set[str]:
    """The choice that a line is, or that it is headed by."""
    label = re.match(r"\(?([A-Z]|[a-z](?=[.)]?$))(?:[.):](?: |$)|$| - )", _bare(line))
    if label and label[1].upper() in options:
        return {label[1].upper()}
    return _quoted_letters(line, options)
