"""Reads a short answer in words."""

import hashlib
import re
import unicodedata

from pytest_thinkbudget.grading.statements import (
    MAX_STATEMENT_CHARACTERS,
    last_lines,
    statements,
    unstyled,
)

MAX_SHOWN_CHARACTERS = 200

_TYPOGRAPHY = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2212", "''\"\"--")
_BOLD = re.compile(r"\*\*([^*]+)\*\*")
_COPULA = re.compile(r" (?:is|are|was|were):? |: ")
_DOUBT = re.compile(r"(?i)\b(?:not|no|never|neither|or|if)\b|n't|\?")


def normalized(text: str) -> str:
    """Without case, spacing, emphasis, quotes around it, or a closing full stop."""
    text = unicodedata.normalize("NFKC", unstyled(text)).translate(_TYPOGRAPHY).casefold()
    text = " ".join(text.replace("**", "").split())
    return text.lstrip("*_`\"' ").rstrip("*_`\"'.!。 ") or text


def text_readings(reply: str) -> list[str]:
    """What the reply may be giving as its answer, normalized, the likeliest first."""
    stated = statements(reply)
    lines = last_lines(reply)
    if stated:
        readings = [stated[0].text, *_parts(stated[0].text)]
    elif lines:
        opening = reply.strip().partition("\n")[0][:MAX_STATEMENT_CHARACTERS]
        # "Paris", then an explanation, is a common form. "Sure!" is not an answer.
        leads = len(opening.split()) <= 3 < len(lines[0].split())
        readings = [opening] if leads and not opening.rstrip("* ").endswith((":", "!")) else []
        readings += [*_parts(lines[0]), lines[0]]
    else:
        readings = []
    return [text for text in map(normalized, [*readings, reply]) if text]


def _parts(sentence: str) -> list[str]:
    """The parts of a sentence that can stand for the whole of it."""
    if verdict := re.match(r"(?i)\W{0,3}(yes|no|true|false)\W{0,2}[,.!:;] (?!or\b)", sentence):
        return [verdict[1]]
    sentence = re.split(r"(?<=\w{3}[.!]) |,? (?:because|since) ", sentence)[0]
    bold = [text for text in _BOLD.findall(sentence) if not text.endswith(":")]
    subject, *rest = _COPULA.split(sentence.replace("**", ""))
    parts = bold if len(bold) == 1 else []
    parts += rest[-1:]
    if len(rest) == 1 and rest[0].startswith("the "):  # "Paris is the capital"
        parts.append(subject)
    return [part for part in [*parts, sentence] if not _DOUBT.search(sentence.replace(part, ""))]


def same_text(reading: str, gold: str) -> bool:
    return reading.removeprefix("the ") == normalized(gold).removeprefix("the ")


def shortened(text: str) -> str:
    """Short enough for a record, and still equal only for equal texts."""
    if len(text) <= MAX_SHOWN_CHARACTERS:
        return text
    digest = hashlib.sha256(ascii(text).encode()).hexdigest()[:12]
    return f"{text[:MAX_SHOWN_CHARACTERS]}... #{digest}"
