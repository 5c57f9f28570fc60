"""Lets policies decide on attempts that are made only when asked for, in batches across tasks.

Work goes in waves. Every undecided policy is run from its start until it asks for an attempt that
is not there yet; those are then made together. So the batches do not depend on the clock.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

from msgspec.structs import replace

from pytest_thinkbudget.budgets import Budget, budget_size
from pytest_thinkbudget.engine.jobs import Job, Reply
from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.policies import (
    Attempt,
    Attempts,
    BasePolicy,
    attempt_of,
    parse_policy,
    run_policy,
)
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
    earlier: Attempt | None
    total_limit: int | None


@dataclass(eq=False)
class Decision:
    """One policy on one task, and the attempts that it has had so far."""

    policy: BasePolicy
    task: str
    samples: int = 1
    rotation: int = 0
    made: dict[tuple[Budget, int], tuple[Record, Reply]] = field(default_factory=dict)
    wanted: Wanted = field(init=False)
    committed: tuple[Record, Reply] = field(init=False)
    bill: Attempts = field(init=False)

    @property
    def may_extend(self) -> bool:
        policy = self.policy
        return (policy.extends or policy.kind == "custom") and len(set(policy.needs) - {0}) > 1

    def wants_more(self) -> bool:
        """Sets `wanted`, or else `committed` and `bill`."""
        try:
            attempt, self.bill = run_policy(self.policy, self._fetch, self.samples, self.rotation)
        except Wanted as wanted:
            self.wanted = wanted.with_traceback(None)
            return True
        self.committed = self.made[attempt.budget, attempt.sample]
        return False

    def job(self, asked: Job, so_far: Sequence[Reply] = ()) -> Job | None:
        """For one call of the wanted attempt. None if the calls so far have used up its limit."""
        wanted, earlier, limit = self.wanted, self.wanted.earlier, self.wanted.total_limit
        if limit is not None and (limit := limit - sum(each.tokens for each in so_far)) <= 0:
            return None
        goes_on = earlier and earlier.prompt_hash == prompt_hash(asked.prompt)
        is_last = budget_size(wanted.budget) == max(map(budget_size, self.policy.needs))
        return replace(
            asked,
            sample=wanted.sample,
            budgets=(wanted.budget,),
            total_limit=limit,
            earlier=self.made[earlier.budget, earlier.sample][1] if earlier and goes_on else None,
            may_go_on=self.may_extend and not is_last,
        )

    def take(self, record: Record, reply: Reply) -> None:
        self.made[self.wanted.budget, self.wanted.sample] = (record, reply)

    def _fetch(
        self, budget: Budget, sample: int, earlier: Attempt | None, total_limit: int | None
    ) -> Attempt:
        if (budget, sample) not in self.made:
            raise Wanted(budget, sample, earlier, total_limit)
        return attempt_of(self.made[budget, sample][0])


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
