"""Numbers. One is read whole or not at all, and compared by value."""

import re
import sys
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple, Self

from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.kinds.golds import final_answer, written_answers
from pytest_thinkbudget.kinds.numerals import NUMBER, number_text, parse_number, plain_values
from pytest_thinkbudget.kinds.question import ProbeForm, Question
from pytest_thinkbudget.kinds.statements import (
    OR,
    Statement,
    is_denied,
    is_withdrawn,
    sentences,
    statements,
)
from pytest_thinkbudget.kinds.units import is_known, split_unit, unit_after

_LEAD_IN = re.compile(
    r"(?i)(?:[\s*_`\"'$€£¥~≈({\[]|\\[(\[]|\\approx|about|approximately|exactly|actually"
    r"|equal to|therefore|thus"
    r"|etwa|ungefähr|aproximadamente|environ|de|大?约)*"
)
_ALTERNATIVE = re.compile(
    rf"(?i)[\s*$%}}),]{{0,6}}(?:{OR}|to|bis|à|到|至)(?: maybe| perhaps| possibly)?[\s*$]{{0,4}}"
)
_LOOSE_SIGN = re.compile(r"^[-\u2212](?: |\\[,;! ])+")
_BOLD = re.compile(r"\*\*[^*]*[^*:]\*\*")  # With a colon it would be a heading.
_CHECKING = re.compile("(?i)check|verif|✓")
_CONCLUDING = re.compile(
    r"(?i)\W*(?:(?:so|therefore|thus|hence|in total|altogether|also|daher|donc|por)\b|所以|因此)"
)
_ASIDE = re.compile(r"\([^()]*(?:[A-Za-z]{3}|[^\W\x00-\xff]{2})[^()]*\)|(?:,| and) not \S+")
_EQUALS = re.compile(r"=|≈|\\approx| equals ")
_SMALL_NUMBERS = "zero one two three four five six seven eight nine ten eleven twelve"
_WORDS = _SMALL_NUMBERS.split()

# What makes the number beside it a part of some larger value.
_SYMBOL = (
    r"(?:[√∛π∞±]|\\(?:[dt]?frac|binom|infty|pm|overline)"
    r"|\\?(?<![A-Za-z])(?:sqrt|pi|ln|log|exp|sin|cos|tan)(?![A-Za-z]))"
)
_OPERATOR = r"(?:[-+*/x÷]|\\div|plus|times|over|divided by|分之)"
_BEFORE = re.compile(
    rf"(?:{_SYMBOL}(?:_\S{{1,4}}|\[\d\])?|[\^_]\{{|\^|\}}\{{|\broot of"
    rf"|(?:[\d)}}π]|pi|\b[b-z][²³]?) ?{_OPERATOR})[ ({{]*\Z|\d[:.,]\Z"
)
_AFTER = re.compile(
    rf"""\)?\ ?(?:\\,)?(?:{_SYMBOL}|\^(?!\{{?(?:\\circ|st|nd|rd|th|o\b))|squared|cubed)
    | \ ?{_OPERATOR.replace(" ", "[ ]")}\ ?[({{$]?(?:\d|{_SYMBOL}|[a-z](?<!/[a-z])\b(?<![ ]a))
    | [:.,]\d|\.?_\{{?\d|\.?\\(?:overline|bar|dot)|e\d|(?:[MB]|bn)\b
    | \ and\ (?:a|one|two|three)[-\ ](?:half|third|quarter)
    | [abefijknqruvwxyz](?![A-Za-z])  # a variable, since it is no common unit
    """,
    re.VERBOSE,
)
_BOXED_FORMULA = re.compile(  # any command but those of layout and units
    rf"{_SYMBOL}|\d!|[<>≤≥]|\\(?!(?:circ|degree|mu|Omega|euro|pounds|text[a-z]*|q?quad|left|right"
    r"|displaystyle|[Ll]arge|bf|rm|boxed)\b)[A-Za-z]"
)


