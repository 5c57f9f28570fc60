"""Continuous batching: keeps a back end's sequences busy with the steps that forcing asks for.

The order of work depends only on the jobs and the width, never on the clock, so a repeated run
makes the same batches. At most `parallel` courses run at once, and there is at least one more
sequence than those and the kept ones. Forks never fork, so a waiting one is served.
A sequence that is longer than was planned for takes the room of several, and so stops no other.
"""

import contextlib
import sys
from bisect import insort
from collections import deque
from dataclasses import dataclass

from pytest_thinkbudget.budgets import Budget
from pytest_thinkbudget.conversations import characters
from pytest_thinkbudget.energy.ledger import Account, Ledger
from pytest_thinkbudget.engine.backend import Backend, Capacity, Output, Step
from pytest_thinkbudget.engine.branch import Branch, Decode, Fork, Keep, Steps
from pytest_thinkbudget.engine.forcing import Course, Forcing
from pytest_thinkbudget.engine.jobs import Delivery, Job, JobQueue, packed
from pytest_thinkbudget.engine.prefixes import PrefixCache
from pytest_thinkbudget.engine.pricing import Outbox
from pytest_thinkbudget.engine.settings import ModelInfo
from pytest_thinkbudget.errors import ThinkBudgetError

# Room for a later prompt to be longer than today's longest.
SPARE_TOKENS = 256
LOOK_AHEAD_COURSES = 128  # are tokenized early, to find the starts that they share
_KEPT_FOR_PROMPTS = 4  # of the kept sequences; thoughts that may go on get the rest


