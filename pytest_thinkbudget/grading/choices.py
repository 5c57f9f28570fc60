"""Reads the letter that a reply chooses."""

import re
from collections.abc import Sequence
from itertools import pairwise
from string import ascii_uppercase as LETTERS

from pytest_thinkbudget.grading.spellings import ascii_signs
from pytest_thinkbudget.grading.statements import (
    AND,
    CHINESE,
    MAX_STATEMENT_CHARACTERS,
    OR,
    last_lines,
    statements,
    unstyled,
)
from pytest_thinkbudget.grading.text import normalized

_DECORATION = re.compile(r"[*_`$\"「」]|\\boxed|\\[()\[\]]|[{}]")
_LETTER = re.compile(
    rf"""
    (?i:(?:(?:most\ )?likely|probably|therefore|clearly|thus|both|either),?\ )?
    (?i:(?:the|la|le|el|die)\ )?
    (?i:(?:option|choice|letter|opción|letra|lettre|réponse|antwort|buchstabe)s?:?\ |选项\ ?)?
    (?:
        [(\[【](?P<bracketed>[A-Za-z])[)\]】](?!-\w)
      | (?P<small>[a-z])(?=[.)]?$|\))
        # Not the pronoun, the article, or the start of a word, formula or abbreviation.
      | (?!I\ (?!is\b|or\b|because\b)[a-z]
          |A\ (?!(?:is|because|since|as|{OR}|{AND}|ist|weil|es|porque|est|car|parce)\b)[a-z])
        \(?(?P<bare>[A-Z])
        (?![^\W{CHINESE}]|['\u2019]|\)?-\w|\.\w|\(\w\)|\ ?=)\)?
    )
    """,
    re.VERBOSE,
)
_JOIN = re.compile(
    rf"(?i:,? ?(?:and/or|{OR}|{AND}|&)(?: maybe| possibly| perhaps)?(?: |(?<=[{CHINESE}])))"
    r"| ?[/+|、] ?|[,;] ?| (?=\(?[A-Z]\)?(?:\.?$| \(?[A-Z]\b))"
)
_HEDGE = re.compile(r"[^.()]{1,60} or (?=\([A-Z]\))")  # "(A) red or (B) green"
_NAMED = re.compile(r"\(([A-Z])\)|\b(?i:option|choice) ([A-Z])\b|\*\*([A-Z])(?:[.):] |[.)]?\*\*)")
_PICKED = re.compile(
    r"\bI(?:'d|'ll|'m| would| will| am)? (?:go(?:ing)? with|choose|pick|select|say) "
    r"|(?:\bIt|\b(?:think|believe|[Ss]o) it)(?: must be| is|'s) |\bMy (?:choice|pick) is "
    r"|\b(?:Ich wähle|Richtig ist|Elijo|Je choisis) |(?<!不)选择?"
)
_PRAISED = re.compile(
    r"(?:^|(?<=[.,:] )|(?<=\b[Ss]o )|(?<=[Oo]ption )|(?<=选项))\(?([A-Z])\)? ?(?:is (?:the )?"
    r"(?:correct|right|best|answer)|ist (?:richtig|korrekt)|es (?:la )?correct|est correct|是?正确)"
)
_FORMULA = re.compile(r"[A-Z](?![.):,;]| - ).*[=^<>∝≈\\+/]")  # in a box, and not "B. x + 1"
_DENIAL = re.compile(r"(?i)\b(?:not|incorrect|wrong|none|cannot)\b|n't")


def read_choice(reply: str, choices: Sequence[str]) -> str | None:
    """The letter last stated as the answer. A statement of several letters chooses none."""
    options = dict(zip(LETTERS, map(normalized, choices), strict=False))
    for statement in statements(reply):
        if statement.boxed and _FORMULA.match(_bare(statement.text)):
            letters = _quoted_letters(statement.text, options)
        else:
            letters = _stated_letters(statement.text, options)
        if letters:
            return _only(letters)
    lines = last_lines(reply)
    if not lines:
        return None
    sentence = re.split(r"(?<=\w{3}[.!?]) ", lines[0])[-1]
    named = set() if _DENIAL.search(sentence) else _named_letters(_NAMED, sentence, options)
    endorsed = {letter for line in lines for letter in _endorsed_letters(_bare(line), options)}
    if named or endorsed:
        return _only(named & endorsed if named and endorsed else named | endorsed)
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
    spaced = re.sub(r"\\q?quad|\\[,;: ]|\\\\", " ", unstyled(ascii_signs(text)))
    return " ".join(_DECORATION.sub("", spaced).split())


def _stated_letters(text: str, options: dict[str, str]) -> set[str]:
    bare = _bare(text)
    quoted = _quoted_letters(text, options)
    letters: set[str] = set()
    position = 0
    while match := _LETTER.match(bare, position):
        if letters and re.match(r" (?:is|are|would|does)\b", bare[match.end() :]):
            break  # "(B), and (C) is wrong"
        letters.add(letter := match[match.lastgroup or 0].upper())
        if normalized(bare[match.end() :].lstrip(",.:- ")) == options.get(letter):
            break  # the option's own text, whatever letters are in it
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


def _named_letters(form: re.Pattern[str], line: str, options: dict[str, str]) -> set[str]:
    return {"".join(groups) for groups in form.findall(line)} & options.keys()


def _endorsed_letters(line: str, options: dict[str, str]) -> set[str]:
    """As in "I would pick B" and "B is correct"."""
    picked = (_stated_letters(line[lead.end() :], options) for lead in _PICKED.finditer(line))
    return _named_letters(_PRAISED, line, options).union(*picked) & options.keys()


def _label(line: str, options: dict[str, str]) -> set[str]:
    """The choice that a line is, or that it is headed by."""
    label = re.match(r"\(?([A-Z]|[a-z](?=[.)]?$))(?:[.):](?: |$)|$| - )", _bare(line))
    if label and label[1].upper() in options:
        return {label[1].upper()}
    return _quoted_letters(line, options)