class NumberQuestion(Question):
    kind = noun = "number"
    parts = ("answer", "function", "unit")
    probe_form = ProbeForm("The answer is \\boxed{", "}", 10)
    example = '"What is 17 + 25?"'
    _stub_form = "The answer is {}."

    def golds(self, written: object) -> list[str]:
        return [_gold_number(final_answer(each)) for each in written_answers(written)]

    def asking_for(self, written: object) -> Self:
        units = units_of([final_answer(each) for each in written_answers(written)])
        if len(units := units | ({unit_after(self.unit) or self.unit} if self.unit else set())) > 1:
            raise ThinkBudgetError(f"it has the units {' and '.join(sorted(units))}. Keep one.")
        return replace(self, unit=units.pop()) if units else self

    def read(self, reply: str) -> str | None:
        """Where a unit is wanted, a number in another one keeps it."""
        if (number := _stated_or_concluded(reply, self.prompt)) is None:
            return None
        unit = self.unit and _other_unit(number, self.unit)
        return f"{number.value} {unit}" if unit else number.value

    def same(self, value: str, other: str) -> bool | None:
        """Units are not converted, so 500 cents may or may not be 5 dollars."""
        (ours, _, unit), (theirs, _, their_unit) = value.partition(" "), other.partition(" ")
        if unit == their_unit:
            return ours == theirs
        return False if ours == theirs and is_known(unit or their_unit) else None

    def _wrong_values(self, gold: str) -> Sequence[str]:
        return [str(int(Fraction(gold)) + step) for step in (2, -3, 10, 7919)]


def is_number(gold: str) -> bool:
    number, _ = split_unit(gold)
    return not re.fullmatch(r"0\d+", gold) and parse_number(number) is not None  # 02134 is not 2134


def units_of(golds: Sequence[str]) -> set[str]:
    return {unit for _, unit in map(split_unit, golds) if unit}


def _gold_number(gold: str) -> str:
    if (number := parse_number(split_unit(gold)[0])) is None:
        raise ThinkBudgetError(f"`answer` is {gold[:40]!r}. Give a number, as in 1250.5.")
    return number


class _Found(NamedTuple):
    """A number, and the text on each side of it."""

    value: str
    before: str = ""
    after: str = ""


def _other_unit(number: _Found, wanted: str) -> str | None:
    """Beside a sign such as $, only a known word is a unit: "$5 profit" is in dollars."""
    sign = re.search(r"([$€£¥])(?!.*\$)\Z", number.before)
    is_latex = number.before.count("$") % 2 and re.match(r"[^$\d]{0,20}\$(?!\d)", number.after)
    after = number.after.replace("$", "", 1) if is_latex else number.after
    word = unit_after(re.sub(r"\^\{?\\circ\}? ?", "°", re.sub(r"\\[,;: )\]]|~", " ", after)))
    if sign and not is_latex and not (word and is_known(word)):
        word = sign[1]
    # Degrees may leave out their scale.
    return None if word in (None, wanted) or (word == "°" and wanted[0] == "°") else word


def read_number(reply: str, prompt: str = "") -> str | None:
    number = _stated_or_concluded(reply, prompt)
    return number.value if number else None


def _stated_or_concluded(reply: str, prompt: str) -> _Found | None:
    """The last statement that holds a number decides. With none, the reply's conclusion does."""
    stated = statements(reply)
    has_decimal_point = re.search(r"\d\.\d\d?(?!\d)|\b0\.\d", reply)
    european = not has_decimal_point and any(statement.european for statement in stated)

    def plain(text: str) -> str:
        return plain_values(text, prompt, european=european)

    passages = []
    for statement in stated:
        text = plain(_LOOSE_SIGN.sub("-", statement.text))
        if statement.boxed and NUMBER.search(text):
            return _boxed_number(text, plain(statement.passage[:100]))
        if (word := text.strip("*. ").lower()) in _WORDS:
            return _Found(str(_WORDS.index(word)))
        first = NUMBER.search(text)
        # What stands under a heading may be the working, with the result further down.
        is_working = statement.is_heading and (_EQUALS.search(text) or len(text.split()) > 4)
        if first and _LEAD_IN.fullmatch(text, 0, first.start()) and not is_working:
            return _stated_number(text, first)
        if re.match(rf"[-*$ ]*(?:\\\( ?)?{_SYMBOL}", text) and not _EQUALS.search(text):
            return None
        if first or (statement.is_heading and re.search(r"\d", statement.passage)):
            passages.append(statement.passage)
            if statement.opens_line:  # unlike a remark that "the answer is based on 2 months"
                break
    passage = passages[-1] if passages else reply
    return _conclusion([plain(each) for each in sentences(passage)], prompt)


def number_in(statement: Statement) -> str | None:
    """The number with which a statement begins."""
    text = plain_values(statement.text, european=statement.european)
    first = NUMBER.search(text)
    number = _stated_number(text, first) if first else None
    return number.value if number else None


