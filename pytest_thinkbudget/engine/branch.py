"""One sequence's history, and the steps that forcing asks the scheduler to take."""

from collections.abc import Callable, Generator
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from pytest_thinkbudget.budgets import Budget
from pytest_thinkbudget.energy.ledger import Account, Part, Phase
from pytest_thinkbudget.engine.backend import DecodeRequest, Output
from pytest_thinkbudget.engine.jobs import Delta, Job, Probe, Reply
from pytest_thinkbudget.engine.streaming import TextStreamer


@dataclass(frozen=True, slots=True)
class Decode:
    """Run a request on this sequence. The scheduler sends back its Output."""

    request: DecodeRequest
    reading: Account
    generating: Account
    stream: Callable[[Output], Delta | None] | None = None  # called with the output so far


@dataclass(frozen=True, slots=True)
class Fork:
    """Copy this sequence now, and let `steps` go on with the copy."""

    steps: "Steps[None]"
    is_awaited: bool = False  # this sequence goes on only once they have ended


@dataclass(frozen=True, slots=True)
class Keep:
    """The last step: set this sequence aside, for whatever starts with the same tokens."""

    tokens: list[int]
    reads: list[Part]


@dataclass(frozen=True, slots=True)
class Probed:
    """A probe, with the accounts that pay for it and for the thought up to it."""

    probe: Probe
    parts: list[Part] = field(default_factory=list)  # none if it has its costs already
    thought_parts: list[Part] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Deliver:
    """A finished reply, whose cost is known once the meter has ticked."""

    budgets: tuple[Budget, ...]
    reply: Reply
    parts: list[Part]
    carried_share: float  # how much of an earlier reply's thought it reuses, from 0 to 1
    probes: list[Probed] | None = None


T = TypeVar("T")
Steps = Generator[Decode | Fork | Keep | Deliver, Any, T]


@dataclass(slots=True)
class Branch:
    job: Job
    text: list[int]  # the prompt, the generated tokens, and any words put in to end the thought
    seed: int | None = None
    # How much of `text` the sequence holds. One that resumes a kept thought holds more than `text`,
    # until `carry` has added that thought.
    fed: int = 0
    prompt_tokens: int = 0
    thought_start: int | None = None  # None once words have been put in to end the thought
    tokens: list[int] = field(default_factory=list)  # the generated ones
    carried: int = 0  # how many of them came from an earlier reply
    ended: bool = False
    logprobs: list[float] = field(default_factory=list)  # of the last tokens
    entropies: list[float] = field(default_factory=list)
    probes: list[Probed] | None = None  # replaced, never changed, so that copies can share it
    reads: list[Part] = field(default_factory=list)
    spans: list[tuple[Account, int, int]] = field(default_factory=list)  # each pays for start:stop
    streamer: TextStreamer | None = None

    def copy(self) -> "Branch":
        return replace(
            self,
            text=self.text[:],
            tokens=self.tokens[:],
            logprobs=[],
            entropies=[],
            reads=self.reads[:],
            spans=self.spans[:],
        )

    def end_thought(self, tokens: list[int]) -> None:
        self.text += tokens
        self.thought_start = None

    def keep(self) -> Keep:
        return Keep(self.text[: self.fed], self.reads)

    def read(self, phase: Phase | None, *, leave: int = 0) -> Steps[None]:
        """Feed all but the last `leave` tokens. With no phase, no reply pays for it."""
        if feed := self.text[self.fed : len(self.text) - leave]:
            reading = Account("replies")
            yield Decode(DecodeRequest(self.job, feed, 0), reading, reading)
            self.fed += len(feed)
            if phase:
                self.reads.append(Part(reading, phase))

    def generate(
        self,
        max_tokens: int,
        phase: Phase,
        *,
        scored: bool,
        closer: int | None = None,
        is_turn: Callable[[int, int], bool] | None = None,
    ) -> Steps[None]:
        """`phase` is that of the tokens not yet fed, which are read first."""
        feed = self.text[self.fed :]
        request = DecodeRequest(
            self.job, feed, max_tokens, self.seed, scored, closer, self.thought_start, is_turn
        )
        generating = Account("replies")
        reading = Account("replies") if len(feed) > 1 else generating
        output: Output = yield Decode(
            request, reading, generating, self._stream if self.streamer else None
        )
        if reading is not generating:
            self.reads.append(Part(reading, phase))
        self.spans.append((generating, len(self.tokens), len(self.tokens) + len(output.tokens)))
        self.tokens += output.tokens
        self.text += output.tokens
        self.fed = len(self.text) - 1
        self.ended = output.ended
        if len(output.logprobs) < len(output.tokens):
            self.logprobs, self.entropies = [], []
        self.logprobs += output.logprobs
        self.entropies += output.entropies

    def _stream(self, output: Output) -> Delta | None:
        new = output.tokens[: -1 if output.ended else None]
        return self.streamer.delta(self.tokens + new) if self.streamer else None

    def carry(self, tokens: list[int], *, ended: bool) -> None:
        """Take these tokens from an earlier reply, as if they had just been generated."""
        self.text += tokens
        self.tokens += tokens
        self.carried += len(tokens)
        self.ended = ended

    def drop_last(self) -> None:
        """Keep the token that ended the turn out of the text. It still counts as generated."""
        self.text.pop()
        self.ended = False

    def parts(self, answer_start: int, answer_stop: int) -> list[Part]:
        """Who pays for what, given which of the generated tokens are the answer."""
        parts = self.reads[:]
        for account, start, stop in self.spans:
            share = max(0, min(stop, answer_stop) - max(start, answer_start)) / (stop - start)
            if share > 0:
                parts.append(Part(account, "answer", share))
            if share < 1:
                parts.append(Part(account, "thought", 1 - share))
        return parts
