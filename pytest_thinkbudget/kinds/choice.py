"""Choices among lettered options. The value is the letter."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from string import ascii_uppercase as LETTERS
from typing import Self

from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.kinds.golds import final_answer, written_answers
from pytest_thinkbudget.kinds.numerals import ascii_signs
from pytest_thinkbudget.kinds.question import ProbeForm, Question
from pytest_thinkbudget.kinds.statements import (
    AND,
    CHINESE,
    OR,
    is_denied,
    is_withdrawn,
    last_lines,
    statements,
    unstyled,
)
from pytest_thinkbudget.kinds.text import normalized

CHOICE_FORM = 'End your reply with "The answer is (X)", where X is the letter of your choice.'

_SHOWN_LETTER = re.compile(r"(?<!\S)(?:\(([A-Za-z])\)|([A-Za-z])(?:\)|[.:](?=\s)))")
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


class Letter(str):
    """A stored gold that is another option's text too. A task can be built again from it."""


class ChoiceQuestion(Question):
    kind = noun = "choice"
    parts = ("answer", "function", "choices")
    probe_form = ProbeForm("The answer is (", ")", 2)
    example = '"Which is a mammal?", choices=["trout", "whale"]'
    _stub_form = "The answer is ({})."

    @staticmethod
    def is_shown_by(prompt: str) -> bool:
        return bool(shown_choices(prompt))

    def completed(self) -> Self:
        if not (choices := self.choices or shown_choices(self.prompt)):
            raise ThinkBudgetError("a choice task needs `choices`. Give a list of 2 to 26 options.")
        lettered = list(zip(LETTERS, choices, strict=False))
        listing = "\n".join(f"{letter}. {choice}" for letter, choice in lettered)
        if listing in self.prompt or all(_shows(self.prompt, *pair) for pair in lettered):
            return replace(self, choices=choices)
        return replace(self, choices=choices, prompt=f"{self.prompt}\n\n{listing}\n\n{CHOICE_FORM}")

    def golds(self, written: object) -> list[str]:
        if isinstance(written, Letter):
            return [written]
        answers = written_answers(written)
        return [
            self._letter(each if each in self.choices else final_answer(each)) for each in answers
        ]

    def read(self, reply: str) -> str | None:
        """The letter last stated as the answer. A statement of several letters chooses none."""
        options = dict(zip(LETTERS, map(normalized, self.choices), strict=False))
        for statement in statements(reply):
            if statement.boxed and _FORMULA.match(_bare(statement.text)):
                letters = _quoted_letters(statement.text, options)
            else:
                letters = _stated_letters(statement.text, options)
            if letters:
                return _only(letters | _listed_letters(statement.paragraph, options))
        return _unstated_letter(last_lines(reply), options)

    def _letter(self, gold: str) -> str:
        letters = list(LETTERS[: len(self.choices)])
        pairs = zip(letters, self.choices, strict=True)
        by_text = {choice.casefold(): letter for letter, choice in pairs}
        named = by_text.get(gold.casefold())
        if (letter := gold.strip("().").upper()) in letters:
            if named in (None, letter):
                return (
                    letter if by_text.get(letter.casefold(), letter) == letter else Letter(letter)
                )
            raise ThinkBudgetError(
                f"`answer` is {gold!r}, which is both a letter and the text of option {named}. "
                f"Write ({letter}) or ({named}), or for a file give --think-fields "
                "answer_letter=COLUMN or answer_text=COLUMN."
            )
        is_repeated = [choice.casefold() for choice in self.choices].count(gold.casefold()) > 1
        if named and not is_repeated and gold not in map(str, range(len(self.choices) + 1)):
            return named
        raise ThinkBudgetError(
            f"`answer` is {gold[:40]!r}. Give the right choice's letter, A to {letters[-1]}, or "
            "for a file --think-fields answer_text=COLUMN, answer_from_0=COLUMN or "
            "answer_from_1=COLUMN."
        )

    def _wrong_values(self, gold: str) -> Sequence[str]:
        return LETTERS[: len(self.choices)]