def _whole(number: re.Match[str]) -> _Found | None:
    text, (start, end) = number.string, number.span()
    is_operand = number["minus"] and re.search(r"\d \Z", text[:start])
    if is_operand or _BEFORE.search(text, max(0, start - 24), start) or _AFTER.match(text, end):
        return None
    digits = number.start("digits" if number["digits"] else "top")
    return _Found(number_text(number), text[:digits], text[end:])


def _boxed_number(text: str, following: str) -> _Found | None:
    """Its unit may stand in the box, or after it."""
    result = _ASIDE.sub("", _EQUALS.split(text)[-1])
    numbers = [_whole(each) for each in NUMBER.finditer(result)]
    is_formula = _BOXED_FORMULA.search(result)
    values = {parse_number(part) for part in result.split(", ")}
    if None in values:  # a unit may stand beside the number, but a formula may not
        values = set() if is_formula else {number.value if number else None for number in numbers}
    if len(values) != 1 or (value := values.pop()) is None:
        return None
    _, before, after = numbers[0] or _Found(value)
    return _Found(value, before, after if after.strip() else following.lstrip("$"))


def _stated_number(text: str, first: re.Match[str]) -> _Found | None:
    sentence = re.split(r"[.,;] |(?<![\\\w])(?!equals)[a-z]{2}| \(", text[first.start() :])[0]
    if _EQUALS.search(sentence):  # the answer is 6 * 2 = 12
        results = _result(text, first.start(), first.start() + len(sentence))
        return _whole(results[0] if results else first)
    may_be_factorial = text.startswith("!", first.end())
    return None if may_be_factorial or _is_hedged(first) else _whole(first)


def _is_hedged(first: re.Match[str]) -> bool:
    """Whether "or" or "to" joins another number to it."""
    text = first.string
    joined = _ALTERNATIVE.match(text, first.end())
    second = NUMBER.match(text, joined.end()) if joined else None
    if second is None or re.match(r" (?:decimal|sig|d\.?p|place)", text[second.end() :]):
        return False
    return number_text(second) != number_text(first)


def _conclusion(passage: list[str], prompt: str) -> _Found | None:
    """The number that the last sentence with any puts forward, if it has no rival.

    The new numbers of earlier sentences are rivals, unless the reply shows that they were only its
    working: this one is its last result, or its only bold number, or follows a "so".
    """
    given = {number_text(match) for match in NUMBER.finditer(plain_values(prompt))}
    places = [at for at, sentence in enumerate(passage) if NUMBER.search(sentence)]
    if not places:
        return None
    *earlier, last = (_without_asides(passage[at]) for at in places)
    offered = _offered(last, given)
    number, value = offered[-1], number_text(offered[-1])
    sequel = " ".join([last[number.end() :], *passage[places[-1] + 1 :]])
    if is_denied(last[: number.start()]) or is_withdrawn(sequel) or _values(offered) != {value}:
        return None
    if any(_is_hedged(each) for each in NUMBER.finditer(last)):
        return None
    numbers = (each for sentence in earlier for each in NUMBER.finditer(sentence))
    others = _values([each for each in numbers if not is_denied(each.string[: each.start()])])
    results = [each for sentence in (*earlier, last) for each in _result(sentence)]
    bold = [each for sentence in (*earlier, last) for each in _bold(sentence)]
    is_marked = (
        _CONCLUDING.match(last)
        or _values(bold) == {value}
        or (_values(results[-1:]) == {value} and not _CHECKING.search(" ".join(passage[-2:])))
    )
    return _whole(number) if is_marked or others <= {value, *given} else None


def _without_asides(sentence: str) -> str:
    bare = _ASIDE.sub("", sentence)
    return bare if NUMBER.search(bare) else sentence


def _offered(sentence: str, given: set[str]) -> list[re.Match[str]]:
    """Its bold numbers, or else its result, or else those that the question does not have."""
    numbers = _bold(sentence) or _result(sentence) or list(NUMBER.finditer(sentence))
    return [number for number in numbers if number_text(number) not in given] or numbers


def _bold(sentence: str) -> list[re.Match[str]]:
    spans = [bold.span() for bold in _BOLD.finditer(sentence)]
    return [
        number
        for start, end in spans
        for number in _result(sentence, start, end) or NUMBER.finditer(sentence, start, end)
    ]


def _result(sentence: str, start: int = 0, end: int = sys.maxsize) -> list[re.Match[str]]:
    """The number after the last equals sign, if there is one."""
    signs = list(_EQUALS.finditer(sentence, start, end))
    number = NUMBER.search(sentence, signs[-1].end(), end) if signs else None
    return [number] if number else []


def _values(numbers: list[re.Match[str]]) -> set[str]:
    return set(map(number_text, numbers))
