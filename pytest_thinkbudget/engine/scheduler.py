"""Continuous batching: keeps a back end's sequences busy with the steps that forcing asks for.

The order of work depends only on the jobs and the width, never on the clock, so a repeated run
makes the same batches. At most `parallel` rollouts run at once, and the back end has at least one
sequence beyond those and the kept ones. A fork never forks again, so that sequence always comes
free for a fork that waits. A rollout that is longer than was planned for takes several slots of
the cache, so that it cannot use up another's room.
"""

import contextlib
import sys
from bisect import insort
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

from pytest_thinkbudget.budgets import Budget
from pytest_thinkbudget.conversations import characters
from pytest_thinkbudget.energy.ledger import Account, Ledger
from pytest_thinkbudget.engine.backend import Backend, Capacity, Output, Step
from pytest_thinkbudget.engine.branch import Branch, Decode, Fork, Keep, Steps
from pytest_thinkbudget.engine.forcing import Forcing, Rollout
from pytest_thinkbudget.engine.jobs import Delivery, Job, JobQueue, packed
from pytest_thinkbudget.engine.prefixes import PrefixCache
from pytest_thinkbudget.engine.pricing import Outbox
from pytest_thinkbudget.engine.settings import ModelInfo
from pytest_thinkbudget.errors import ThinkBudgetError

# Room for a later prompt to be longer than today's longest.
SPARE_TOKENS = 256
LOOK_AHEAD_ROLLOUTS = 128  # are tokenized early, to find the starts that they share
_KEPT_FOR_PROMPTS = 4  # of the kept sequences; thoughts that may go on get the rest


class _Waiting(NamedTuple):
    job_id: int
    rollout: Rollout

    @property
    def rank(self) -> int:
        return self.rollout.job.rank


@dataclass(eq=False)
class _ActiveSequence:
    """A sequence in use, and the steps that drive it."""

    job_id: int
    job: Job
    sequence: int
    slots: int
    steps: Steps[None]
    shared_start: bytes | None = None  # what it reads, if it only reads for rollouts that wait
    is_answer: bool = False
    awaited_by: "_ActiveSequence | None" = None


