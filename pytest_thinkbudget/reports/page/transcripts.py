"""The prompts, thoughts and answers behind the grid, within a limit on their size."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from pytest_thinkbudget.budgets import Budget
from pytest_thinkbudget.records.journal import Entry, ThoughtKey
from pytest_thinkbudget.records.record import Record

MAX_PAGE_CHARACTERS = 20_000_000
MAX_TRANSCRIPT_CHARACTERS = 2_000_000  # so that one huge task cannot crowd out the others
PROBE_CHARACTERS = 24  # what a probe's figures take on the page

TranscriptKey = tuple[str, str, int]  # suite, task and sample
Ending = Literal["itself", "budget", "limit"]


@dataclass(frozen=True)
class Exchange:
    """One prompt and its reply at one budget."""

    prompt: str
    thought: int  # which of the transcript's thoughts it is the start of
    thought_length: int  # in UTF-16 units, as JavaScript counts
    ending: Ending  # what ended the thought
    answer: str
    tokens: int


@dataclass
class Transcript:
    """The texts of one task and sample at every budget, each held once."""

    records: dict[Budget, Record] = field(default_factory=dict)
    thoughts: list[str] = field(default_factory=list)
    characters: int = 0
    left_out: bool = False
    _calls: dict[Budget, dict[ThoughtKey, Exchange]] = field(default_factory=dict)
    _thoughts_by_key: dict[ThoughtKey, list[int]] = field(default_factory=dict)
    _texts: dict[str, str] = field(default_factory=dict)

    def add_record(self, record: Record) -> None:
        self.records[record.budget] = record
        probed = [probe.extracted for probe in record.probes or ()]
        self.characters += PROBE_CHARACTERS * len(probed)
        for text in filter(None, (record.answer, record.failure, record.extracted, *probed)):
            self._hold(text)

    def add_entry(self, entry: Entry) -> None:
        # A cut can fall inside a character, which the longer thought has whole.
        thought = entry.reply.thought.rstrip("\N{REPLACEMENT CHARACTER}")
        self._calls.setdefault(entry.budget, {})[entry.key] = Exchange(
            prompt=self._hold(entry.prompt),
            thought=self._hold_thought(entry.key, thought),
            thought_length=len(thought.encode("utf-16-le")) // 2,
            ending=_ending(entry),
            answer=self._hold(entry.reply.answer),
            tokens=entry.reply.tokens,
        )

    def calls(self, record: Record) -> list[Exchange]:
        calls = list(self._calls.get(record.budget, {}).values())
        if record.calls > 1 or len(calls) == 1:
            return calls
        # The engine works ahead, so the journal can hold a reply that this test never asked for.
        asked = [c for c in calls if c.tokens == record.tokens and c.answer == record.answer]
        return asked[-1:]

    def leave_out(self) -> None:
        self.left_out, self.characters = True, 0
        self.thoughts, self._calls, self._thoughts_by_key, self._texts = [], {}, {}, {}

    def _hold(self, text: str) -> str:
        if text not in self._texts:
            self.characters += len(text)
        return self._texts.setdefault(text, text)

    def _hold_thought(self, key: ThoughtKey, thought: str) -> int:
        """A chat server thinks afresh at each budget, so one key can have several thoughts."""
        places = self._thoughts_by_key.setdefault(key, [])
        for place in places:
            held = self.thoughts[place]
            if thought.startswith(held):
                self.thoughts[place] = thought
                self.characters += len(thought) - len(held)
            if self.thoughts[place].startswith(thought):
                return place
        places.append(len(self.thoughts))
        self.thoughts.append(thought)
        self.characters += len(thought)
        return places[-1]


def _ending(entry: Entry) -> Ending:
    reply = entry.reply
    if reply.finish == "forced":
        return "budget"
    if reply.finish == "stop" or reply.thought_ended:
        return "itself"
    if (reply.think_tokens or 0) >= entry.budget.tokens:
        return "budget"  # and then its answer was cut off
    return "itself" if reply.answer else "limit"


def fill(ranked: dict[TranscriptKey, Transcript], entries: Iterable[Entry]) -> None:
    """Adds the journal's entries, leaving out the last transcripts whenever the page is full."""
    kept = list(ranked.values())
    for transcript in kept:
        if transcript.characters > MAX_TRANSCRIPT_CHARACTERS:
            transcript.leave_out()
    total = _make_room(kept, sum(transcript.characters for transcript in kept))
    for entry in entries:
        owner = ranked.get((entry.key.suite, entry.key.task, entry.key.sample))
        if owner and not owner.left_out and entry.budget in owner.records:
            total -= owner.characters
            owner.add_entry(entry)
            if owner.characters > MAX_TRANSCRIPT_CHARACTERS:
                owner.leave_out()
            total = _make_room(kept, total + owner.characters)


def _make_room(kept: list[Transcript], total: int) -> int:
    while total > MAX_PAGE_CHARACTERS:
        total -= kept[-1].characters
        kept.pop().leave_out()
    return total
