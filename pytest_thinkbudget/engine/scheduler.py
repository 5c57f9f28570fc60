"""Continuous batching: keeps a back end's sequences busy with the steps that forcing asks for.

The order of work depends only on the order of the jobs, never on the clock, so a repeated run
makes the same batches. At most `parallel` jobs think at once and there are two more sequences
than that, one for the preamble and one for a fork. Forks never fork, so a waiting one is served.
"""

import heapq
from collections import deque
from dataclasses import dataclass

from pytest_thinkbudget.budgets import Budget
from pytest_thinkbudget.energy.ledger import Account, Ledger
from pytest_thinkbudget.engine.backend import Backend, Capacity, Output, Step
from pytest_thinkbudget.engine.branch import Branch, Decode, Deliver, Fork, Steps
from pytest_thinkbudget.engine.forcing import Forcing, Plan
from pytest_thinkbudget.engine.jobs import Delivery, Job
from pytest_thinkbudget.engine.pricing import priced
from pytest_thinkbudget.engine.settings import ModelInfo
from pytest_thinkbudget.errors import ModelGoneError, ThinkBudgetError

PREAMBLE_SEQUENCE = 0
# Room for a later prompt to be longer than today's longest, since growing drains the batch.
SPARE_TOKENS = 256


@dataclass(eq=False)
class _Order:
    """A job, from when it is added until each of its budgets is delivered."""

    job_id: int
    job: Job
    owed: set[Budget]
    plan: Plan | None = None
    is_dropped: bool = False


@dataclass(eq=False)
class _Strand:
    """Steps that own one sequence."""

    order: _Order
    sequence: int
    steps: Steps[None]
    is_fork: bool = False


