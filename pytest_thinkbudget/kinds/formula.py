"""Formulas, in LaTeX or plain text. Two are the same if math-verify finds them equal."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, Self

from pytest_thinkbudget.kinds import algebra
from pytest_thinkbudget.kinds.golds import final_answer, written_answers
from pytest_thinkbudget.kinds.latex import FUNCTIONS, known_unit, plain_latex
from pytest_thinkbudget.kinds.number import number_in, read_number
from pytest_thinkbudget.kinds.numerals import ascii_signs, parse_number
from pytest_thinkbudget.kinds.question import ProbeForm, Question
from pytest_thinkbudget.kinds.statements import (
    AND,
    CHINESE,
    MAX_STATEMENT_CHARACTERS,
    OR,
    Statement,
    is_denied,
    is_withdrawn,
    joins,
    sentences,
    statements,
)
from pytest_thinkbudget.workers import Workers

CPU_SECONDS = 5.0

# math-verify's own time limit needs the main thread, and counts wall time.
_WORKERS = Workers(algebra.prepare, "install math-verify again")

# How gold answers that are formulas look.
_DELIMITED = re.compile(r"\$\$?[^$]+\$\$?(?:,? ?\$[^$]+\$)*\.?|\\\(.+\\\)|\\\[.+\\\]", re.DOTALL)
_COMMAND = re.compile(
    rf"(?<!:)\\(?:{FUNCTIONS}|[dt]?frac|binom|infty|pm|cdot|times|circ|cup|in|[lg]eq?|neq?|left"
    r"|begin|overline|alpha|beta|theta|lambda|(?:text|math)[a-z]*(?= ?\{)|mbox)(?![A-Za-z])"
)
_LATEX_WORDS = re.compile(r"\\(?:text[a-z]*|mbox|mathrm) ?\{[^{}]*\}|\\[A-Za-z]+")
# Small letters only, and none that stands apart from a number: B-52 and 5 m/s are not formulas.
_ALGEBRA = re.compile(rf"(?:{FUNCTIONS}|[a-z](?![a-z]{{2}})|\d(?! [a-z])|[-+*/=^ .,(){{}}√π²³])++")
_OPERATION = re.compile(
    r"[\w)}]\^[-\w({]|[√π]|sqrt\(|[\d)] ?\*? ?pi\b|\bpi ?/|[a-z)][²³](?= ?[-+])"
    r"|(?<![a-z])[a-z]\)? ?(?:[+=*] ?[-\w(]|[-/] ?\d)|\d ?[-+=*/] ?\d*[a-z](?![a-z])"
)
_POINT = re.compile(r"(?!\(\d{1,3}(?:,\d{3})+\)|\[.*\])[(\[] ?-?[\d./]+(?:, ?-?[\d./]+)+ ?[)\]]")

# How replies give them.
_INLINE = re.compile(r"(?<!\\)\$+(.+?)(?<!\\)\$+|\\\((.+?)\\\)|\\\[(.+?)\\\]")
_DECIMAL = re.compile(r"-?\d*\.?\d+\.?")
_PLAIN_NUMBER = re.compile(r"-?\d{1,100}")
_PROSE = re.compile(  # where a formula that has no delimiters ends
    rf"""
      (?<!\S)(?!(?:{FUNCTIONS}|[AaPp]\.?[Mm])\b)
      (?:\(?[^\W\d_]{{2,}}(?![\w(^])(?!\ [-+=/*]\ )|[aAI](?=\ [a-z]{{2}}))(?![^{{}}]*\}})
    | [{CHINESE}](?![^{{}}]*\}}) | (?<!\.[Mm])(?<!\\right)\.(?:\s|$) | \s\u2014
    | \s\((?=[^)]*=|[\d.]+\ ?[-+*/x\u00d7]\ ?\d)  # a sum in brackets is the working
    """,
    re.VERBOSE,
)
_JOINED = re.compile(rf",? (?:{OR}|{AND}) (?=[-\d\\(√π]|[a-z] ?=)")
_WORDED_OPERATOR = re.compile(r"(?:plus|minus|times|over|divided|squared|cubed|root|to the)\b")
_CONTRAST = re.compile(r"(?:, | and )(?:not|rather than|instead of) .*")


class FormulaQuestion(Question):
    kind, noun = "math", "formula"
    probe_form = ProbeForm("The answer is \\boxed{", "}", 24)
    example = '"Expand (x + 1)^2."'
    _stub_form = "The answer is \\boxed{{{}}}."

    def golds(self, written: object) -> list[str]:
        """One that is a box from its start is kept so, since math-verify reads that."""
        answers = written_answers(written)
        return [a if a.lstrip("$").startswith("\\boxed") else final_answer(a) for a in answers]

    def in_the_form_of(self, golds: Sequence[str]) -> Self:
        units = {plain_latex(gold).unit for gold in golds}
        return replace(self, unit=units.pop()) if len(units) == 1 else self

    def read(self, reply: str) -> str | None:
        if (written := _written_formula(reply)) is None:
            return None
        formula = plain_latex(written)
        if formula.clock or formula.base or formula.half_of_day:
            return " ".join(filter(None, [formula.clock or formula.latex, formula.half_of_day]))
        is_plain = _PLAIN_NUMBER.fullmatch(formula.latex)
        value = (
            str(int(formula.latex))
            if is_plain
            else _in_worker(algebra.standard_form, formula.latex)
        )
        has_other_unit = value and self.unit and formula.unit not in (None, self.unit)
        return f"{value} \\text{{{formula.unit}}}" if has_other_unit else value

    def same(self, value: str, other: str) -> bool | None:
        """The first may leave out the second's "p.m." or base, as it may a unit."""
        ours, theirs = plain_latex(value), plain_latex(other)
        halves = {ours.half_of_day, theirs.half_of_day} - {None}
        if len(halves) > 1 or ours.base not in (None, theirs.base):
            return False
        if self.unit and ours.unit not in (None, theirs.unit):
            return None  # Units are not converted.
        if ours.clock and theirs.clock:
            return ours.clock == theirs.clock
        if _PLAIN_NUMBER.fullmatch(ours.latex) and _PLAIN_NUMBER.fullmatch(theirs.latex):
            return int(ours.latex) == int(theirs.latex)
        is_equal: bool = ours.latex == theirs.latex
        return is_equal or bool(_in_worker(algebra.are_equal, ours.latex, theirs.latex))

    def _wrong_values(self, gold: str) -> Sequence[str]:
        return ["7919", "7927", "7933", "7937"]


def is_formula(gold: str) -> bool:
    """LaTeX, algebra such as 2x+1, or a point. Not a date, a score or a path."""
    if len(gold) > MAX_STATEMENT_CHARACTERS:
        return False
    if _DELIMITED.fullmatch(gold) or _POINT.fullmatch(gold):
        return True
    if _COMMAND.search(gold):
        return not re.search(r"[A-Za-z]{2} [A-Za-z]{2}", _LATEX_WORDS.sub("", gold))
    return bool(_ALGEBRA.fullmatch(gold) and _OPERATION.search(gold))


def _in_worker(function: Callable[..., Any], *formulas: str) -> Any:
    if (result := _remembered(function, *formulas)) is TimeoutError:
        raise TimeoutError
    return result


@lru_cache(maxsize=4096)
def _remembered(function: Callable[..., Any], *formulas: str) -> Any:
    """A reply recurs at each budget, and one that takes too long must not do so each time."""
    try:
        return _WORKERS.run(function, *formulas, cpu_seconds=CPU_SECONDS)
    except TimeoutError:
        return TimeoutError


def _written_formula(reply: str) -> str | None:
    """The formula last stated as the answer, or else the one that the reply concludes with."""
    stated = statements(reply)
    for statement in stated:
        if statement.boxed:
            return statement.text
        formula, rest = _opening_formula(statement.text)
        # In "Answer: $P$ has area 5" the first formula is only the subject.
        if formula and (re.search(r"\d", formula) or not re.match(r" ?[a-z]", rest)):
            return _with_its_words(formula, rest, statement)
        if formula := _closing_formula(statement.text):
            return formula
    passage = sentences(stated[0].paragraph if stated else reply)
    *earlier, last = [None, *map(_offered_formula, passage)]
    shown = [last] if last else map("".join, _INLINE.findall("".join(passage[-1:])))
    if all(map(_DECIMAL.fullmatch, shown)):  # as in a sentence with no formula at all
        # In "It is 3x^2. Here n = 3." the number only explains the formula.
        opening = _closing_formula(passage[0]) if passage[1:] else ""
        return None if opening and not parse_number(opening.strip("$. ")) else read_number(reply)
    # A step of the working has an equals sign. Another formula that has none is a rival.
    has_rival = earlier[-1:] not in ([], [None], [last]) and "=" not in "".join(passage[-2:])
    return None if has_rival else last


def _offered_formula(sentence: str) -> str | None:
    """The one that a sentence is, or ends with, or has as its only one."""
    sentence = _CONTRAST.sub("", sentence).replace("**", "").rstrip(". ")
    inline = list(_INLINE.finditer(sentence))
    if not re.search(r"(?<![\\a-zA-Z])[a-zA-Z]{2,} ", _INLINE.sub("", sentence)):
        formula, _ = _opening_formula(sentence)
    else:
        formula = _closing_formula(sentence)
    # Of several, an equation that ends the sentence is its result: "We have ..., so $x = 7$".
    is_result = inline[1:] and inline[-1].end() == len(sentence) and "=" in inline[-1][0]
    is_result = is_result and not joins(sentence[inline[-2].end() : inline[-1].start()])
    if not formula and (len(inline) == 1 or is_result):
        formula = inline[-1][inline[-1].lastindex or 0].strip()
    lead, found, sequel = sentence.rpartition(formula) if formula else ("", "", "")
    return None if not formula or (found and is_denied(lead)) or is_withdrawn(sequel) else formula


def _opening_formula(text: str) -> tuple[str, str]:
    """The formula or list of formulas with which the text begins, and the text after it."""
    text = re.sub(r"\*\*|`|^(?:equal to|exactly) ", "", ascii_signs(text)).strip()
    formulas: list[str] = []
    end = 0
    for inline in _INLINE.finditer(text):
        between = text[end : inline.start()]
        if not (joins(between) if formulas else not between):
            break
        formulas.append(inline[inline.lastindex or 0].strip())
        end = inline.end()
    if formulas:
        return ", ".join(dict.fromkeys(formulas)), text[end:]
    text = _JOINED.sub(", ", text)
    prose = _PROSE.search(text)
    end = prose.start() if prose else len(text)
    return text[:end].removesuffix("\\]").rstrip("$,;:- ").lstrip("$"), text[end:]


def _closing_formula(sentence: str) -> str:
    """The formula in a sentence that ends like "the area is 9"."""
    *subject, end = re.split(r" (?:is|are|equals) ", _CONTRAST.sub("", sentence))
    formula, rest = _opening_formula(end)
    return formula if subject and not rest.strip("., ") else ""


def _with_its_words(formula: str, rest: str, statement: Statement) -> str | None:
    """Words after a formula may change its value: "3 over 4", "2 million"."""
    if _WORDED_OPERATOR.match(rest.lstrip()):
        return None
    is_number = parse_number(formula) or (statement.european and re.fullmatch(r"[-\d.,]+", formula))
    if is_number and "/" not in formula and "\\" not in formula:
        number = number_in(statement)
        formula = formula if number == parse_number(formula) else number or ""
    unit = known_unit(rest)
    return f"{formula} \\text{{{unit}}}" if formula and unit else formula or None
