"""Reads a short answer in words."""

import hashlib
import re
import unicodedata

from pytest_thinkbudget.grading.statements import (
    CHINESE,
    MAX_STATEMENT_CHARACTERS,
    OR,
    last_lines,
    statements,
    unstyled,
)

MAX_SHOWN_CHARACTERS = 200
MAX_STATED_WORDS = 6  # in a short answer after "Answer:"
MAX_BARE_WORDS = 3  # in one that nothing marks as the answer

_TYPOGRAPHY = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2212", "''\"\"--")
_BOLD = re.compile(r"\*\*([^*]+)\*\*")
_COPULA = re.compile(r" (?:is|are|was|were):? |: |(?<!不)是| (?:ist|est?) |(?<=\b[Ii]t)['\u2019]s ")
_DOUBT = re.compile(r"(?i)\b(?:not|no|never|neither|or|if|nicht|pas)\b|n't|\?")
_REMARK = re.compile(
    r" \(|\uff08| [-\u2013] | ?\u2014|; (?=\S+ \S+ )| \[(?=\d+\])"
    r"|[,:] (?=(?:not|the|an?|which|as|d(?:ie|er|as)|l[ae]|el|une?) )"
    r"|,? (?:because|since|weil|porque|parce) |\uff0c(?=因为|不是)|。(?=.)|(?<=\w{3}[.!]) "
)
_SECOND_THOUGHT = re.compile(
    rf"(?i)\b(?:{OR}|maybe|perhaps|possibly|no|wait|actually|wrong|incorrect)\b|或|\?"
)
_WORD = re.compile(rf"[{CHINESE}]{{1,2}}|[^\s{CHINESE}]+")
_CHATTER = re.compile(r"^(?:it|let|sorry)\b|(?:^|, )i\b[ ']| or |\?")


def normalized(text: str) -> str:
    """Without case, spacing, emphasis, quotes around it, or a closing full stop."""
    text = unicodedata.normalize("NFKC", unstyled(text)).translate(_TYPOGRAPHY).casefold()
    text = " ".join(text.replace("**", "").split())
    return text.lstrip("*_`\"'«„「《 ").rstrip("*_`\"'»」》.!。 ") or text


def text_readings(reply: str) -> tuple[list[str], bool]:
    """What the reply may be giving as its answer, normalized, the likeliest first.

    And whether one of them is a short answer. A sentence may be right in other words.
    """
    stated = statements(reply)
    lines = last_lines(reply)
    if stated:
        text = stated[0].text
        readings = [*_before_remark(text), text, *_parts(text)]
    elif lines:
        opening = reply.strip().partition("\n")[0][:MAX_STATEMENT_CHARACTERS]
        # "Paris", then an explanation, is a common form. "Sure!" is not an answer.
        leads = len(opening.split()) <= 3 < len(lines[0].split())
        readings = [opening] if leads and not opening.rstrip("* ").endswith((":", "!")) else []
        # In "Lima (Peru) is old" the sentence goes on, and Lima is only its subject.
        head = [] if re.search(r"\) \w|, .*, ", lines[0]) else _before_remark(lines[0])
        readings += [*_parts(lines[0]), *head, lines[0]]
    else:
        readings = []
    is_sign_off = not stated and len(lines) > 1 and lines[0].endswith(("!", "?"))
    most_words = MAX_STATED_WORDS if stated else MAX_BARE_WORDS
    is_short = not is_sign_off and any(_is_short(text, most_words) for text in readings or [reply])
    return [text for text in map(normalized, [*readings, reply]) if text], is_short


def _is_short(text: str, most_words: int) -> bool:
    text = normalized(text).removeprefix("the ")
    return len(_WORD.findall(text)) <= most_words and not _CHATTER.search(text)


def _before_remark(text: str) -> list[str]:
    """`Lima` in `Lima (not Cusco)` or `Lima - a port`. A remark that doubts it must stay."""
    answer, *remark = _REMARK.split(text, maxsplit=1)
    return [answer] if remark and not _SECOND_THOUGHT.search(remark[0]) else []


def _parts(sentence: str) -> list[str]:
    """The parts of a sentence that can stand for the whole of it."""
    if verdict := re.match(r"(?i)\W{0,3}(yes|no|true|false)\W{0,2}[,.!:;] (?!or\b)", sentence):
        return [verdict[1]]
    sentence = re.split(r"(?<=\w{3}[.!]) |,? (?:because|since) ", sentence)[0]
    bold = [text for text in _BOLD.findall(sentence) if not text.endswith(":")]
    subject, *rest = _COPULA.split(sentence.replace("**", ""))
    parts = bold if len(bold) == 1 else []
    parts += [*_before_remark(rest[-1]), rest[-1]] if rest else []
    if len(rest) == 1 and rest[0].startswith("the "):  # "Paris is the capital"
        parts.append(subject)
    head = next(iter(_before_remark(sentence)), sentence)
    return [part for part in [*parts, sentence] if not _DOUBT.search(head.replace(part, ""))]


def same_text(reading: str, gold: str) -> bool:
    return reading.removeprefix("the ") == normalized(gold).removeprefix("the ")


def shortened(text: str) -> str:
    """Short enough for a record, and still equal only for equal texts."""
    if len(text) <= MAX_SHOWN_CHARACTERS:
        return text
    digest = hashlib.sha256(ascii(text).encode()).hexdigest()[:12]
    return f"{text[:MAX_SHOWN_CHARACTERS]}... #{digest}"
