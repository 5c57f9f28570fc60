"""What a gold answer is, from the way it is written."""

import re
from collections.abc import Mapping, Sequence
from string import ascii_uppercase as LETTERS

from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.tasks.formulas import FUNCTIONS, closing_brace
from pytest_thinkbudget.tasks.numerals import parse_number

MAX_FORMULA_CHARACTERS = 1_000

LETTER = re.compile(r"\(?([A-Za-z])[.)]{0,2}")

_LAST_LINE = re.compile(r"(?<!#)#### ?([^\n#]+)\Z")
_BOX = re.compile(r"\\(?:boxed|fbox)(?: ?\{| (\w+))")
_JSON = re.compile(r'\s*(?:\[\s*)?\{\s*"[^"]*"\s*:')
_DELIMITED = re.compile(r"\$\$?[^$]+\$\$?(?:,? ?\$[^$]+\$)*\.?|\\\(.+\\\)|\\\[.+\\\]", re.DOTALL)
_COMMAND = re.compile(
    rf"(?<!:)\\(?:{FUNCTIONS}|[dt]?frac|binom|infty|pm|cdot|times|circ|cup|in|[lg]eq?|neq?|left"
    r"|begin|overline|alpha|beta|theta|lambda|(?:text|math)[a-z]*(?= ?\{)|mbox)(?![A-Za-z])"
)
_LATEX_WORDS = re.compile(r"\\(?:text[a-z]*|mbox|mathrm) ?\{[^{}]*\}|\\[A-Za-z]+")
_PROSE = re.compile(r"[A-Za-z]{2} [A-Za-z]{2}")
# Small letters only, and none that stands apart from a number: B-52 and 5 m/s are not formulas.
_ALGEBRA = re.compile(rf"(?:{FUNCTIONS}|[a-z](?![a-z]{{2}})|\d(?! [a-z])|[-+*/=^ .,(){{}}√π²³])++")
_OPERATION = re.compile(
    r"[\w)}]\^[-\w({]|[√π]|sqrt\(|[\d)] ?\*? ?pi\b|\bpi ?/|[a-z)][²³](?= ?[-+])"
    r"|(?<![a-z])[a-z]\)? ?(?:[+=*] ?[-\w(]|[-/] ?\d)|\d ?[-+=*/] ?\d*[a-z](?![a-z])"
)
_POINT = re.compile(r"(?!\(\d{1,3}(?:,\d{3})+\)|\[.*\])[(\[] ?-?[\d./]+(?:, ?-?[\d./]+)+ ?[)\]]")


def final_answer(gold: str) -> str:
    r"""A worked solution ends in `#### 42`, as GSM8K's do, or has a \boxed{} answer, as MATH's."""
    if boxes := dict.fromkeys(_content(gold, box) for box in _BOX.finditer(gold)):
        gold = ", ".join(boxes)
    last_line = _LAST_LINE.search(gold)
    if not (final := (last_line[1] if last_line else gold).strip()) or is_boxed(final):
        raise ThinkBudgetError("`answer` has a box that is empty, or in another. Give the value.")
    return final


def is_boxed(gold: str) -> bool:
    return bool(_BOX.search(gold))


def _content(gold: str, box: re.Match[str]) -> str:
    if box[1]:
        return box[1]
    rest = gold[box.end() : box.end() + MAX_FORMULA_CHARACTERS]
    if (length := closing_brace(rest)) is None:
        raise ThinkBudgetError("`answer` has a box that is never closed. Add the }.")
    return rest[:length].strip()


def is_json(gold: object) -> bool:
    """An object, or a list that holds objects or lists."""
    if isinstance(gold, str):
        return bool(_JSON.match(gold))
    if isinstance(gold, list | tuple):
        return any(isinstance(item, Mapping | list | tuple) for item in gold)
    return isinstance(gold, Mapping)


def is_number(gold: str) -> bool:
    return not re.fullmatch(r"0\d+", gold) and parse_number(gold) is not None  # 02134 is not 2134


def is_formula(gold: str) -> bool:
    """LaTeX, algebra such as 2x+1, or a point. Not a date, a score or a path."""
    if len(gold) > MAX_FORMULA_CHARACTERS:
        return False
    if _DELIMITED.fullmatch(gold) or _POINT.fullmatch(gold):
        return True
    if _COMMAND.search(gold):
        return not _PROSE.search(_LATEX_WORDS.sub("", gold))
    return bool(_ALGEBRA.fullmatch(gold) and _OPERATION.search(gold))


def gold_number(gold: str) -> str:
    if (number := parse_number(gold)) is None:
        raise ThinkBudgetError(f"`answer` is {gold[:40]!r}. Give a number, as in 1250.5.")
    return number


def gold_letter(gold: str, choices: Sequence[str]) -> str:
    letters = list(LETTERS[: len(choices)])
    if (letter := gold.strip("().").upper()) in letters:
        return letter
    named = [
        letter
        for letter, choice in zip(letters, choices, strict=True)
        if gold.casefold() == choice.casefold()
    ]
    could_be_position = gold in map(str, range(len(choices) + 1))
    if len(named) == 1 and not could_be_position:
        return named[0]
    raise ThinkBudgetError(
        f"`answer` is {gold[:40]!r}. Give the right choice's letter, A to {letters[-1]}."
    )
