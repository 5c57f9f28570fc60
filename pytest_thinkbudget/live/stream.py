"""Decides what text of a policy's attempts may go out, and when."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from pytest_thinkbudget.engine.jobs import Delta, Reply
from pytest_thinkbudget.engine.markers import THOUGHT_AGAIN
from pytest_thinkbudget.errors import ThinkBudgetError

_BETWEEN_THOUGHTS = "\n\n"


@dataclass(frozen=True)
class Piece:
    """More of a streamed reply. The pieces add up to its result's `reasoning` and `answer`."""

    part: Literal["thought", "answer"]
    text: str


@dataclass
class TrackRecord:
    """Whether a model keeps to an answer that it has begun. All of a Thinker's streams share it."""

    has_retracted: bool = False  # by going back to thinking
    has_been_cut: bool = False  # If not, nothing is known of its answers after a cut.

    def is_safe(self, *, is_cut: bool) -> bool:
        return not self.has_retracted and (self.has_been_cut or not is_cut)


class Stream:
    """Every thought goes out, and of the answers only the one that is committed."""

    def __init__(self, track_record: TrackRecord) -> None:
        self._track_record = track_record
        self._reasoning: list[str] = []
        self._thought = ""  # the latest, as its last reply had it
        self._partial_thought = ""  # that of the attempt under way
        self._sent_thought_characters = 0
        self._sent_answer = ""

    @property
    def reasoning(self) -> str:
        return "".join(self._reasoning)

    def begin_attempt(self, *, carries_thought_on: bool) -> Iterator[Piece]:
        self._partial_thought = ""
        if not carries_thought_on:
            yield from self._send_thought(self._thought)
            self._thought, self._sent_thought_characters = "", 0

    def add(self, delta: Delta, *, will_be_committed: bool) -> Iterator[Piece]:
        self._partial_thought += delta.thought
        yield from self._send_thought(self._partial_thought)
        is_safe = will_be_committed and self._track_record.is_safe(is_cut=delta.is_cut)
        if delta.answer and (is_safe or self._sent_answer):
            self._sent_answer += delta.answer
            yield Piece("answer", delta.answer)

    def end_attempt(self, reply: Reply) -> Iterator[Piece]:
        if THOUGHT_AGAIN.intersection(reply.flags):
            self._track_record.has_retracted = True
        self._thought = reply.thought
        # A cut can fall inside a character, which the thought has whole if it goes on.
        yield from self._send_thought(reply.thought.rstrip("\N{REPLACEMENT CHARACTER}"))

    def end(self, answer: str) -> Iterator[Piece]:
        if not answer.startswith(self._sent_answer):
            raise ThinkBudgetError(
                "The model went back to thinking, and so took back an answer that had begun to "
                "go out. Ask again: answers are now held until they end."
            )
        yield from self._send_thought(self._thought)
        if rest := answer[len(self._sent_answer) :]:
            yield Piece("answer", rest)

    def _send_thought(self, so_far: str) -> Iterator[Piece]:
        if new := so_far[self._sent_thought_characters :]:
            if self._reasoning and not self._sent_thought_characters:
                new = _BETWEEN_THOUGHTS + new
            self._sent_thought_characters = len(so_far)
            self._reasoning.append(new)
            yield Piece("thought", new)