class Scheduler:
    def __init__(self, backend: Backend, forcing: Forcing, ledger: Ledger, info: ModelInfo) -> None:
        self.info = info
        self.generated_tokens = 0
        self.notes = backend.notes
        self._backend = backend
        self._forcing = forcing
        self._ledger = ledger
        self._capacity = Capacity(parallel=0, sequences=0, sequence_tokens=0)
        self._orders: dict[int, _Order] = {}
        self._waiting: deque[_Order] = deque()
        self._free: list[int] = []
        self._ready: list[tuple[_Strand, Decode]] = []
        self._forking: deque[tuple[_Strand, Fork]] = deque()
        self._running: dict[int, tuple[_Strand, Decode]] = {}
        self._unpriced: list[tuple[_Order, Deliver]] = []
        self._deliveries: list[Delivery] = []
        self._preamble: Branch | None = None

    def check(self, budget: Budget) -> None:
        """Any budget can be forced."""

    def add(self, job_id: int, job: Job, *, urgent: bool = False) -> None:
        order = self._orders[job_id] = _Order(job_id, job, set(job.budgets))
        if urgent:
            self._waiting.appendleft(order)
        else:
            self._waiting.append(order)

    def cancel(self, job_id: int) -> None:
        if order := self._orders.pop(job_id, None):
            order.is_dropped = True

    def has_work(self) -> bool:
        return bool(self._waiting or self._strand_count())

    def step(self) -> list[Delivery]:
        self._fill_batch()
        if self._running:
            self._book(self._backend.step())
        return self.collect()

    def collect(self) -> list[Delivery]:
        """The finished replies whose joules are final."""
        unpriced, self._unpriced = self._unpriced, []
        for order, finished in unpriced:
            if self._ledger.is_settled([part[0] for part in finished.parts]):
                reply = priced(finished, order.job, self._ledger)
                self._deliveries += [Delivery(order.job_id, b, reply) for b in finished.budgets]
            else:
                self._unpriced.append((order, finished))
        deliveries, self._deliveries = self._deliveries, []
        return deliveries

    def close(self) -> None:
        self._backend.close()

    def _strand_count(self) -> int:
        return len(self._running) + len(self._ready) + len(self._forking)

    def _fill_batch(self) -> None:
        while True:
            self._serve_forks()
            if not self._admit():
                break
        # Thoughts go first: they are the long pole, and answers can fill the batch at the end.
        self._ready.sort(key=lambda ready: ready[0].is_fork)
        while self._ready and len(self._running) < self._capacity.parallel:
            self._start_next()

    def _start_next(self) -> None:
        strand, decode = self._ready.pop(0)
        self._running[strand.sequence] = (strand, decode)
        self._backend.start(strand.sequence, decode.stretch)

    def _serve_forks(self) -> None:
        while self._forking and self._free:
            parent, fork = self._forking.popleft()
            sequence = heapq.heappop(self._free)
            if not fork.is_empty:
                self._backend.fork(parent.sequence, sequence)
            self._advance(_Strand(parent.order, sequence, fork.steps, is_fork=True))
            self._advance(parent)

    def _admit(self) -> bool:
        """Start the next job, or get rid of it. False if there is no room or no job."""
        if not self._waiting or self._strand_count() >= max(1, self._capacity.parallel):
            return False
        order = self._waiting[0]
        plan = None if order.is_dropped else self._plan(order)
        if plan is None or not (plan.off or plan.on):
            self._waiting.popleft()
            return True
        if plan.sequence_tokens > self._capacity.sequence_tokens:
            if self._strand_count():
                return False
            self._reserve(plan)
        sequence = heapq.heappop(self._free)
        branch = self._forcing.new_branch(order.job)
        if self._preamble and self._forcing.starts_with_preamble(plan):
            self._backend.fork(PREAMBLE_SEQUENCE, sequence)
            branch.length, branch.reads = self._preamble.length, self._preamble.reads[:]
        self._advance(_Strand(self._waiting.popleft(), sequence, self._forcing.steps(plan, branch)))
        return True

    def _plan(self, order: _Order) -> Plan | None:
        if order.plan is None:
            try:
                order.plan = self._forcing.plan(order.job)
            except ModelGoneError:
                raise
            except ThinkBudgetError as error:
                self._fail(order, list(order.owed), error)
                return None
            for budget, refusal in order.plan.refused.items():
                self._fail(order, [budget], refusal)
        return order.plan

    def _reserve(self, plan: Plan) -> None:
        longest = max(self._waiting, key=lambda order: len(order.job.prompt))
        other = self._plan(longest) or plan
        tokens = max(plan.sequence_tokens, other.sequence_tokens) + SPARE_TOKENS
        self._backend.release(PREAMBLE_SEQUENCE)
        self._capacity = self._backend.reserve(min(tokens, self._backend.context_tokens))
        self._free = list(range(PREAMBLE_SEQUENCE + 1, self._capacity.sequences))
        self._ledger.spend([(Account("loading"), 0.0)])
        if self._capacity.note:
            self.notes.append(self._capacity.note)
        self._read_preamble(plan.job)

    def _read_preamble(self, job: Job) -> None:
        """Read once what the template puts before every prompt, such as a system message."""
        branch = self._forcing.new_branch(job)
        branch.append(self._forcing.preamble)
        strand = _Strand(_Order(-1, job, set()), PREAMBLE_SEQUENCE, branch.read("prefill"))
        self._advance(strand)
        if self._ready:
            self._start_next()
        while self._running:
            self._book(self._backend.step())
        self._preamble = branch if branch.reads else None

    def _book(self, step: Step) -> None:
        shares = []
        for sequence, read, generated in step.work:
            decode = self._running[sequence][1]
            if read:
                shares.append((decode.reading, read))
            if generated:
                shares.append((decode.generating, generated))
        self._ledger.spend(shares, len(step.work))
        for sequence, outcome in step.done:
            strand, _ = self._running.pop(sequence)
            if isinstance(outcome, Output):
                self.generated_tokens += len(outcome.tokens)
                self._advance(strand, outcome)
            else:
                self._abandon(strand, outcome)

    def _advance(self, strand: _Strand, output: Output | None = None) -> None:
        """Run a strand's steps until it needs the back end."""
        order = strand.order
        try:
            while not order.is_dropped:
                request = strand.steps.send(output)
                output = None
                if isinstance(request, Decode):
                    self._ready.append((strand, request))
                    return
                if isinstance(request, Fork):
                    self._forking.append((strand, request))
                    return
                self._unpriced.append((order, request))
                self._pay(order, request.budgets)
        except StopIteration:
            pass
        except ModelGoneError:
            raise
        except ThinkBudgetError as error:
            self._abandon(strand, error)
            return
        self._release(strand)

    def _abandon(self, strand: _Strand, error: ThinkBudgetError) -> None:
        if not strand.order.is_dropped:
            self._fail(strand.order, list(strand.order.owed), error)
        strand.order.is_dropped = True
        self._release(strand)

    def _release(self, strand: _Strand) -> None:
        if strand.sequence != PREAMBLE_SEQUENCE:
            self._backend.release(strand.sequence)
            heapq.heappush(self._free, strand.sequence)

    def _fail(self, order: _Order, budgets: list[Budget], error: ThinkBudgetError) -> None:
        self._deliveries += [Delivery(order.job_id, b, error=str(error)) for b in budgets]
        self._pay(order, budgets)

    def _pay(self, order: _Order, budgets: list[Budget]) -> None:
        order.owed.difference_update(budgets)
        if not order.owed:
            self._orders.pop(order.job_id, None)