class Scheduler:
    def __init__(self, backend: Backend, forcing: Forcing, ledger: Ledger, info: ModelInfo) -> None:
        self.info, self.tokens, self.notes = info, backend.tokens, backend.notes
        self.queue = JobQueue()
        self.kept_thoughts: int | None = _KEPT_FOR_PROMPTS  # until the capacity is known
        self._backend = backend
        self._forcing = forcing
        self.ledger = ledger
        self._outbox = Outbox(ledger)
        self._prefixes = PrefixCache(backend, forcing.typical_prompts)
        self._capacity = Capacity(parallel=1, sequences=0, sequence_tokens=0)
        self._next: list[_Waiting] = []  # by rank
        self._last_rank = -1  # of the tasks that have begun
        self._active: dict[int, _ActiveSequence] = {}  # by sequence
        # Each active sequence is in one of these, unless it waits for its own fork to end.
        self._ready: dict[_ActiveSequence, Decode] = {}
        self._forking: dict[_ActiveSequence, Fork] = {}
        self._running: dict[_ActiveSequence, Decode] = {}

    def check(self, budget: Budget) -> None:
        """Any budget can be forced."""

    def cancel(self, job_id: int) -> None:
        self.queue.discard(job_id)
        for entry in [entry for entry in self._next if entry.job_id == job_id]:
            self._dequeue(entry)
        for active in [each for each in self._active.values() if each.job_id == job_id]:
            self._prefixes.release(self._end(active))

    def has_work(self) -> bool:
        return bool(self.queue or self._next or self._active)

    def step(self, width: int = sys.maxsize) -> None:
        self._serve_forks()
        while self._admit(width):
            self._serve_forks()
        # Thoughts go first: they take longest, and answers can fill the batch at the end.
        ready = deque(sorted(self._ready, key=lambda active: active.is_answer))
        while ready and len(self._running) < self._capacity.parallel:
            active = ready.popleft()
            self._running[active] = self._ready.pop(active)
            self._backend.start(active.sequence, self._running[active].request)
        if self._running:
            self._book(self._backend.step())
        elif self._next or self._forking:  # long starts that were kept are in the way
            self._prefixes.clear()

    def drain(self) -> bool:
        if step := self._backend.drain():
            self._book(step)
        return step is None

    def collect(self) -> list[Delivery]:
        return self._outbox.collect()

    def forget_prefixes(self) -> None:
        self._prefixes.clear()

    def close(self) -> None:
        self._backend.close()

    def _serve_forks(self) -> None:
        while parent := next(iter(self._forking), None):
            if (sequence := self._prefixes.take(parent.slots)) is None:
                return
            fork = self._forking.pop(parent)
            self._backend.fork(parent.sequence, sequence)
            child = _ActiveSequence(parent.job_id, parent.job, sequence, parent.slots, fork.steps)
            if fork.is_awaited:
                child.awaited_by = parent
                self._begin(child)
            else:
                child.is_answer = True
                self._begin(child)
                self._advance(parent)

    def _admit(self, width: int) -> bool:
        """Begin the next rollout, or the start that it shares. False if it must wait."""
        if len(self._active) >= self._capacity.parallel or (entry := self._first_free()) is None:
            return False
        if len(self._active) >= width and entry.rank > self._last_rank:
            return False
        (job_id, rollout), capacity = entry, self._capacity
        slots = capacity.slots(rollout.sequence_tokens)
        # Planning anew for one huge prompt would leave less room for all that follow it.
        most_slots = min(capacity.parallel, capacity.sequences - capacity.parallel)
        if slots > most_slots or (slots == 2 and not self._active):
            if not self._active:
                self._reserve()
            return not self._active
        if sum([each.slots for each in self._active.values()]) + slots > capacity.parallel:
            return False
        if (sequence := self._prefixes.take(slots)) is None:
            return False
        self._last_rank = max(self._last_rank, entry.rank)
        branch = Branch(rollout.job, rollout.prompt[:])
        if prefix := self._prefixes.longest(rollout.start, len(rollout.prompt)):
            self._backend.fork(prefix.sequence, sequence)
            branch.fed, branch.reads = prefix.length, prefix.reads[:]
        shared = min(
            self._prefixes.shared_tokens(rollout.start, branch.fed), len(rollout.prompt) - 1
        )
        if shared > branch.fed:  # The rollout stays in the queue, and later starts as a fork.
            steps, start = _read(branch, shared), packed(rollout.prompt[:shared])
        else:
            steps, start = self._forcing.steps(rollout, branch), None
            self._dequeue(entry)
        self._begin(_ActiveSequence(job_id, rollout.job, sequence, slots, steps, start))
        return True

    def _first_free(self) -> _Waiting | None:
        """The first rollout whose start is not being read. None overtakes one of a lower rank."""
        self._look_ahead()
        being_read = tuple(each.shared_start for each in self._active.values() if each.shared_start)
        for entry in self._next:
            if entry.rank > self._next[0].rank:
                break
            if not entry.rollout.start.startswith(being_read):
                return entry
        return None

    def _look_ahead(self) -> None:
        most = LOOK_AHEAD_ROLLOUTS if self._capacity.kept else 1
        while self.queue and (
            len(self._next) < most or self.queue.first_rank() < self._next[-1].rank
        ):
            job_id, job = self.queue.pop()
            try:
                rollouts, refused = self._forcing.rollouts(job)
            except ThinkBudgetError as error:
                rollouts, refused = [], dict.fromkeys(job.budgets, error)
            for budget, refusal in refused.items():
                self._outbox.fail(job_id, (budget,), refusal)
            for rollout in rollouts:
                insort(self._next, _Waiting(job_id, rollout), key=lambda entry: entry.rank)
                self._prefixes.expect(rollout.start)

    def _dequeue(self, entry: _Waiting) -> None:
        self._next.remove(entry)
        self._prefixes.retire(entry.rollout.start)

    def _reserve(self) -> None:
        """Size the back end's cache for the longest rollout in sight."""
        rollouts = [rollout for _, rollout in self._next]
        if self.queue:
            longest = max(self.queue.jobs(), key=lambda job: characters(job.prompt))
            with contextlib.suppress(ThinkBudgetError):  # It fails when its turn comes.
                rollouts += self._forcing.rollouts(longest)[0]
        tokens = max(rollout.sequence_tokens for rollout in rollouts) + SPARE_TOKENS
        self._prefixes.clear()
        self._capacity = self._backend.reserve(min(tokens, self._backend.context_tokens))
        self._prefixes.resize(self._capacity)
        kept = self._capacity.kept
        self.kept_thoughts = max(1, kept - _KEPT_FOR_PROMPTS) if kept else None
        self.ledger.spend([(Account("loading"), 0.0)])
        if self._capacity.note:
            self.notes.append(self._capacity.note)

    def _book(self, step: Step) -> None:
        """Charge the step to its accounts, and pass its output on."""
        shares, waiting = [], []
        for sequence, read, generated in step.work:
            decode = self._running[self._active[sequence]]
            waiting.append(decode.reading if read else decode.generating)
            if read:
                shares.append((decode.reading, read))
            if generated:
                shares.append((decode.generating, generated))
        self.ledger.spend(shares, len(step.work), waiting)
        for sequence, output in (*step.going, *step.done):
            stream = self._running[active := self._active[sequence]].stream
            if stream and isinstance(output, Output) and (delta := stream(output)):
                self._outbox.add_delta(active.job_id, delta)
        for active, outcome in [(self._active[number], each) for number, each in step.done]:
            if self._running.pop(active, None):  # unless another of its job has just failed
                self._advance(active, outcome)

    def _begin(self, active: _ActiveSequence) -> None:
        self._active[active.sequence] = active
        self._advance(active)

    def _advance(
        self, active: _ActiveSequence, output: Output | ThinkBudgetError | None = None
    ) -> None:
        """Run a sequence's steps until it needs the back end. An error fails its whole job."""
        try:
            if isinstance(output, ThinkBudgetError):
                raise output
            while self._active.get(active.sequence) is active:
                request, output = active.steps.send(output), None
                if isinstance(request, Decode):
                    self._ready[active] = request
                    return
                if isinstance(request, Fork):
                    self._forking[active] = request
                    return
                if isinstance(request, Keep):
                    self._prefixes.keep(self._end(active), request)
                else:
                    self._outbox.add(active.job_id, active.job, request)
        except StopIteration:
            self._prefixes.release(self._end(active))
            if active.awaited_by:
                self._advance(active.awaited_by)
        except ThinkBudgetError as error:
            self._outbox.fail(active.job_id, active.job.budgets, error)
            self.cancel(active.job_id)

    def _end(self, active: _ActiveSequence) -> int:
        """Stop driving it. Returns its sequence, for the caller to release or keep."""
        for place in (self._ready, self._forking, self._running):
            place.pop(active, None)
        return self._active.pop(active.sequence).sequence


def _read(branch: Branch, tokens: int) -> Steps[None]:
    yield from branch.read("prefill", leave=len(branch.text) - tokens)
    yield branch.keep()
