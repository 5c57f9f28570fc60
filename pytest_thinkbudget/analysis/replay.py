"""Runs policies over one suite's records, as if each were asking the model."""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec.structs import asdict, replace

from pytest_thinkbudget.analysis.costs import Price, priced
from pytest_thinkbudget.analysis.intervals import Floats
from pytest_thinkbudget.budgets import Budget
from pytest_thinkbudget.engine.jobs import Probe
from pytest_thinkbudget.policies import Attempt, Attempts
from pytest_thinkbudget.policies.agreement import plausible
from pytest_thinkbudget.policies.attempts import (
    NotApplicableError,
    ProbedThought,
    Wanted,
    attempt_of,
    commit,
    ladder_slots,
    needed_attempts,
    sample_order,
)
from pytest_thinkbudget.policies.base import BasePolicy
from pytest_thinkbudget.policies.ladders import Escalate, Fixed, Oracle, Random, last_answered
from pytest_thinkbudget.records.record import Record, Slot, probed_thoughts

NOT_PROBED = (
    "no thought was probed. That takes a short answer to compare with, and a test that asks once "
    "and leaves the reply to `grade`"
)


class Outcomes(NamedTuple):
    """A policy's results, one value per task: the mean over rotations, or NaN if unknown."""

    correct: Floats
    false_visible_commit: Floats
    cut_off: Floats
    unreadable: Floats
    unread_mark: Floats  # equal for two policies where they commit the same unreadable answers
    attempts: Floats
    tokens: Floats
    think_tokens: Floats
    prompt_tokens: Floats
    joules: Floats
    seconds: Floats
    latency: Floats
    weighted_tokens: Floats
    dollars: Floats
    waits: Floats  # a column for each rotation, since a percentile of means would hide slow ones


_COLUMNS = Outcomes._fields[: Outcomes._fields.index("latency") + 1]  # the rest follow from these
_billed = attrgetter(*_COLUMNS[_COLUMNS.index("tokens") :])


def pool(parts: Iterable[Outcomes]) -> Outcomes:
    return Outcomes(*map(np.concatenate, zip(*parts, strict=True)))


class _Supplier(dict[Slot, Attempt]):
    """One task's attempts. It holds no record, so a policy cannot reach a hidden result."""

    def __init__(self) -> None:
        self.thoughts: dict[int, tuple[Attempt, Sequence[Probe]]] = {}  # by sample

    def attempts(self, wanted: Sequence[Wanted]) -> list[Attempt]:
        return [self[each.slot] for each in wanted]

    def probes(self, slot: Slot, after_tokens: int, at_least: float) -> ProbedThought:
        (budget, sample), own = slot, self[slot]
        # A thought with no probes, such as that of a code task, runs on to its reply.
        whole, probes = self.thoughts.get(sample, (own, ()))
        ended = own.finish == "stop" == whole.finish
        reaches = ended or whole.budget >= budget
        if not reaches or whole.prompt_hash != own.prompt_hash:
            raise NotApplicableError(f"the thoughts at budget {budget} are not those probed")
        return ProbedThought(
            own.prompt_tokens, [each for each in probes if each.at < budget.tokens]
        )


class _Climb(BasePolicy):
    """Tries every budget whatever it shows."""

    name = "climb"

    def decide(self, attempts: Attempts) -> Attempt:
        return last_answered([attempts.ask(budget) for budget in self.needs])


