"""One prompt on its way through a policy. It waits for nothing: the Thinker moves its messages."""

from dataclasses import dataclass
from typing import Literal

from msgspec.structs import replace

from pytest_thinkbudget.budgets import Budget
from pytest_thinkbudget.energy.figures import Basis, add_costs
from pytest_thinkbudget.engine.jobs import TOKEN_BYTES, Excerpt, Finish, Job, Reply
from pytest_thinkbudget.engine.markers import THOUGHT_AGAIN
from pytest_thinkbudget.engine.probes import THOUGHT_TOKENS_PER_PROBE_TOKEN
from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.grading.grader import Grader
from pytest_thinkbudget.grading.verdict import Verdict
from pytest_thinkbudget.live.decisions import Decision
from pytest_thinkbudget.records.assembly import build_record
from pytest_thinkbudget.records.journal import prompt_hash
from pytest_thinkbudget.tasks.task import Task

_BETWEEN_THOUGHTS = "\n\n"


@dataclass(frozen=True)
class Piece:
    """More of a streamed reply. The pieces add up to its result's `reasoning` and `answer`."""

    part: Literal["thought", "answer"]
    text: str


@dataclass(frozen=True, kw_only=True)
class Result:
    """The committed answer, and the cost of every attempt that it took."""

    answer: str
    thought: str
    reasoning: str  # the thoughts of all the attempts
    budget: Budget
    finish: Finish
    passed_check: bool | None  # None without a check
    extracted: str | None  # the number, letter or text read from the answer
    attempts: int
    tokens: int
    think_tokens: int | None
    prompt_tokens: int | None
    seconds: float | None  # their share of the engine's time
    latency: float | None
    joules: float | None
    joules_basis: Basis | None
    simulated: bool


class Question:
    def __init__(
        self, decision: Decision, task: Task, asked: Job, max_tokens: int | None, steady: set[bool]
    ) -> None:
        """`steady` says after which thoughts, cut or not, the model keeps to its answer.

        All of a Thinker's questions share it, and empty it if one learns otherwise.
        """
        self.decision, self.task = decision, task
        self._asked, self._max_tokens, self._steady = asked, max_tokens, steady
        self._limit_tokens: int | None = None  # what `max_tokens` leaves for this attempt's reply
        self._is_spent = False
        self._thought = ""  # the latest, as its last reply had it
        self._heard_thought = self._told_answer = ""
        self._told_thought = 0  # characters of it
        self._reasoning: list[str] = []
        self._untold: list[Piece] = []

    def next_job(self) -> Job | None:
        """None once the answer is committed."""
        if not self.decision.wants_more():
            return None
        if (job := None if self._is_spent else self.job()) is None:
            self._is_spent = True
            self.decision.committed = [*self.decision.made.values()][-1]
        return job

    def job(self) -> Job | None:
        """For the attempt that the policy wants. None if `max_tokens` leaves nothing for it."""
        job = self.decision.job(self._asked)
        if job and not job.earlier:
            self._tell_thought(self._thought)
            self._thought, self._told_thought = "", 0
        self._heard_thought = ""
        if job is None or self._max_tokens is None:
            return job
        carried = len(job.earlier.trace) // TOKEN_BYTES if job.earlier else 0
        limit = self._max_tokens - self.decision.bill.tokens + carried
        if job.probe:
            limit -= limit // (THOUGHT_TOKENS_PER_PROBE_TOKEN + 1)
        self._limit_tokens = limit
        fits = limit > carried
        return replace(job, total_limit=min(limit, job.total_limit or limit)) if fits else None

    def hear(self, excerpt: Excerpt) -> None:
        self._heard_thought += excerpt.thought
        self._tell_thought(self._heard_thought)
        # Of an answer to a schema, callers want only the JSON in it.
        is_safe = self.decision.is_last and excerpt.is_cut in self._steady and not self.task.schema
        if excerpt.answer and (is_safe or self._told_answer):
            self._told_answer += excerpt.answer
            self._untold.append(Piece("answer", excerpt.answer))

    def take(self, job: Job, reply: Reply, grader: Grader) -> None:
        """It takes as long as the check does."""
        if THOUGHT_AGAIN.intersection(reply.flags):
            self._steady.clear()
        self._thought = reply.thought
        # A cut can fall inside a character, which the thought has whole if it goes on.
        self._tell_thought(reply.thought.rstrip("\N{REPLACEMENT CHARACTER}"))
        limit = self._limit_tokens
        self._is_spent = limit is not None and reply.finish == "cut_off" and reply.tokens >= limit
        verdict = Verdict(visible_pass=None, hidden_pass=True)
        if self.task.visible or self.task.kind != "code":
            verdict = grader.grade(self.task, reply.answer)
        key = (job.suite, job.task, job.budgets[0], job.sample)
        record = build_record(key, [reply], reply, verdict, prompt_hash(job.prompt))
        self.decision.take(record, reply)

    def untold(self) -> list[Piece]:
        pieces, self._untold = self._untold, []
        return pieces

    def end(self) -> Result:
        """The last pieces are then untold."""
        (record, reply), bill = self.decision.committed, self.decision.bill
        if not reply.answer.startswith(self._told_answer):
            raise ThinkBudgetError(
                "The model went back to thinking, and so took back an answer that had begun to "
                "go out. Ask again: answers are now held until they end."
            )
        self._tell_thought(self._thought)
        if rest := reply.answer[len(self._told_answer) :]:
            self._untold.append(Piece("answer", rest))
        cost = add_costs([each.cost for _, each in self.decision.made.values()])
        return Result(
            answer=reply.answer,
            thought=reply.thought,
            reasoning="".join(self._reasoning),
            budget=record.budget,
            finish="cut_off" if self._is_spent else reply.finish,
            passed_check=record.visible_pass,
            extracted=record.extracted,
            attempts=len(self.decision.made),
            tokens=bill.tokens,
            think_tokens=bill.think_tokens,
            prompt_tokens=bill.prompt_tokens,
            seconds=bill.seconds,
            latency=bill.latency,
            joules=bill.joules,
            joules_basis=cost.basis if bill.joules else None,
            simulated=reply.simulated,
        )

    def _tell_thought(self, so_far: str) -> None:
        if new := so_far[self._told_thought :]:
            new = _BETWEEN_THOUGHTS * bool(self._reasoning and not self._told_thought) + new
            self._told_thought = len(so_far)
            self._reasoning.append(new)
            self._untold.append(Piece("thought", new))
