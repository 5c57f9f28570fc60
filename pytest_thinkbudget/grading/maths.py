"""Reads a formula from a reply, and compares it with the gold one."""

import re
from functools import lru_cache

from pytest_thinkbudget.grading.latex import plain_latex
from pytest_thinkbudget.grading.numbers import number_in, read_number
from pytest_thinkbudget.grading.spellings import ascii_signs
from pytest_thinkbudget.grading.statements import (
    AND,
    CHINESE,
    OR,
    Statement,
    joins,
    last_lines,
    statements,
)
from pytest_thinkbudget.grading.workers import Workers
from pytest_thinkbudget.tasks.formulas import FUNCTIONS
from pytest_thinkbudget.tasks.numerals import parse_number

CPU_SECONDS = 5.0

# math-verify's own time limit needs the main thread, and counts wall time.
_WORKERS = Workers("formula_worker.py", "install math-verify again")
_INLINE = re.compile(r"(?<!\\)\$+(.+?)(?<!\\)\$+|\\\((.+?)\\\)|\\\[(.+?)\\\]")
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
_DENIED = re.compile(r"\b(?:not|rather than|instead of) .*")


def compare_formula(reply: str, gold: str | None) -> tuple[str | None, bool]:
    """The reply's formula in a standard form, if it has one, and whether it equals the gold one.

    Raises TimeoutError for a formula that takes too long.
    """
    written = read_formula(reply)
    if written is None:
        return None, False
    formula, marks = plain_latex(written)
    gold, gold_marks = plain_latex(gold) if gold else (None, {})
    compared: tuple[str | None, bool] | None
    if _PLAIN_NUMBER.fullmatch(formula) and _PLAIN_NUMBER.fullmatch(gold or "0"):
        compared = formula, gold is not None and int(formula) == int(gold)
    elif "clock" in marks and "clock" in gold_marks:
        compared = formula, True
    else:
        compared = _compared_by_math_verify(formula, gold)
    if compared is None:
        raise TimeoutError
    value, equal = compared
    # A reply may leave out "p.m." or the base, as it may a unit, but not give another.
    agrees = all(marks.get(kind, mark) == mark for kind, mark in gold_marks.items())
    agrees = agrees and ("base" in gold_marks or "base" not in marks)
    parts = [] if "clock" in marks else [value and (parse_number(value) or value)]
    extracted = " ".join(filter(None, [*parts, *sorted(marks.values())]))
    return extracted or None, (equal or formula == gold) and agrees


@lru_cache(maxsize=4096)
def _compared_by_math_verify(formula: str, gold: str | None) -> tuple[str | None, bool] | None:
    """The standard form, if it parses, and whether it equals the gold; None if time ran out."""
    reply = _WORKERS.ask(formula, gold, cpu_seconds=CPU_SECONDS)
    return None if reply is None else (reply[0], reply[1])


def read_formula(reply: str) -> str | None:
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
    for line in last_lines(stated[0].passage if stated else reply)[:1]:
        line = _DENIED.sub("", line)
        if inline_formulas := _INLINE.findall(line):
            return "".join(inline_formulas[-1]).strip()
        words = line.replace("**", "").rstrip("$. ")
        if not re.search(r"(?<![\\a-zA-Z])[a-zA-Z]{2,} ", words):
            return words.strip("$ ") or None
        if (formula := _closing_formula(words)) and parse_number(formula) is None:
            return formula
    return read_number(reply)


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
    *subject, end = re.split(r" (?:is|are|equals) ", _DENIED.sub("", sentence))
    formula, rest = _opening_formula(end)
    return formula if subject and not rest.strip("., ") else ""


def _with_its_words(formula: str, rest: str, statement: Statement) -> str | None:
    """Words after a formula may change its value: "3 over 4", "2 million"."""
    if _WORDED_OPERATOR.match(rest.lstrip()):
        return None
    is_number = parse_number(formula) or (statement.european and re.fullmatch(r"[-\d.,]+", formula))
    if is_number and "/" not in formula and "\\" not in formula:
        number = number_in(statement)
        return formula if number == parse_number(formula) else number
    return formula
