"""Finds a family's markers among generated tokens, and parts thought from answer."""

from bisect import bisect_left
from dataclasses import dataclass

from pytest_thinkbudget.engine.backend import Backend
from pytest_thinkbudget.engine.families import Family


class Marker:
    def __init__(self, backend: Backend, text: str) -> None:
        self._backend = backend
        self.text = text
        tokens = backend.tokenize(text)
        # A marker with a token of its own is only that token: spelled out, it is plain text.
        self.token = tokens[0] if len(tokens) == 1 else None

    def ends(self, tokens: list[int]) -> int | None:
        """How many tokens it takes to complete the first marker."""
        if self.token is not None:
            return tokens.index(self.token) + 1 if self.token in tokens else None
        if self.text not in self._backend.detokenize(tokens):
            return None
        return bisect_left(
            range(len(tokens)),
            True,
            key=lambda n: self.text in self._backend.detokenize(tokens[:n]),
        )

    def overhang(self, tokens: list[int]) -> str:
        """The text after the marker in the last of these tokens, which completes it."""
        if self.token is not None:
            return ""
        return self._backend.detokenize(tokens[-len(self.text.encode()) :]).rpartition(self.text)[2]


@dataclass(frozen=True)
class Answer:
    text: str
    start: int  # the tokens outside start:stop were more thinking
    stop: int
    flags: tuple[str, ...]


class Markers:
    def __init__(self, backend: Backend, family: Family) -> None:
        self._backend = backend
        self._family = family
        self.opener = Marker(backend, family.opener)
        self.closer = Marker(backend, family.closer)

    def read_answer(self, tokens: list[int], overhang: str = "") -> Answer:
        """The answer follows the last closer, and ends where a thought opens again."""
        start, stop = 0, len(tokens)
        flags: tuple[str, ...] = ()
        while (more := self.closer.ends(tokens[start:])) is not None:
            start += more
        if start:
            overhang = self.closer.overhang(tokens[:start])
            flags = ("reopened" if self.opener.ends(tokens[:start]) else "spilled",)
        reopened = self.opener.ends(tokens[start:])
        if reopened is not None:
            stop = start + reopened
            flags = ("reopened",)
        text = overhang + self._backend.detokenize(tokens[start:stop])
        if reopened is not None:
            text = text.rpartition(self.opener.text)[0]
        return Answer(self._unwrap(text), start, stop, flags)

    def _unwrap(self, text: str) -> str:
        family = self._family
        if (before := family.before_answer.strip()) and text.lstrip().startswith(before):
            text = text.lstrip().removeprefix(before)
        # Leading spaces stay: an answer may be the indented body of a function.
        return text.rstrip().removesuffix(family.after_answer).rstrip().lstrip("\r\n")
