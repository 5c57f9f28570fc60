"""Hands out a back end's sequences, and sets some aside for the starts that prompts share.

A hybrid model cannot be rolled back, so a shared start has to be known before it is read. It is
found by comparing a prompt with those that wait and those seen lately. Tokens are packed as bytes
here: sorted, the prompts with one start are neighbours.
"""

import heapq
from bisect import bisect_left, insort
from collections import deque
from dataclasses import dataclass

from pytest_thinkbudget.energy.ledger import Part
from pytest_thinkbudget.engine.backend import Backend, Capacity
from pytest_thinkbudget.engine.branch import Keep
from pytest_thinkbudget.engine.jobs import TOKEN_BYTES, packed

LEAST_SHARED_TOKENS = 4  # fewer are not worth the further step
REMEMBERED_PROMPTS = 128


@dataclass(frozen=True)
class Prefix:
    sequence: int
    length: int
    reads: list[Part]  # every reply that starts with it pays for them in full


class PrefixCache:
    def __init__(self, backend: Backend, typical_prompts: list[list[int]]) -> None:
        self._backend = backend
        self._most_kept = 0
        self._free: list[int] = []
        self._slots: dict[int, list[int]] = {}  # those that each sequence in use takes
        self._kept: dict[bytes, Prefix] = {}  # the least recently used first
        self._waiting: list[bytes] = []
        self._recent: deque[bytes] = deque()
        self._known = sorted(map(packed, typical_prompts))  # also the waiting and the recent

    def resize(self, capacity: Capacity) -> None:
        """Call this only while no sequence is in use or kept."""
        self._most_kept, self._free = capacity.kept, list(range(capacity.sequences))

    def clear(self) -> None:
        while self._kept:
            self._evict(next(iter(self._kept)))

    def expect(self, start: bytes) -> None:
        """A rollout with this start has joined the queue."""
        insort(self._waiting, start)
        insort(self._known, start)

    def retire(self, start: bytes) -> None:
        """The rollout has left the queue. Its start is remembered for a while."""
        del self._waiting[bisect_left(self._waiting, start)]
        self._recent.append(start)
        if len(self._recent) > REMEMBERED_PROMPTS:
            del self._known[bisect_left(self._known, self._recent.popleft())]

    def longest(self, start: bytes, prompt_tokens: int) -> Prefix | None:
        """The longest kept start to fork from: a whole kept thought, or a part of the prompt."""
        within = start[: (prompt_tokens - 1) * TOKEN_BYTES]
        keys = (key for key in self._kept if key == start or within.startswith(key))
        if key := max(keys, key=len, default=None):
            self._kept[key] = self._kept.pop(key)
            return self._kept[key]
        return None

    def shared_tokens(self, start: bytes, fed: int) -> int:
        """The length of the next start worth keeping, after the `fed` tokens in the cache, or 0.

        That is the common prefix of the known prompts that match this one a little past `fed`.
        """
        size = (fed + LEAST_SHARED_TOKENS) * TOKEN_BYTES
        if size > len(start) or not self._most_kept:
            return 0
        stem, known = start[:size], self._known
        first = bisect_left(known, stem)
        last = bisect_left(known, True, first, key=lambda each: not each.startswith(stem)) - 1
        if first == last:
            return 0
        ends = range(TOKEN_BYTES, len(known[first]) + 1, TOKEN_BYTES)
        return bisect_left(ends, True, key=lambda end: known[first][:end] != known[last][:end])

    def take(self, slots: int) -> int | None:
        """An empty sequence, or None. To free one, it evicts starts that no prompt waits for."""
        while len(self._free) < slots:
            if (spare := self._spare()) is None:
                return None
            self._evict(spare)
        numbers = [heapq.heappop(self._free) for _ in range(slots)]
        self._slots[numbers[0]] = numbers
        return numbers[0]

    def release(self, sequence: int) -> None:
        self._backend.release(sequence)
        for number in self._slots.pop(sequence):
            heapq.heappush(self._free, number)

    def keep(self, sequence: int, keep: Keep) -> None:
        key = packed(keep.tokens)
        if key in self._kept or not self._most_kept:
            self.release(sequence)
            return
        if len(self._kept) == self._most_kept:
            self._evict(self._spare() or next(iter(self._kept)))
        self._kept[key] = Prefix(sequence, len(keep.tokens), keep.reads)

    def _spare(self) -> bytes | None:
        """The least recently used of the kept starts that no waiting prompt begins with."""
        for key in self._kept:
            at = bisect_left(self._waiting, key)
            if at == len(self._waiting) or not self._waiting[at].startswith(key):
                return key
        return None

    def _evict(self, key: bytes) -> None:
        self.release(self._kept.pop(key).sequence)
