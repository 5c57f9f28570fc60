"""The one driver of policies, for live runs, the Thinker and the endpoint.

Work goes in waves. Every undecided policy is run from its start until it asks for attempts that
are not there yet; those are then made together. So the batches do not depend on the clock.
"""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import TypeVar

from msgspec.structs import replace

from pytest_thinkbudget.budgets import Budget
from pytest_thinkbudget.engine.jobs import TOKEN_BYTES, Job, Reply
from pytest_thinkbudget.engine.probes import THOUGHT_TOKENS_PER_PROBE_TOKEN
from pytest_thinkbudget.errors import PromptError
from pytest_thinkbudget.inference.client import Engine
from pytest_thinkbudget.policies.attempts import (
    Attempt,
    Attempts,
    ProbedThought,
    Wanted,
    commit,
    sample_order,
)
from pytest_thinkbudget.policies.base import BasePolicy
from pytest_thinkbudget.records.journal import prompt_hash
from pytest_thinkbudget.records.record import Slot

Yielded = TypeVar("Yielded")
Sent = TypeVar("Sent")


@dataclass(eq=False)
class Order:
    """An attempt to make. Whoever makes it sets `attempt` and `reply`."""

    decision: "Decision"
    slot: Slot
    earlier: "Order | None" = None  # whose thought is carried on, if the prompt is the same
    total_limit: int | None = None  # the policy's own
    at_least: float | None = None  # stop at a probe that is so sure
    allowance: int | None = None  # what the caller's `max_tokens` leaves for the whole reply
    attempt: Attempt = field(init=False)
    reply: Reply = field(init=False)

    @property
    def budget(self) -> Budget:
        return self.slot.budget

    def is_given_up(self, replies: Sequence[Reply]) -> bool:
        """Whether a test's calls so far have used up the policy's limit."""
        return self.total_limit is not None and _tokens(replies) >= self.total_limit

    def job(self, asked: Job, so_far: Sequence[Reply] = ()) -> Job:
        """For one call of the attempt. A user's test may make several."""
        policy, earlier, is_probed = self.decision.policy, self.earlier, self.at_least is not None
        limits = [self.allowance, self.total_limit and self.total_limit - _tokens(so_far)]
        is_same_prompt = earlier and earlier.attempt.prompt_hash == prompt_hash(asked.prompt)
        return replace(
            asked,
            sample=self.slot.sample,
            budgets=(self.budget,),
            total_limit=min(filter(None, limits), default=None),
            earlier=earlier.reply if earlier and is_same_prompt else None,
            may_go_on=is_probed or (_may_extend(policy) and self.budget < max(policy.needs)),
            probe=asked.probe if is_probed else None,
            stop_when_sure=self.at_least,
        )


@dataclass
class _Missing(BaseException):
    """Not an Exception, so that a policy's own `except Exception` lets it by."""

    orders: list[Order]


@dataclass(eq=False)
class Decision:
    """One policy on one question. It supplies the policy with the attempts made so far."""

    policy: BasePolicy
    samples: int = 1
    rotation: int = 0
    max_tokens: int | None = None  # of all the attempts together
    has_probes: bool = False  # which `max_tokens` must then leave room for
    made: list[Order] = field(default_factory=list)
    is_spent: bool = False  # `max_tokens` ended it
    committed: Order = field(init=False)
    bill: Attempts = field(init=False)

    @property
    def is_at_last_attempt(self) -> bool:
        """Whether the next attempt's answer, if it has one, is sure to be committed."""
        whole = sum(not order.reply.at_probe for order in self.made)
        return self.policy.keeps_last and whole == len(self.policy.needs) - 1

    def next_orders(self) -> list[Order]:
        """Sets the `bill` so far. There are none once an attempt is `committed`."""
        self.is_spent = any(
            order.reply.finish == "cut_off" and order.reply.tokens >= order.allowance
            for order in self.made
            if order.allowance
        )
        self.bill = Attempts(self, sample_order(self.policy.needs, self.samples, self.rotation))
        try:
            chosen = commit(self.policy, self.bill)
        except _Missing as missing:
            if not self.is_spent and self._allow(missing.orders):
                return missing.orders
            if not self.made:
                raise PromptError("`max_tokens` leaves no room for the first attempts.") from None
            self.is_spent, self.committed = True, self.made[-1]
        else:
            self.committed = self._order_of(chosen)
        return []

    def attempts(self, wanted: Sequence[Wanted]) -> list[Attempt]:
        whole = {order.slot: order.attempt for order in self.made if not order.reply.at_probe}
        orders = [
            Order(self, slot, self._order_of(earlier) if earlier else None, total_limit)
            for slot, earlier, total_limit in wanted
            if slot not in whole
        ]
        if orders:
            raise _Missing(orders)
        return [whole[each.slot] for each in wanted]

    def probes(self, slot: Slot, after_tokens: int, at_least: float) -> ProbedThought:
        """The thought was stopped at each probe that the policy has seen, and read there."""
        stops = [order for order in self.made if order.slot == slot]
        latest = stops[-1] if stops else None
        if latest is None or (latest.reply.at_probe and latest.reply.tokens <= after_tokens):
            raise _Missing([Order(self, slot, latest, at_least=at_least)])
        read = {each.reply.tokens: each.attempt.extracted for each in stops if each.reply.at_probe}
        probes = [replace(each, extracted=read.get(each.at)) for each in latest.reply.probes or ()]
        return ProbedThought(latest.reply.prompt_tokens, probes)

    def _order_of(self, attempt: Attempt) -> Order:
        return next(
            order
            for order in self.made
            if order.slot == (attempt.budget, attempt.sample)
            if order.reply.at_probe == attempt.is_probe
            if not attempt.is_probe or order.reply.tokens == attempt.think_tokens
        )

    def _allow(self, orders: list[Order]) -> bool:
        """Shares out what is left of `max_tokens`. False if an order could add no token."""
        if self.max_tokens is None:
            return True
        for order in orders:
            carried = len(order.earlier.reply.trace) // TOKEN_BYTES if order.earlier else 0
            order.allowance = carried + (self.max_tokens - self.bill.tokens) // len(orders)
            if self.has_probes and order.at_least is not None:
                order.allowance -= order.allowance // (THOUGHT_TOKENS_PER_PROBE_TOKEN + 1)
            if order.allowance <= carried:
                return False
        return True


def drive(
    decisions: Sequence[Decision],
    engine: Engine,
    make_attempts: Callable[[list[Order]], Generator[Yielded, Sent]],
) -> Generator[Yielded, Sent]:
    """Goes on until every decision is committed, and passes on what `make_attempts` yields.

    Where thoughts may be carried on, no more decisions are open at once than can keep their cache.
    """
    is_limited = any(_may_extend(decision.policy) for decision in decisions)
    waiting = iter(decisions)
    wave: dict[Decision, list[Order]] = {}
    while True:
        wave = {decision: orders for decision in wave if (orders := decision.next_orders())}
        most = engine.kept_thoughts if is_limited else None
        room = None if most is None else max(0, most - len(wave))
        wave |= {decision: decision.next_orders() for decision in islice(waiting, room)}
        if not wave:
            return
        yield from make_attempts([order for orders in wave.values() for order in orders])
        for decision, orders in wave.items():
            decision.made += orders


def _may_extend(policy: BasePolicy) -> bool:
    return policy.name == "custom" or policy.carries_thought_on


def _tokens(replies: Sequence[Reply]) -> int:
    return sum(reply.tokens for reply in replies)
