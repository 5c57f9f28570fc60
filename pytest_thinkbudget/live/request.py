"""One of a Thinker's questions on its way through the policy, and the result that comes of it."""

from dataclasses import dataclass

import msgspec
from msgspec.structs import asdict

from pytest_thinkbudget.energy.figures import Basis, add_costs
from pytest_thinkbudget.engine.jobs import Finish, Job
from pytest_thinkbudget.grading.verdict import Reading
from pytest_thinkbudget.kinds.question import Question
from pytest_thinkbudget.live.driver import Decision, Order
from pytest_thinkbudget.live.stream import Stream
from pytest_thinkbudget.policies.attempts import Attempt
from pytest_thinkbudget.records.journal import prompt_hash


@dataclass(frozen=True, kw_only=True)
class Result:
    """The committed answer, and the cost of every attempt that it took."""

    answer: str
    thought: str
    reasoning: str  # the thoughts of all the attempts
    budget: int | str
    finish: Finish
    passed_check: bool | None  # None without a check
    extracted: str | None  # the value read from the answer
    attempts: int
    tokens: int
    think_tokens: int | None
    prompt_tokens: int | None
    seconds: float | None  # their share of the engine's time
    latency: float | None
    joules: float | None
    joules_basis: Basis | None
    simulated: bool


@dataclass(frozen=True)
class Request:
    question: Question
    job: Job  # what the jobs of all its attempts have in common
    decision: Decision
    stream: Stream

    def attempt(self, order: Order, reading: Reading) -> Attempt:
        """What the policy may see of an order's reply. Fields pass by their names."""
        reply, digest = order.reply, prompt_hash(self.job.prompt)
        fields = asdict(reply) | asdict(reply.cost) | vars(reading) | order.slot._asdict()
        return msgspec.convert(fields | {"prompt_hash": digest}, Attempt)

    def result(self) -> Result:
        decision = self.decision
        reply, attempt, bill = decision.committed.reply, decision.committed.attempt, decision.bill
        cost = add_costs([order.reply.cost for order in decision.made])
        return Result(
            answer=reply.answer,
            thought=reply.thought,
            reasoning=self.stream.reasoning,
            budget=attempt.budget.plain,
            finish="cut_off" if decision.is_spent else reply.finish,
            passed_check=attempt.visible_pass,
            extracted=attempt.extracted,
            attempts=len(decision.made),
            tokens=bill.tokens,
            think_tokens=bill.think_tokens,
            prompt_tokens=bill.prompt_tokens,
            seconds=bill.seconds,
            latency=bill.latency,
            joules=bill.joules,
            joules_basis=cost.basis if bill.joules else None,
            simulated=reply.simulated,
        )