@dataclass(eq=False)
class _Strand:
    """Steps that own one sequence."""

    job_id: int
    job: Job
    sequence: int
    rooms: int
    steps: Steps[None]
    is_answer: bool = False
    awaited_by: "_Strand | None" = None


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
        self._next: list[tuple[int, Course]] = []  # by rank, with their jobs' ids
        self._strands: dict[int, _Strand] = {}  # by sequence; each is in one of the next three
        self._ready: dict[_Strand, Decode] = {}
        self._forking: dict[_Strand, Fork] = {}
        self._running: dict[_Strand, Decode] = {}
        self._reading: dict[_Strand, bytes] = {}  # shared starts, which their courses wait for

    def check(self, budget: Budget) -> None:
        """Any budget can be forced."""

    def cancel(self, job_id: int) -> None:
        self.queue.discard(job_id)
        for entry in [entry for entry in self._next if entry[0] == job_id]:
            self._dequeue(entry)
        for strand in [each for each in self._strands.values() if each.job_id == job_id]:
            self._prefixes.release(self._end(strand))

    def has_work(self) -> bool:
        return bool(self.queue or self._next or self._strands)

    def step(self, width: int = sys.maxsize) -> None:
        self._serve_forks()
        while self._admit(width):
            self._serve_forks()
        # Thoughts go first: they are the long pole, and answers can fill the batch at the end.
        ready = deque(sorted(self._ready, key=lambda strand: strand.is_answer))
        while ready and len(self._running) < self._capacity.parallel:
            strand = ready.popleft()
            self._running[strand] = self._ready.pop(strand)
            self._backend.start(strand.sequence, self._running[strand].stretch)
        if self._running:
            self._book(self._backend.step())
        elif self._next or self._forking:  # long starts that were kept are in the way
            self._prefixes.clear()

    def settle(self) -> bool:
        if step := self._backend.settle():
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
            if (sequence := self._prefixes.take(parent.rooms)) is None:
                return
            fork = self._forking.pop(parent)
            self._backend.fork(parent.sequence, sequence)
            strand = _Strand(
                parent.job_id, parent.job, sequence, parent.rooms, fork.steps, not fork.is_awaited
            )
            strand.awaited_by = parent if fork.is_awaited else None
            self._begin(strand)
            if not fork.is_awaited:
                self._advance(parent)

    def _admit(self, width: int) -> bool:
        """Begin the next course, or the start that it shares. False if it must wait."""
        if len(self._strands) >= min(width, self._capacity.parallel):
            return False
        if (entry := self._first_free()) is None:
            return False
        (job_id, course), capacity = entry, self._capacity
        rooms = capacity.rooms(course.sequence_tokens)
        # Planning anew for one huge prompt would leave less room for all that follow it.
        most_rooms = min(capacity.parallel, capacity.sequences - capacity.parallel)
        if rooms > most_rooms or (rooms == 2 and not self._strands):
            if not self._strands:
                self._reserve()
            return not self._strands
        if sum([each.rooms for each in self._strands.values()]) + rooms > capacity.parallel:
            return False
        if (sequence := self._prefixes.take(rooms)) is None:
            return False
        branch = Branch(course.job, course.prompt[:])
        if prefix := self._prefixes.longest(course.start, len(course.prompt)):
            self._backend.fork(prefix.sequence, sequence)
            branch.fed, branch.reads = prefix.length, prefix.reads[:]
        shared = min(self._prefixes.shared_tokens(course.start, branch.fed), len(course.prompt) - 1)
        steps = (
            _read(branch, shared) if shared > branch.fed else self._forcing.steps(course, branch)
        )
        strand = _Strand(job_id, course.job, sequence, rooms, steps)
        if shared > branch.fed:
            self._reading[strand] = packed(course.prompt[:shared])
        else:
            self._dequeue(entry)
        self._begin(strand)
        return True

    def _first_free(self) -> tuple[int, Course] | None:
        """The first course whose start is not being read. None overtakes one of a lower rank."""
        self._look_ahead()
        being_read = tuple(self._reading.values())
        for job_id, course in self._next:
            if course.job.rank > self._next[0][1].job.rank:
                break
            if not course.start.startswith(being_read):
                return job_id, course
        return None

    def _look_ahead(self) -> None:
        most = LOOK_AHEAD_COURSES if self._capacity.kept else 1
        while self.queue and (
            len(self._next) < most or self.queue.first_rank() < self._next[-1][1].job.rank
        ):
            job_id, job = self.queue.pop()
            try:
                courses, refused = self._forcing.courses(job)
            except ThinkBudgetError as error:
                courses, refused = [], dict.fromkeys(job.budgets, error)
            for budget, refusal in refused.items():
                self._outbox.fail(job_id, (budget,), refusal)
            for course in courses:
                insort(self._next, (job_id, course), key=lambda entry: entry[1].job.rank)
                self._prefixes.expect(course.start)

    def _dequeue(self, entry: tuple[int, Course]) -> None:
        self._next.remove(entry)
        self._prefixes.retire(entry[1].start)

    def _reserve(self) -> None:
        courses = [course for _, course in self._next]
        if self.queue:
            longest = max(self.queue.jobs(), key=lambda job: characters(job.prompt))
            with contextlib.suppress(ThinkBudgetError):  # It fails when its turn comes.
                courses += self._forcing.courses(longest)[0]
        tokens = max(course.sequence_tokens for course in courses) + SPARE_TOKENS
        self._prefixes.clear()
        self._capacity = self._backend.reserve(min(tokens, self._backend.context_tokens))
        self._prefixes.resize(self._capacity)
        kept = self._capacity.kept
        self.kept_thoughts = max(1, kept - _KEPT_FOR_PROMPTS) if kept else None
        self.ledger.spend([(Account("loading"), 0.0)])
        if self._capacity.note:
            self.notes.append(self._capacity.note)

    def _book(self, step: Step) -> None:
        shares, waiting = [], []
        for sequence, read, generated in step.work:
            decode = self._running[self._strands[sequence]]
            waiting.append(decode.reading if read else decode.generating)
            if read:
                shares.append((decode.reading, read))
            if generated:
                shares.append((decode.generating, generated))
        self.ledger.spend(shares, len(step.work), waiting)
        for sequence, output in (*step.going, *step.done):
            narrate = self._running[strand := self._strands[sequence]].narrate
            if narrate and isinstance(output, Output) and (excerpt := narrate(output)):
                self._outbox.tell(strand.job_id, excerpt)
        for strand, outcome in [(self._strands[number], each) for number, each in step.done]:
            if self._running.pop(strand, None):  # unless another of its job has just failed
                self._advance(strand, outcome)

    def _begin(self, strand: _Strand) -> None:
        self._strands[strand.sequence] = strand
        self._advance(strand)

    def _advance(self, strand: _Strand, output: Output | ThinkBudgetError | None = None) -> None:
        """Run a strand's steps until it needs the back end. An error fails its whole job."""
        try:
            if isinstance(output, ThinkBudgetError):
                raise output
            while self._strands.get(strand.sequence) is strand:
                request, output = strand.steps.send(output), None
                if isinstance(request, Decode):
                    self._ready[strand] = request
                    return
                if isinstance(request, Fork):
                    self._forking[strand] = request
                    return
                if isinstance(request, Keep):
                    self._prefixes.keep(self._end(strand), request)
                else:
                    self._outbox.add(strand.job_id, strand.job, request)
        except StopIteration:
            self._prefixes.release(self._end(strand))
            if strand.awaited_by:
                self._advance(strand.awaited_by)
        except ThinkBudgetError as error:
            self._outbox.fail(strand.job_id, strand.job.budgets, error)
            self.cancel(strand.job_id)

    def _end(self, strand: _Strand) -> int:
        """Returns its sequence."""
        for place in (self._ready, self._forking, self._running, self._reading):
            place.pop(strand, None)
        return self._strands.pop(strand.sequence).sequence


def _read(branch: Branch, tokens: int) -> Steps[None]:
    yield from branch.read("prefill", leave=len(branch.text) - tokens)
    yield branch.keep()