def without_letters(options: list[str]) -> list[str]:
    """`(A)9` and `A. 9` are lettered, and `A.D. 9` is not."""
    labelled = [
        re.fullmatch(rf"(?is)\(?{letter}(?:\) *|[.:] +|\.(?![a-z]))(.+)", option)
        for letter, option in zip(LETTERS, options, strict=False)
    ]
    return [match[1] for match in labelled if match] if all(labelled) else options


def shown_choices(prompt: str) -> tuple[str, ...]:
    """The last options in a text that are lettered from A. The last one ends with its line."""
    lists: list[list[re.Match[str]]] = [[]]
    for shown in _SHOWN_LETTER.finditer(prompt):
        position = LETTERS.index((shown[1] or shown[2]).upper())
        if position == 0:
            lists.append([shown])
        elif position == len(lists[-1]) and shown[0].isupper() == lists[-1][0][0].isupper():
            lists[-1].append(shown)
    letters = next((letters for letters in reversed(lists) if len(letters) > 1), None)
    if letters is None:
        return ()
    texts = [prompt[shown.end() : following.start()] for shown, following in pairwise(letters)]
    texts.append(prompt[letters[-1].end() :].lstrip().partition("\n")[0])
    choices = tuple(map(str.strip, texts))
    return choices if all(choices) else ()


def are_shown_letters(golds: Sequence[str], prompt: str) -> bool:
    if not all(re.fullmatch(r"\(?[A-Za-z][.)]{0,2}", gold) for gold in golds):
        return False
    return all(gold.strip("().").upper() in LETTERS[: len(shown_choices(prompt))] for gold in golds)


def _shows(prompt: str, letter: str, choice: str) -> bool:
    shown = re.finditer(rf"(?i)\b{letter} ?[.):\]-]\W{{0,3}}?\s*", prompt)
    return any(prompt.startswith(choice, each.end()) for each in shown)


def _unstated_letter(lines: list[str], options: dict[str, str]) -> str | None:
    """The one letter that the reply endorses, ends by naming, or sets on a line of its own."""
    if not lines:
        return None
    sentence = re.split(r"(?<=\w{3}[.!?]) ", lines[-1])[-1]
    headed = [_heading_letter(line, options) for line in lines]
    offered = [(at, _endorsed_letters(_bare(line), options)) for at, line in enumerate(lines)]
    is_list = len(set().union(*headed)) > 1  # It goes through the options.
    if not is_list:
        offered += [(at, headed[at]) for at in _prominent(lines)]
    if not (_DENIAL.search(sentence) or (is_list and headed[-1] and sentence == lines[-1])):
        offered.append((len(lines) - 1, _named_letters(_NAMED, sentence, options)))
    if (letter := _only(set().union(*(letters for _, letters in offered)))) is None:
        return None
    place = max(at for at, letters in offered if letters)
    *before, after = re.split(rf"\b{letter}\b", lines[place], maxsplit=1)
    lead, sequel = "\n".join(lines[:place] + before), "\n".join([after, *lines[place + 1 :]])
    return None if is_denied(lead) or is_withdrawn(sequel) else letter


def _prominent(lines: list[str]) -> Iterator[int]:
    """The first line, the last, and those that a colon leads up to."""
    yield from (0, len(lines) - 1)
    yield from (at for at, line in enumerate(lines[:-1], 1) if line.rstrip("* ").endswith(":"))


def _listed_letters(text: str, options: dict[str, str]) -> set[str]:
    """Those of a bare list, in which each option runs straight into the next one's letter."""
    listed = [normalized(each).rstrip(",;") for each in shown_choices(_bare(text))[:2]]
    return {"A", "B"} if listed and listed == list(options.values())[:2] else set()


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


def _heading_letter(line: str, options: dict[str, str]) -> set[str]:
    """The choice that a line is, or that it is headed by."""
    heading = re.match(r"\(?([A-Z]|[a-z](?=[.)]?$))(?:[.):](?: |$)|$| - )", _bare(line))
    if heading and heading[1].upper() in options:
        return {heading[1].upper()}
    return _quoted_letters(line, options)