class SuiteReplay:
    def __init__(self, records: list[Record], samples: int) -> None:
        self.records = records
        self.samples = samples
        self.by_task: dict[str, dict[Slot, Record]] = defaultdict(dict)
        self._suppliers: dict[str, _Supplier] = defaultdict(_Supplier)
        self._tasks_with: dict[Slot, set[str]] = defaultdict(set)
        self._tables: dict[tuple[str, tuple[str, ...]], Floats] = {}
        for record in records:
            slot = Slot(record.budget, record.sample)
            self.by_task[record.task][slot] = record
            self._suppliers[record.task][slot] = attempt_of(record)
            self._tasks_with[slot].add(record.task)
        self._probed = probed_thoughts(records)
        for (_, task, sample), record in self._probed.items():
            ungraded = [msgspec.convert(asdict(probe), Probe) for probe in record.probes or ()]
            supplier = self._suppliers[task]
            supplier.thoughts[sample] = (supplier[Slot(record.budget, sample)], ungraded)

    @cached_property
    def checked_tasks(self) -> set[str]:
        """The tasks that have a visible test."""
        return {record.task for record in self.records if record.visible_pass is not None}

    @cached_property
    def checks(self) -> set[bool]:
        """Holds True if some task has a visible test, and False if some has none."""
        return {task in self.checked_tasks for task in self.by_task} or {False}

    def covered(self, policy: BasePolicy) -> set[str]:
        """The tasks that have every record that the policy may ask for."""
        needed = needed_attempts(policy, self.samples)
        return set.intersection(*(self._tasks_with.get(slot, set()) for slot in needed))

    def obstacle(self, policy: BasePolicy) -> str | None:
        """Why the policy does not apply to this suite, if it does not."""
        parts = (policy.part(has_check=has_check) for has_check in sorted(self.checks))
        return next(filter(None, map(self._lacking_signal, parts)), None) or self._lacking(policy)

    def decider(self, policy: BasePolicy, task: str) -> BasePolicy:
        part = policy.part(has_check=task in self.checked_tasks)
        return part.for_task(self.records[0].suite, task)

    def _lacking_signal(self, policy: BasePolicy) -> str | None:
        signal = policy.relies_on
        if signal == "visible" and not self.checked_tasks:
            return "the tasks have no visible test"
        if signal == "probes" and not self._probed:
            return NOT_PROBED
        if signal == "agreement" and not self._comparable:
            return (
                "the records hold no behaviour signatures or extracted answers. To get them, grade "
                "the replies again: pytest SUITE --think-model=RECORDS.jsonl"
            )
        return None

    def _lacking(self, policy: BasePolicy) -> str | None:
        if self.covered(policy):
            return None
        lacking = needed_attempts(policy, self.samples) - self._tasks_with.keys()
        if not lacking:
            return "no task has all the records needed"
        budget, sample = min(lacking, key=lambda slot: (slot.sample, slot.budget))
        return (
            f"there are no records at budget {budget}, sample {sample}. "
            "A run with --think-policy generates what a policy needs"
        )

    @cached_property
    def _comparable(self) -> bool:
        if any(each.extracted is not None or each.behaviour is not None for each in self.records):
            return True
        # Where every answer is plainly wrong there is nothing to compare, so nothing is missing.
        return not any(plausible(attempt_of(record)) for record in self.records)

    def replay(
        self, policy: BasePolicy, tasks: Sequence[str], price: Price | None = None
    ) -> Outcomes:
        """Raises NotApplicableError if the policy finds that it cannot work on these records."""
        if isinstance(policy, Random):
            table = self._by_chance(policy.needs, tasks)
        elif isinstance(policy, Oracle):
            table = self._with_hindsight(policy.needs, tasks)
        else:
            table = self._table(policy, tasks)
        means = dict(zip(_COLUMNS, table.mean(axis=1).T, strict=True))
        waits = table[:, :, _COLUMNS.index("latency")]
        if isinstance(policy, Random):  # its table blends several climbs, and holds no one wait
            waits = np.full(waits.shape, np.nan)
        costs = priced(means["prompt_tokens"], means["tokens"], price)
        return Outcomes(**means, **costs, waits=waits)

    def stops(self, policy: BasePolicy) -> dict[tuple[str, int], int | None]:
        """By task and sample, the place of the probe that it commits, or None for the reply."""
        places = {}
        for task in self.covered(policy):
            for rotation in range(self.samples):
                with suppress(NotApplicableError):
                    chosen, _ = self._run(policy, task, rotation)
                    places[task, chosen.sample] = chosen.think_tokens if chosen.is_probe else None
        return places

    def _run(self, policy: BasePolicy, task: str, rotation: int) -> tuple[Attempt, Attempts]:
        bill = Attempts(self._suppliers[task], sample_order(policy.needs, self.samples, rotation))
        return commit(policy, bill), bill

    def _table(self, policy: BasePolicy, tasks: Sequence[str]) -> Floats:
        """The figures of Outcomes, by task and rotation. `random` reuses those of others."""
        key = (policy.spec, tuple(tasks))
        if key not in self._tables:
            self._tables[key] = self._decide_all(policy, tasks)
        return self._tables[key]

    def _decide_all(self, policy: BasePolicy, tasks: Sequence[str]) -> Floats:
        policy = policy.fitted_to(self.records, self.samples)
        figures: list[float | None] = []
        for task in tasks:
            found, decider = self.by_task[task], self.decider(policy, task)
            for rotation in range(self.samples):
                committed, bill = self._run(decider, task, rotation)
                record = found[Slot(committed.budget, committed.sample)]
                if committed.is_probe:
                    record = self._at_probe(record, committed)
                figures += _figures(record, bill, len(bill.tried))
        return np.array(figures, dtype=float).reshape(len(tasks), self.samples, -1)

    def _at_probe(self, record: Record, committed: Attempt) -> Record:
        probes = self._probed[record.suite, record.task, record.sample].probes or ()
        probe = next(each for each in probes if each.at == committed.think_tokens)
        verdict = {"visible_pass": None, "hidden_pass": probe.hidden_pass}
        unreadable = None if record.unreadable is None else probe.extracted is None
        return replace(
            record, finish="forced", answer=probe.answer, unreadable=unreadable, **verdict
        )

    def _by_chance(self, budgets: tuple[Budget, ...], tasks: Sequence[str]) -> Floats:
        climbed = self._table(Escalate(budgets), tasks)[:, :, _COLUMNS.index("attempts")]
        heights, counts = np.unique(climbed.astype(int), return_counts=True)
        climbs = [(_Climb if top > 1 else Fixed)(budgets[:top]) for top in heights]
        tables = [self._table(climb, tasks) for climb in climbs]
        return np.asarray(np.average(tables, axis=0, weights=counts))

    def _with_hindsight(self, budgets: tuple[Budget, ...], tasks: Sequence[str]) -> Floats:
        ladders = [ladder_slots(budgets, self.samples, turn) for turn in range(self.samples)]
        figures: list[float | None] = []
        for task in tasks:
            found = self.by_task[task]
            for ladder in ladders:
                right = [found[slot] for slot in ladder if found[slot].hidden_pass]
                record = min(right, key=_thinking, default=found[ladder[-1]])
                figures += _figures(record, record, 1)
        return np.array(figures, dtype=float).reshape(len(tasks), self.samples, -1)


def _figures(committed: Record, bill: Attempts | Record, attempts: int) -> tuple[float | None, ...]:
    unreadable = not committed.hidden_pass and committed.unreadable
    return (
        committed.hidden_pass,
        committed.is_false_pass,
        committed.finish == "cut_off",
        unreadable,
        zlib.crc32(ascii(committed.answer or committed.key).encode()) if unreadable else 0,
        attempts,
        *_billed(bill),
    )


def _thinking(record: Record) -> int:
    return record.tokens if record.think_tokens is None else record.think_tokens
