"""Lets policies decide on attempts that are made only when asked for, in batches across tasks.

Work goes in waves. Every undecided policy is run from its start until it asks for an attempt that
is not there yet; those are then made together. So the batches do not depend on the clock.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

from msgspec.structs import replace

from pytest_thinkbudget.budgets import Budget, budget_size
from pytest_thinkbudget.engine.jobs import Job, Probe, Reply
from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.policies import (
    Attempt,
    Attempts,
    BasePolicy,
    attempt_of,
    parse_policy,
)
from pytest_thinkbudget.policies.attempts import commit, sample_order
from pytest_thinkbudget.policies.ladders import carries_thought_on
from pytest_thinkbudget.records.journal import prompt_hash
from pytest_thinkbudget.records.record import Record
from pytest_thinkbudget.service.client import Engine


def deployable_policy(spec: str) -> BasePolicy:
    policy = parse_policy(spec)
    if not policy.deployable:
        raise ThinkBudgetError(
            f"{policy.spec} cannot run live: it is a baseline that knows what an application "
            "cannot. Replay it with --think-policy."
        )
    return policy


@dataclass
class Wanted(BaseException):
    """Not an Exception, so that a policy's own `except Exception` lets it by."""

    budget: Budget
    sample: int
    earlier: Reply | None = None  # whose thought is carried on, if the prompt is the same
    earlier_hash: str | None = None
    total_limit: int | None = None
    at_least: float | None = None  # stop at a probe that is so sure


@dataclass(eq=False)
class Decision:
    """One policy on one task, and the attempts that it has had so far."""

    policy: BasePolicy
    task: str
    samples: int = 1
    rotation: int = 0
    # By budget and sample, and for a reply that stopped at a probe, its place.
    made: dict[tuple[Budget, ...], tuple[Record, Reply]] = field(default_factory=dict)
    wanted: Wanted = field(init=False)
    committed: tuple[Record, Reply] = field(init=False)
    bill: Attempts = field(init=False)

    @property
    def may_extend(self) -> bool:
        return self.policy.kind == "custom" or carries_thought_on(self.policy)

    @property
    def is_last(self) -> bool:
        """Whether the wanted attempt's answer, if it has one, is sure to be committed."""
        whole = sum(not reply.at_probe for _, reply in self.made.values())
        return self.policy.keeps_last and whole == len(self.policy.needs) - 1

    def wants_more(self) -> bool:
        """Sets the `bill` so far, and `wanted` or else `committed`."""
        order = sample_order(self.policy.needs, self.samples, self.rotation)
        self.bill = Attempts(self._fetch, self._fetch_probes, order)
        try:
            attempt = commit(self.policy, self.bill)
        except Wanted as wanted:
            self.wanted = wanted.with_traceback(None)
            return True
        place = [attempt.think_tokens or 0] * attempt.is_probe
        self.committed = self.made[attempt.budget, attempt.sample, *place]
        return False

    def job(self, asked: Job, so_far: Sequence[Reply] = ()) -> Job | None:
        """For one call of the wanted attempt. None if the calls so far have used up its limit."""
        wanted, limit = self.wanted, self.wanted.total_limit
        if limit is not None and (limit := limit - sum(each.tokens for each in so_far)) <= 0:
            return None
        is_probed = wanted.at_least is not None
        is_longest = budget_size(wanted.budget) == max(map(budget_size, self.policy.needs))
        return replace(
            asked,
            sample=wanted.sample,
            budgets=(wanted.budget,),
            total_limit=limit,
            earlier=wanted.earlier if wanted.earlier_hash == prompt_hash(asked.prompt) else None,
            may_go_on=is_probed or (self.may_extend and not is_longest),
            probe=asked.probe if is_probed else None,
            stop_when_sure=wanted.at_least,
        )

    def take(self, record: Record, reply: Reply) -> None:
        place = [reply.tokens] * reply.at_probe
        self.made[self.wanted.budget, self.wanted.sample, *place] = (record, reply)

    def _fetch(
        self, budget: Budget, sample: int, earlier: Attempt | None, total_limit: int | None
    ) -> Attempt:
        if (budget, sample) not in self.made:
            reply = self.made[earlier.budget, earlier.sample][1] if earlier else None
            raise Wanted(
                budget, sample, reply, earlier.prompt_hash if earlier else None, total_limit
            )
        return attempt_of(self.made[budget, sample][0])

    def _fetch_probes(
        self, budget: Budget, sample: int, after: int, at_least: float
    ) -> tuple[int | None, list[Probe]]:
        """The thought was stopped at each probe that the policy has seen, and graded there."""
        stops = [made for key, made in self.made.items() if key[:2] == (budget, sample)]
        if not stops:
            raise Wanted(budget, sample, at_least=at_least)
        record, latest = stops[-1]
        if latest.at_probe and latest.tokens <= after:
            raise Wanted(budget, sample, latest, record.prompt_hash, at_least=at_least)
        read = {reply.tokens: record.extracted for record, reply in stops if reply.at_probe}
        probes = [replace(probe, extracted=read.get(probe.at)) for probe in latest.probes or ()]
        return latest.prompt_tokens, probes


def waves(decisions: Sequence[Decision], engine: Engine) -> Iterator[list[Decision]]:
    """Those that want an attempt. The caller has each `take` it before the next wave.

    Where thoughts may be carried on, no more tasks are open at once than can keep their cache.
    """
    waiting: Iterable[Decision] = filter(Decision.wants_more, decisions)
    is_limited = any(decision.may_extend for decision in decisions)
    wave: list[Decision] = []
    while True:
        wave = list(filter(Decision.wants_more, wave))
        most = engine.kept_thoughts if is_limited else None
        wave += islice(waiting, most and max(0, most - len(wave)))
        if not wave:
            return
        yield wave
