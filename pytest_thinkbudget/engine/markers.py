"""Parts a thought from its answer, in text and in tokens, by one rule.

The answer follows the closing marker, and ends where a thought opens again. A marker in quotes or
in a code block is the answer's own text, and so is any closer once the thought has closed itself.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, replace

from pytest_thinkbudget.engine.backend import Backend
from pytest_thinkbudget.engine.families import THINK, Family

THOUGHT_AGAIN = frozenset(["spilled", "reopened"])  # the flags of an answer that had markers in it

_QUOTED = re.compile(r"""```.*?(?:```|\Z)|`[^`\n]*`|"[^"\n]*"|(?<!\w)[rbf]?'[^'\n]*'""", re.DOTALL)


@dataclass(frozen=True)
class Answer:
    text: str
    start: int  # what lies outside start:stop was thinking
    stop: int
    flags: tuple[str, ...] = ()


def answer_in_text(text: str, family: Family = THINK, *, is_open: bool | None = None) -> Answer:
    """`is_open` says whether the prompt opened a thought. If None, a bare closer shows it."""
    if is_open or text.lstrip().startswith(family.opener):
        closed = text.find(family.closer)
        if closed < 0:
            return Answer("", len(text), len(text))
    else:
        closed = -1 if is_open is False else next(_unquoted(family.closer, text), -1)
    start = 0 if closed < 0 else closed + len(family.closer)
    answer = _after_thought(text[start:], family, spills=False)
    return replace(answer, start=start + answer.start, stop=start + answer.stop)


def answer_in_tokens(closer: "Marker", family: Family, tokens: list[int], overhang: str) -> Answer:
    """`tokens` follow the thought's first end. A model that was cut short may think on past it."""
    text = overhang + closer.text_of(tokens)
    answer = _after_thought(text, family, spills=closer.token is None or closer.token in tokens)
    start = closer.tokens_until(text[len(overhang) : answer.start], tokens)
    if answer.stop == len(text):
        return replace(answer, start=start, stop=len(tokens))
    opened = text[len(overhang) : answer.stop + len(family.opener)]
    return replace(answer, start=start, stop=closer.tokens_until(opened, tokens))


def _after_thought(text: str, family: Family, *, spills: bool) -> Answer:
    openers = list(_unquoted(family.opener, text))
    closers = [at for at in _unquoted(family.closer, text) if spills or at > min(openers or [at])]
    start = closers[-1] + len(family.closer) if closers else 0
    stop = next((at for at in openers if at >= start), len(text))
    answer = text[start:stop]
    if (before := family.before_answer.strip()) and answer.lstrip().startswith(before):
        answer = answer.lstrip().removeprefix(before)
    # Leading spaces stay: an answer may be the indented body of a function.
    answer = answer.rstrip().removesuffix(family.after_answer).rstrip().lstrip("\r\n")
    if openers or closers:
        return Answer(answer, start, stop, ("reopened" if openers else "spilled",))
    return Answer(answer, start, stop)


def _unquoted(marker: str, text: str) -> Iterator[int]:
    if marker in text:
        # On a line of its own it is a marker even so: a cut may have left a code block open.
        bare = _QUOTED.sub(lambda quoted: " " * len(quoted[0]), text)
        for found in re.finditer(re.escape(marker), text):
            is_alone = text[found.start() - 1 : found.end() + 2] == f"\n{marker}\n\n"
            if is_alone or bare.startswith(marker, found.start()):
                yield found.start()


class Marker:
    def __init__(self, backend: Backend, text: str) -> None:
        self.text = text
        self.text_of = backend.detokenize
        tokens = backend.tokenize(text)
        # A marker with a token of its own is only that token: spelled out, it is plain text.
        self.token = tokens[0] if len(tokens) == 1 else None

    def ends(self, tokens: list[int], searched: int = 0) -> int | None:
        """How many tokens it takes to complete the first marker, which `searched` did not."""
        start = max(0, searched - len(self.text.encode()))
        last = tokens[start:]
        if self.token is not None:
            return start + last.index(self.token) + 1 if self.token in last else None
        before, found, _ = self.text_of(last).partition(self.text)
        return start + self.tokens_until(before + found, last) if found else None

    def tokens_until(self, start: str, tokens: list[int]) -> int:
        """How many of the tokens it takes to spell this start of their text."""
        counts = range(len(tokens) if start else 0)
        return bisect_left(counts, True, key=lambda n: self.text_of(tokens[:n]).startswith(start))

    def around(self, tokens: list[int]) -> tuple[str, str]:
        """The text before and after the marker that the last of these tokens completes."""
        before, _, after = self.text_of(tokens).rpartition(self.text)
        return before, after
