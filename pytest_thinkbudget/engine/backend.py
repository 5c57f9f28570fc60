"""What a token-level back end does: render, tokenize, step and fork. It knows no budgets."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from pytest_thinkbudget.engine.jobs import Job, TokenCount
from pytest_thinkbudget.engine.settings import ModelInfo
from pytest_thinkbudget.errors import ThinkBudgetError

Messages = Sequence[Mapping[str, str]]


@dataclass(frozen=True, slots=True)
class DecodeRequest:
    """Append `feed` to a sequence, then generate until the turn ends or `max_tokens` is reached.

    Afterwards the sequence holds all but the last generated token. The next request feeds that
    one again if it is wanted, so nothing is ever rolled back.
    """

    job: Job
    feed: Sequence[int]
    max_tokens: int  # 0 only reads the feed
    seed: int | None = None  # None is greedy. One seed serves a whole job: mix in the position.
    scored: bool = False  # scores are wanted for every token
    # The token that closes the thought. A back end stops at it, or else scores what follows it.
    closer: int | None = None
    # Where the thought began, if this is part of one. No draw may depend on where it is cut.
    thought_start: int | None = None
    # Given the text's length and last token, whether a probe is due. The request ends there.
    is_turn: Callable[[int, int], bool] | None = None


@dataclass(slots=True)
class Output:
    tokens: list[int] = field(default_factory=list)  # with the token that ended the turn
    ended: bool = False  # the model ended its turn
    logprobs: list[float] = field(default_factory=list)  # of the last tokens; empty if unknown
    entropies: list[float] = field(default_factory=list)  # likewise


@dataclass(slots=True)
class Step:
    # (sequence, tokens read, tokens generated): the weights for sharing out time and energy.
    work: list[tuple[int, float, float]] = field(default_factory=list)
    # An error here fails one job, and the others go on.
    done: list[tuple[int, Output | ThinkBudgetError]] = field(default_factory=list)
    going: list[tuple[int, Output]] = field(default_factory=list)  # the others' output so far


@dataclass(frozen=True)
class Capacity:
    parallel: int  # requests that may run at once
    sequences: int  # sequences that may exist, numbered from 0; more than parallel + kept
    sequence_tokens: int
    kept: int = 0  # how many of them may be set aside for what they have read
    note: str | None = None  # for the user, if memory allowed less than was asked

    def slots(self, tokens: int) -> int:
        """A slot is the cache space planned for one sequence. A longer sequence takes several."""
        return -(-tokens // self.sequence_tokens) if self.sequence_tokens else sys.maxsize


class Backend(Protocol):
    info: ModelInfo
    tokens: TokenCount
    context_tokens: int  # the most that one sequence can ever hold
    start_tokens: Sequence[int]  # what every prompt begins with: the BOS token, or nothing
    notes: list[str]  # for the user; whoever shows them clears the list
    chat_template: str  # its source, searched for signs of thinking; empty if it cannot be had

    def render(self, messages: Messages, switches: Mapping[str, object]) -> str:
        """The chat template's text up to the start of the reply."""

    def tokenize(self, text: str) -> list[int]:
        """Control tokens in the text are recognized; nothing is added."""

    def detokenize(self, tokens: Sequence[int]) -> str:
        """Control tokens are spelled out; broken UTF-8 is replaced."""

    def reserve(self, sequence_tokens: int) -> Capacity:
        """Make room for sequences of at least this length. Called while none is in use."""

    def fork(self, source: int, target: int) -> None:
        """Make the empty `target` a copy of `source`, which is between requests."""

    def release(self, sequence: int) -> None:
        """Empty the sequence, and stop its request if one is running."""

    def start(self, sequence: int, request: DecodeRequest) -> None: ...

    def step(self) -> Step:
        """Advance the started requests, or wait up to about 0.2 s for them."""

    def drain(self) -> Step | None:
        """Wait for requests that a server is still working on, and begin none. None if none is."""

    def close(self) -> None: ...
