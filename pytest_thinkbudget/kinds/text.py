"""Short answers in words, which may come from a closed set of labels."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.kinds.golds import written_answers
from pytest_thinkbudget.kinds.question import ProbeForm, Question
from pytest_thinkbudget.kinds.statements import (
    CHINESE,
    MAX_STATEMENT_CHARACTERS,
    OR,
    is_denied,
    is_withdrawn,
    last_lines,
    statements,
    unstyled,
)

MAX_STATED_WORDS = 6  # in a short answer after "Answer:"
MAX_BARE_WORDS = 3  # in one that nothing marks as the answer
MOST_INFERRED_LABELS = 200

_TYPOGRAPHY = str.maketrans("\u2018\u2019\u201c\u201d\u2010\u2013\u2212", "''\"\"---")
_EMOJI = re.compile("[\u2600-\u27bf\u2b50\ufe0f\u200d\U0001f300-\U0001faff]")
_BOLD = re.compile(r"(?<![\w*])\*\*(?=\S)(.+?)(?<=\S)\*\*(?![\w*])")
# Only pairs wrap a text, so the signs of `char*`, `_id` and `__init__` are their own.
_WRAPPER = re.compile(
    r"""(?P<mark>\*+|`+|\$+|["']|_(?!_))(?P<paired>.+)(?P=mark)
      | [«„「《](?P<quoted>.+)[»"」》] | \\\((?P<inline>.+)\\\) | \#+\ (?P<heading>.+)
      | \[(?P<bracketed>[^\W\d]{2}[\w\ -]*)\] | (?P<sentence>.*[^\W_].*?)[.!。]
      | \{\ ?"[^"]+"\ ?:\ ?(?P<field>"[^"]+")\ ?\} | <(?P<tag>\w+)>(?P<tagged>.+)</(?P=tag)>""",
    re.VERBOSE,
)
# These may be a part of any other text, but not of a label that is known without them.
_LABEL_WRAPPER = re.compile(r"[(\[{<【](.+)[)\]}>】]|__(.+)__|[->*•] (.+)|(.+)[,;:]")
_FENCE = re.compile(r"(?m)^[ \t]*```\w*[ \t]*$")
_REMARK = re.compile(
    r" \(|\uff08| \[(?=\d+\])|(?:[,;] | [-\u2013] | ?\u2014 ?)"
    r"(?=(?:not|the|an?|which|as|it|this|d(?:ie|er|as)|l[ae]|el|une?) )"
    r"|,? (?:because|since|weil|porque|parce) |\uff0c(?=因为|不是)|。(?=.)|(?<=\w{3}[.!]) "
    r"|(?i:(?<=\Ano)|(?<=\Ayes)|(?<=\Atrue)|(?<=\Afalse))[,.!;] "
)
_ASIDE = re.compile(r" \([^)]*\) \w|, (?:the|an?|which) (?:[^,]*, |(?:\S+ ){5})")
_COPULA = re.compile(r" (?:is|are|was|were):? |(?<!不)是| (?:ist|est?) |(?<=\b[Ii]t)['\u2019]s ")
_TOPIC = re.compile(
    rf"(?:(?:so|therefore|thus),? )?(?:the|it|this|that|my|d(?:ie|er|as)|l[ae]|el)\b[^,;]*"
    rf"|\w+'s [^,;]*|[{CHINESE}]+"
)
_HEDGE = re.compile(rf"\b(?:{OR}|maybe|perhaps|possibly)\b|或", re.IGNORECASE)
_DOUBT = re.compile(
    rf"(?i)\b(?:not|never|neither|cannot|but|if|nicht|pas)\b|n't|\?|{_HEDGE.pattern}"
    r"|^(?:let|sorry)\b|(?:^|, )i[ ']"
)
_UNIT_GAP = re.compile(r"(?<=\d) (?=[^\W\d])")
_WORD = re.compile(rf"[{CHINESE}]{{1,2}}|[^\s{CHINESE}]+")


@dataclass(frozen=True, kw_only=True)
class TextQuestion(Question):
    is_phrase: bool = False  # the answer is no short text, so none is picked out of a sentence

    kind, noun = "text", "short answer"
    parts = ("answer", "function", "labels")
    probe_form = ProbeForm('The answer is "', '"', 12)
    example = '"Name the capital of Peru."'

    def golds(self, written: object) -> list[str]:
        golds = written_answers(written)
        for gold in golds if self.labels else ():
            if self._label(gold) is None:
                raise ThinkBudgetError(f"`answer` is {gold[:40]!r}. Give one of the `labels`.")
        return golds

    def in_the_form_of(self, golds: Sequence[str]) -> Self:
        are_short = (gold.isalnum() or self.read(gold) == self._spelt(gold) for gold in golds)
        return self if not golds or any(are_short) else replace(self, is_phrase=True)

    def read(self, reply: str) -> str | None:
        stated = next(iter(statements(reply)), None)
        if self.is_phrase:
            return normalized(stated.paragraph if stated else reply)
        if stated is None:
            return self._only_value(_FENCE.sub("", reply), is_stated=False)
        if stated.is_heading:
            return self._only_value(_FENCE.sub("", stated.paragraph), is_stated=True)
        return self._value(stated.text, is_stated=True)

    def same(self, value: str, other: str) -> bool | None:
        """Texts that differ may still mean the same, if one is long or is a part of the other."""
        value, other = (self._spelt(each).removeprefix("the ") for each in (value, other))
        is_equal = _UNIT_GAP.sub("", value) == _UNIT_GAP.sub("", other)
        if is_equal or (self._label(value) and self._label(other)):
            return is_equal
        shorter, longer = sorted(map(_words, (value, other)), key=len)
        is_part = len(shorter) < len(longer) and f" {' '.join(shorter)} " in f" {' '.join(longer)} "
        return None if is_part or len(longer) > MAX_STATED_WORDS else False

    def mistake(self, value: str, gold: str) -> str | None:
        return f"{self._label(gold)} taken for {value}" if self._label(value) else None

    def _only_value(self, passage: str, *, is_stated: bool) -> str | None:
        """The value on the first or the last line, if no line has another or takes it back."""
        if len(passage) < MAX_STATEMENT_CHARACTERS and passage.strip().startswith("{"):
            passage = " ".join(passage.split())
        lines = last_lines(passage) or [passage.strip()[:MAX_STATEMENT_CHARACTERS]]
        values = [self._value(line, is_stated=is_stated) for line in lines]
        if len(lines) > 1:  # Greetings, headings and other words than labels are not answers then.
            values = [
                value if self._label(value or "") or not self._is_aside(line) else None
                for line, value in zip(lines, values, strict=True)
            ]
        value = values[0] or values[-1]
        if value is None or set(values) - {value, None} or any(self._named_labels(passage, value)):
            return None
        place = values.index(value)
        lead, sequel = "\n".join(lines[:place]), "\n".join(["", *lines[place + 1 :]])
        return None if is_denied(lead) or is_withdrawn(sequel) else value

    def _is_aside(self, line: str) -> bool:
        return bool(self.labels) or line.rstrip("* ").endswith((":", "!"))

    def _value(self, line: str, *, is_stated: bool) -> str | None:
        """The short text that a line gives, alone or as in "The capital is Lima, a port"."""
        if label := self._label(line):
            return label
        line = _BOLD.sub(r"\1", line)
        clause, *remark = _REMARK.split(line, maxsplit=1)
        value = self._subject_or_complement(normalized(clause))
        # In "Lima, the capital, is old" the sentence goes on, and Lima is only its subject.
        goes_on = not is_stated and value == normalized(clause) and _ASIDE.match(line, len(clause))
        if value is None or goes_on:
            return None
        sequel = line[len(clause) :]
        has_rival = sequel.startswith(" (") and any(self._named_labels(sequel, value))
        is_hedged = remark and _HEDGE.match(remark[0].removeprefix("no, "))
        if has_rival or is_hedged or is_withdrawn(sequel):
            return None
        if label := self._label(value):
            return label
        most_words = MAX_STATED_WORDS if is_stated else MAX_BARE_WORDS
        is_short = 0 < len(_WORD.findall(value.removeprefix("the "))) <= most_words
        return value if is_short and not _DOUBT.search(value) else None

    def _subject_or_complement(self, clause: str) -> str | None:
        """The side of "X is Y" or "X: Y" that is the answer. The other is what was asked about."""
        if self._label(clause):
            return clause
        key, colon, rest = clause.partition(": ")
        subject, *complements = [key, rest] if colon else _COPULA.split(clause, maxsplit=1)
        if not complements:
            return clause
        complement = normalized(complements[0])
        if _DOUBT.search(subject) or ": " in complement or _COPULA.search(complement):
            return None
        if subject in ("it", "this", "that") or (colon and not complement.startswith("the ")):
            return complement
        if colon or not complement.startswith("the "):
            return complement if _TOPIC.fullmatch(subject) and not colon else None
        if not _TOPIC.fullmatch(subject):
            return normalized(subject)
        asked = set(_words(self.prompt.casefold())) | {"the"}
        new = [side for side in (subject, complement) if not asked.issuperset(_words(side))]
        return new[0] if len(new) == 1 else None

    def _spelt(self, text: str) -> str:
        return (self.read(text) if self.is_phrase else self._label(text)) or normalized(text)

    def _label(self, text: str) -> str | None:
        """The label that a text is, in whatever wrapper."""
        labels = _by_key(self.labels)
        layers = _layers(text, _WRAPPER, _LABEL_WRAPPER) if labels else ()
        return next((labels[key] for key in map(_key, layers) if key in labels), None)

    def _named_labels(self, passage: str, besides: str) -> Iterator[str]:
        """The other labels that a passage names without denying them."""
        text = re.sub(r"\bno (?=\w)", "", _key(" ".join(last_lines(passage)).casefold()))
        text = f" {' '.join(_words(text))} ".replace(f" {' '.join(_words(_key(besides)))} ", "  ")
        for key, label in _by_key(self.labels).items():
            name = " ".join(_words(key))
            if name and f" {name} " in text.replace(f" not {name} ", " "):
                yield label


def inferred_labels(golds: Sequence[str]) -> tuple[str, ...]:
    """The texts of a suite's answers, if they are a few short ones that repeat."""
    texts = set(golds)
    if len(texts) > 4 * MOST_INFERRED_LABELS or any(
        len(_words(t)) > MAX_STATED_WORDS for t in texts
    ):
        return ()
    labels = tuple(_by_key(tuple(sorted(texts))).values())
    return labels if 2 <= len(labels) <= min(len(golds) / 2, MOST_INFERRED_LABELS) else ()


def normalized(text: str) -> str:
    """Without case, spacing, emphasis, quotes around it, or a closing full stop."""
    *_, innermost = _layers(text, _WRAPPER)
    return innermost


def _layers(text: str, *wrappers: re.Pattern[str]) -> Iterator[str]:
    """The text in a standard spelling, and then what each of its wrappers holds."""
    text = unicodedata.normalize("NFKC", unstyled(text)).translate(_TYPOGRAPHY).casefold()
    if re.search(r"[^\W_]", text):
        text = _EMOJI.sub("", text)
    yield (text := " ".join(re.sub(r"\\([_&%# ])", r"\1", text).split()))
    for _ in range(8 if len(text) < MAX_STATEMENT_CHARACTERS else 0):
        wrapped = next(filter(None, (wrapper.fullmatch(text) for wrapper in wrappers)), None)
        if wrapped is None or not (inner := wrapped[wrapped.lastindex or 0].strip()):
            return
        yield (text := inner)


def _key(text: str) -> str:
    """`feature request`, `feature-request` and `feature_request` have the same one."""
    return re.sub(r"(?<=[^\W_])[-_ ]+(?=[^\W_])", " ", text)


@lru_cache(maxsize=256)
def _by_key(labels: tuple[str, ...]) -> dict[str, str]:
    return {_key(label): label for label in map(normalized, labels)}


def _words(text: str) -> list[str]:
    return re.findall(rf"[{CHINESE}]|[^\W_{CHINESE}]+", text)
