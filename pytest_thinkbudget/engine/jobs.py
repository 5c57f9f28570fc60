"""What the engine is asked for, and what it gives back."""

import hashlib
import heapq
import math
from array import array
from collections.abc import Iterable
from typing import Literal, Protocol

import msgspec

from pytest_thinkbudget.budgets import Budget
from pytest_thinkbudget.conversations import Conversation, identity
from pytest_thinkbudget.energy.figures import Cost
from pytest_thinkbudget.energy.ledger import Ledger
from pytest_thinkbudget.engine.settings import ModelInfo, Settings
from pytest_thinkbudget.kinds.question import ProbeForm, Script

Finish = Literal["stop", "forced", "cut_off"]

TOKEN_BYTES = array("I").itemsize


def packed(tokens: list[int]) -> bytes:
    return array("I", tokens).tobytes()


def unpacked(data: bytes) -> list[int]:
    return array("I", data).tolist()


class Probe(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """The answer that the model would have given part of the way through its thought."""

    at: int  # thinking tokens before it
    tokens: int  # its own, those put in included
    answer: str | None = None  # None if the model did not complete one
    extracted: str | None = None  # once it has been graded
    mean_logprob: float | None = None
    seconds: float | None = None  # its own
    joules: float | None = None
    latency: float | None = None
    thought_seconds: float | None = None  # of the prompt and the thought before it
    thought_joules: float | None = None
    thought_latency: float | None = None

    def is_sure(self, at_least: float) -> bool:
        """Whether the geometric mean of its tokens' probabilities reaches this."""
        return self.mean_logprob is not None and math.exp(self.mean_logprob) >= at_least


class Reply(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One reply, with what it would cost if it were made alone."""

    answer: str  # the text after the thought
    thought: str = ""
    finish: Finish
    tokens: int  # all generated tokens; the words put in at a cut are not generated
    think_tokens: int | None  # those in the thought, its closing marker included
    spilled_tokens: int = 0  # those of them that came after the thought was first closed
    prompt_tokens: int | None = None
    mean_logprob: float | None = None  # these three cover the answer's tokens, in nats
    min_logprob: float | None = None
    entropy: float | None = None
    flags: tuple[str, ...] = ()  # listed in docs/models.md
    simulated: bool = False
    cost: Cost = Cost()
    probes: tuple[Probe, ...] | None = None  # along its thought; None if it was not probed
    at_probe: bool = False  # the thought was stopped at the last of them, and this is its answer
    # These three let another job carry the thought on.
    trace: bytes = b""  # its token ids, packed
    thought_ended: bool = False  # by itself, not at a budget or limit
    thought_cost: Cost = Cost()


class Job(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One prompt and sample, to be answered at each of several budgets from one thought."""

    suite: str = ""
    task: str = ""
    prompt: Conversation
    sample: int = 0
    repeat: int = 0  # a prompt that one test asks again is a new draw
    budgets: tuple[Budget, ...]
    rank: int = 0  # the lowest goes first, and of equals the oldest
    total_limit: int | None = None  # ends a reply at this many tokens, its thought included
    earlier: Reply | None = None  # a reply to this prompt whose thought is carried on
    may_go_on: bool = False  # a later job may carry this thought on, so its cache is worth keeping
    probe: ProbeForm | None = None  # if the thought is to be probed
    stop_when_sure: float | None = None  # at the first probe with this mean token probability
    script: Script | None = None
    streams: bool = False  # its one reply is sent in deltas as well

    def seed(self, settings: Settings) -> int | None:
        """None is greedy."""
        if settings.temperature == 0 or (settings.first_is_greedy and self.sample == 0):
            return None
        text = f"{settings.seed} {self.sample} {self.repeat} {identity(self.prompt)}"
        return int.from_bytes(hashlib.sha256(text.encode()).digest()[:4]) >> 1


class Delta(msgspec.Struct, frozen=True):
    """More text of a reply that is still being made."""

    thought: str
    answer: str
    is_cut: bool  # the answer follows a thought that was closed by force


class Delivery(msgspec.Struct, frozen=True, omit_defaults=True):
    """A job's reply at these budgets, or why those of them that had none yet will get none."""

    job_id: int
    budgets: tuple[Budget, ...]
    reply: Reply | None = None
    error: str | None = None
    blames_prompt: bool = False
    delta: Delta | None = None  # comes alone, with no budgets


class TokenCount(msgspec.Struct):
    """What has really been decoded so far. What replies share counts once."""

    read: int | None = 0  # None on a server, whose cache decides that
    generated: int = 0
    inserted: int = 0  # by probes, which are charged for them

    def add(self, read: int, generated: int) -> None:
        self.read = None if self.read is None else self.read + read
        self.generated += generated

    @property
    def total(self) -> int:
        return (self.read or 0) + self.generated


class JobQueue:
    def __init__(self) -> None:
        self._jobs: dict[int, Job] = {}
        self._order: list[tuple[int, int]] = []

    def __bool__(self) -> bool:
        return bool(self._jobs)

    def jobs(self) -> Iterable[Job]:
        return self._jobs.values()

    def add(self, job_id: int, job: Job) -> None:
        self._jobs[job_id] = job
        heapq.heappush(self._order, (job.rank, job_id))

    def discard(self, job_id: int) -> None:
        self._jobs.pop(job_id, None)

    def first_rank(self) -> int:
        while True:
            rank, job_id = self._order[0]
            if job_id in self._jobs:
                return rank
            heapq.heappop(self._order)  # It was discarded.

    def pop(self) -> tuple[int, Job]:
        self.first_rank()
        _, job_id = heapq.heappop(self._order)
        return job_id, self._jobs.pop(job_id)


class Runner(Protocol):
    """Answers the jobs in its queue. Each budget of a job gets a delivery, unless cancelled."""

    info: ModelInfo
    ledger: Ledger
    queue: JobQueue
    tokens: TokenCount
    kept_thoughts: int | None  # how many can wait in the cache to go on; None if it has no say
    notes: list[str]  # for the user; whoever shows them clears the list

    def check(self, budget: Budget) -> None:
        """Raise ThinkBudgetError if the model cannot honestly serve the budget."""

    def cancel(self, job_id: int) -> None:
        """Stop working on the job now. What is already finished may still be delivered."""

    def has_work(self) -> bool: ...

    def step(self, width: int) -> None:
        """Work for a moment, or wait up to about 0.2 s. Raises only if no job can go on.

        No further task is begun while `width` sequences are in flight.
        """

    def drain(self) -> bool:
        """Like `step`, but it only lets requests in flight end. True once the model rests."""

    def collect(self) -> list[Delivery]: ...

    def forget_prefixes(self) -> None: ...

    def close(self) -> None: ...
