"""Reads the number that a reply gives as its answer: the whole value, or nothing."""

import re

from pytest_thinkbudget.grading.spellings import plain_values
from pytest_thinkbudget.grading.statements import OR, Statement, last_lines, statements
from pytest_thinkbudget.tasks.numerals import NUMBER, number_text, parse_number

_LEAD_IN = re.compile(
    r"(?i)(?:[\s*_`\"'$€£¥~≈({\[]|\\[(\[]|\\approx|about|approximately|exactly"
    r"|etwa|ungefähr|aproximadamente|environ|de|大?约)*"
)
_ALTERNATIVE = re.compile(
    rf"(?i)[\s*$%}}),]{{0,6}}(?:{OR}|to|bis|à|到|至)(?: maybe| perhaps| possibly)?[\s*$]{{0,4}}"
)
_LOOSE_SIGN = re.compile(r"^[-\u2212](?: |\\[,;! ])+")
_BOLD = re.compile(r"\*\*([^*]+)\*\*")
_ASIDE = re.compile(r"\([^()]*(?:[A-Za-z]{3}|[^\W\x00-\xff]{2})[^()]*\)|(?:,| and) not \S+")
_EQUALS = re.compile(r"=|≈|\\approx")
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
    rf"|(?:[\d)}}π]|pi|\b[b-z]) ?{_OPERATOR})[ ({{]*\Z|\d[:.,]\Z"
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


def read_number(reply: str, prompt: str = "") -> str | None:
    """The last number stated as the answer, or else the one that the reply concludes with.

    The gold answer plays no part. The prompt does: a number repeated from it is seldom the answer.
    """
    stated = statements(reply)
    has_decimal_point = re.search(r"\d\.\d\d?(?!\d)|\b0\.\d", reply)
    european = not has_decimal_point and any(statement.european for statement in stated)
    for statement in stated:
        text = plain_values(_LOOSE_SIGN.sub("-", statement.text), prompt, european=european)
        if statement.boxed and NUMBER.search(text):
            return _boxed_number(text)
        if (word := text.strip("*. ").lower()) in _WORDS:
            return str(_WORDS.index(word))
        first = NUMBER.search(text)
        if first and _LEAD_IN.fullmatch(text, 0, first.start()):
            return _stated_number(text, first)
        if re.match(rf"[-*$ ]*(?:\\\( ?)?{_SYMBOL}", text) and not _EQUALS.search(text):
            return None
    passage = stated[0].passage if stated else ""
    for line in last_lines(passage) + last_lines(reply):
        if number := _concluding_number(plain_values(line, prompt, european=european), prompt):
            return _whole(number)
    return None


def number_in(statement: Statement) -> str | None:
    """The number with which a statement begins."""
    text = plain_values(statement.text, european=statement.european)
    first = NUMBER.search(text)
    return _stated_number(text, first) if first else None


def _whole(number: re.Match[str]) -> str | None:
    text, (start, end) = number.string, number.span()
    is_operand = number["minus"] and re.search(r"\d \Z", text[:start])
    if is_operand or _BEFORE.search(text, max(0, start - 24), start) or _AFTER.match(text, end):
        return None
    return number_text(number)


def _boxed_number(text: str) -> str | None:
    result = _ASIDE.sub("", _EQUALS.split(text)[-1])
    numbers = {parse_number(part) for part in result.split(", ")}
    if None in numbers:  # a unit may stand beside the number, but a formula may not
        is_formula = _BOXED_FORMULA.search(result)
        numbers = set() if is_formula else set(map(_whole, NUMBER.finditer(result)))
    return numbers.pop() if len(numbers) == 1 else None


def _stated_number(text: str, first: re.Match[str]) -> str | None:
    sentence = re.split(r"[.,;] |(?<![\\\w])[a-z]{2}| \(", text[first.start() :])[0]
    if _EQUALS.search(sentence):  # the answer is 6 * 2 = 12
        return _whole(NUMBER.search(_EQUALS.split(sentence)[-1]) or first)
    alternative = _ALTERNATIVE.match(text, first.end())
    second = NUMBER.match(text, alternative.end()) if alternative else None
    is_precision = second and re.match(r" (?:decimal|sig|d\.?p|place)", text[second.end() :])
    if second and not is_precision and number_text(second) != number_text(first):
        return None
    may_be_factorial = text.startswith("!", first.end())
    return None if may_be_factorial else _whole(first)


def _concluding_number(line: str, prompt: str) -> re.Match[str] | None:
    for bold in reversed(_BOLD.findall(line)):
        if not bold.endswith(":") and (number := _concluding_number(bold, prompt)):
            return number
    sentences = [part for part in re.split(r"(?<=[.!?]) ", line) if NUMBER.search(part)]
    if not sentences:
        return None
    sentence = sentences[-1]
    if NUMBER.search(without_asides := _ASIDE.sub("", sentence)):
        sentence = without_asides
    *working, result = _EQUALS.split(sentence)
    if working and (match := NUMBER.search(result)):
        return match
    numbers = list(NUMBER.finditer(sentence))
    given = {number_text(match) for match in NUMBER.finditer(plain_values(prompt))}
    return ([number for number in numbers if number_text(number) not in given] or numbers)[-1]
