"""Reads the number that a reply gives as its answer."""

import re

from pytest_thinkbudget.grading.statements import last_lines, statements, unstyled
from pytest_thinkbudget.tasks.numerals import NUMBER, number_text, parse_number, plain_numerals

_LEAD_IN = re.compile(r"(?i)(?:[\s*_`\"'$€£¥~≈({\[]|\\[(\[]|\\approx|about|approximately|exactly)*")
_ALTERNATIVE = re.compile(r"(?i)[\s*$%}),]{0,6}(?:or|to)(?: maybe| perhaps| possibly)?[\s*$]{1,4}")
_BOLD = re.compile(r"\*\*([^*]+)\*\*")
_ASIDE = re.compile(r"\([^()]*[A-Za-z]{3}[^()]*\)")
_FORMULA = re.compile(r"\\(?:sqrt|pi|[dt]?frac)|\d ?[-+*/^] ?[{(]?\d|\d!")
_EQUALS = re.compile(r"=|≈|\\approx")
_SCALES = {"thousand": "e3", "million": "e6", "billion": "e9"}
_SCALE = re.compile(rf"(?<=\d) ({'|'.join(_SCALES)})\b")
_SMALL_NUMBERS = "zero one two three four five six seven eight nine ten eleven twelve"
_WORDS = _SMALL_NUMBERS.split()


def read_number(reply: str, prompt: str = "") -> str | None:
    """The last number stated as the answer, or else the one that the reply concludes with.

    The gold answer plays no part. The prompt does: a number repeated from it is seldom the answer.
    """
    stated = statements(reply)
    for statement in stated:
        text = _plain(statement.text, prompt)
        if statement.boxed and NUMBER.search(text):
            return _boxed_number(text)
        if (word := text.strip("*. ").lower()) in _WORDS:
            return str(_WORDS.index(word))
        first = NUMBER.search(text)
        if first and _LEAD_IN.fullmatch(text, 0, first.start()):
            return _stated_number(text, first)
    passage = stated[0].passage if stated else ""
    for line in last_lines(passage) + last_lines(reply):
        if number := _concluding_number(_plain(line, prompt), prompt):
            return number
    return None


def _plain(text: str, prompt: str) -> str:
    def exponent(scale: re.Match[str]) -> str:
        is_the_unit = re.search(rf"(?i)\b(?:in|many) {scale[1]}", prompt)
        return "" if is_the_unit else _SCALES[scale[1]]

    return _SCALE.sub(exponent, plain_numerals(unstyled(text)))


def _boxed_number(text: str) -> str | None:
    result = _ASIDE.sub("", _EQUALS.split(text)[-1])
    numbers = {parse_number(part) for part in result.split(", ")}
    if None in numbers:  # a unit may stand beside the number, but a formula may not
        numbers = (
            set() if _FORMULA.search(result) else set(map(number_text, NUMBER.finditer(result)))
        )
    return numbers.pop() if len(numbers) == 1 else None


def _stated_number(text: str, first: re.Match[str]) -> str | None:
    sentence = re.split(r"[.,;] |(?<![\\\w])[a-z]{2}| \(", text[first.start() :])[0]
    if _EQUALS.search(sentence):  # the answer is 6 * 2 = 12
        result = NUMBER.search(_EQUALS.split(sentence)[-1])
        return number_text(result or first)
    alternative = _ALTERNATIVE.match(text, first.end())
    second = NUMBER.match(text, alternative.end()) if alternative else None
    is_precision = second and re.match(r" (?:decimal|sig|d\.?p|place)", text[second.end() :])
    if second and not is_precision and number_text(second) != number_text(first):
        return None
    whole = parse_number(sentence.rstrip("*. "))
    return whole or (None if _FORMULA.search(sentence, len(first[0]) - 1) else number_text(first))


def _concluding_number(line: str, prompt: str) -> str | None:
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
        return number_text(match)
    numbers = [number_text(match) for match in NUMBER.finditer(sentence)]
    given = {number_text(match) for match in NUMBER.finditer(plain_numerals(prompt))}
    return ([number for number in numbers if number not in given] or numbers)[-1]
