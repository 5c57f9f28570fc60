"""What a policy may see and ask for, and what it is charged. Replay and live runs share this."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple, Protocol

import msgspec
from msgspec.structs import replace

from pytest_thinkbudget.budgets import UNLIMITED, Budget, as_budget
from pytest_thinkbudget.energy.figures import TOTALS, Amount, Amounts
from pytest_thinkbudget.engine.jobs import Finish, Probe
from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.records.record import Record, Slot

_OF_A_PROBE = ("answer", "extracted", "mean_logprob")


class NotApplicableError(ThinkBudgetError):
    """The policy cannot work on these replies. A report shows the reason instead of figures."""


class Attempt(Amounts, frozen=True):
    """One reply, with all that an application could know of it, and its cost if made alone.

    A record's `failure` and `timed_out` are left out too, since they tell of the hidden tests.
    """

    budget: Budget
    finish: Finish
    tokens: int
    sample: int = 0
    answer: str | None = None  # None where a recording keeps no text
    think_tokens: int | None = None
    prompt_tokens: int | None = None
    spilled_tokens: int = 0
    visible_pass: bool | None = None
    extracted: str | None = None
    behaviour: tuple[str | None, ...] | None = None
    mean_logprob: float | None = None
    min_logprob: float | None = None
    entropy: float | None = None
    calls: int = 1
    is_probe: bool = False  # the thought was not over: this is an answer from along the way
    prompt_hash: str | None = None

    @property
    def has_answer(self) -> bool:
        if self.visible_pass:
            return True
        if self.finish == "cut_off" and self.think_tokens == self.tokens:
            return False
        if self.answer is None:
            return (
                self.finish != "cut_off" or not self.budget.thinks or self.think_tokens is not None
            )
        return bool(self.answer) and not self.answer.isspace()


def attempt_of(record: Record) -> Attempt:
    return msgspec.convert(record, Attempt, from_attributes=True)


class Wanted(NamedTuple):
    """An attempt that a policy has asked for."""

    slot: Slot
    earlier: Attempt | None = None  # whose thought it carries on
    total_limit: int | None = None  # on all of its tokens


class Supplier(Protocol):
    """Where one task's attempts come from: records in a replay, and else the model."""

    def attempts(self, wanted: Sequence[Wanted]) -> list[Attempt]:
        """Their counts and costs are those of whole replies, even where a thought is carried on."""

    def probes(self, slot: Slot, after_tokens: int, at_least: float) -> "ProbedThought":
        """From the thought's start, at least as far as the first later probe that is so sure."""


class ProbedThought(NamedTuple):
    prompt_tokens: int | None
    probes: Sequence[Probe]


class Policy(Protocol):
    @property
    def spec(self) -> str: ...

    @property
    def needs(self) -> tuple[Budget, ...]:
        """Each budget that `decide` may ask for, as often as it may ask."""

    def decide(self, attempts: "Attempts") -> Attempt:
        """The attempt to commit. It may be run several times for one task, so it keeps no state."""


@lru_cache(maxsize=4096)
def sample_order(
    needs: tuple[Budget, ...], samples: int, rotation: int
) -> dict[Budget, tuple[int, ...]]:
    """The samples that a policy gets at each budget, in order, in one of `samples` rotations."""
    counts = Counter(needs)
    pool = max([samples, *counts.values()])  # a repeated budget never gets one sample twice
    return {
        budget: tuple((rotation + turn) % pool for turn in range(count))
        for budget, count in counts.items()
    }


def ladder_slots(needs: tuple[Budget, ...], samples: int, rotation: int) -> list[Slot]:
    """The budget and sample of each attempt, if all were asked for in the order of `needs`."""
    order = sample_order(needs, samples, rotation)
    return [
        Slot(budget, order[budget][needs[:at].count(budget)]) for at, budget in enumerate(needs)
    ]


def needed_attempts(policy: Policy, samples: int) -> set[Slot]:
    """The budgets and samples that a run must generate for the policy to be replayed."""
    needs = tuple(policy.needs)
    return {slot for turn in range(samples) for slot in ladder_slots(needs, samples, turn)}


class Attempts:
    """One task's replies, as a policy asks for them, and the bill so far (None if unknown)."""

    def __init__(self, supplier: Supplier, order: dict[Budget, tuple[int, ...]]) -> None:
        self._tried: list[Attempt] = []
        self._supplier = supplier
        self._order = order
        self._used: set[tuple[Budget, int]] = set()
        self._reached: dict[Slot, Attempt] = {}  # the thoughts that stand at a probe
        self.tokens = 0
        self.think_tokens: int | None = 0
        self.prompt_tokens: int | None = 0
        self.joules: float | None = 0.0
        self.seconds: float | None = 0.0
        self.latency: float | None = 0.0

    @property
    def tried(self) -> list[Attempt]:
        return self._tried[:]

    def ask(self, budget: Budget | int | str) -> Attempt:
        """The next sample at this budget, charged in full."""
        return self._charge(self._take(self._next_slot(as_budget(budget))))

    def ask_all(self, budgets: Iterable[Budget | int | str]) -> list[Attempt]:
        """As `ask` for each. They share a batch, so the wait is that of the slowest alone."""
        wanted = []
        for budget in budgets:
            self._used.add(slot := self._next_slot(as_budget(budget)))
            wanted.append(Wanted(slot))
        new, waited = self._supplier.attempts(wanted), self.latency
        self._tried += map(self._charge, new)
        if waited is not None and self.latency is not None:
            self.latency = waited + max((each.latency or 0.0 for each in new), default=0.0)
        return new

    def extend(self, earlier: Attempt, budget: Budget | int | str) -> Attempt:
        """The same thought carried on, charged the further thinking and the new answer."""
        budget = as_budget(budget)
        if budget <= earlier.budget:
            raise ThinkBudgetError(
                f"A thought at budget {earlier.budget} cannot be carried on to {budget}. "
                "Give `extend` a larger budget, or use `ask`."
            )
        if not earlier.budget.thinks:  # there is no thought to carry on
            return self.ask(budget)
        slot = self._next_slot(budget, only_sample=earlier.sample)
        new = self._take(slot, earlier if earlier.calls == 1 else None)
        if earlier.calls > 1 or new.prompt_hash != earlier.prompt_hash:  # no one thought goes on
            return self._charge(new)
        if new.think_tokens is None or earlier.think_tokens is None:
            raise NotApplicableError("the records do not count thinking tokens apart")
        # What spilled past the earlier thought's end is no part of the thought that goes on.
        paid = int(min(earlier.think_tokens - earlier.spilled_tokens, earlier.budget.tokens))
        share = None
        if new.joules and new.thought_joules and (earlier.thought_joules or earlier.answer_joules):
            further = new.thought_joules
            further -= (earlier.thought_joules or 0.0) * paid / max(earlier.think_tokens, 1)
            share = (further + (new.answer_joules or 0.0)) / new.joules
        rest = replace(new, tokens=new.tokens - paid, think_tokens=new.think_tokens - paid)
        self._charge(replace(rest, prompt_tokens=new.prompt_tokens and 0), share)
        return new

    def within(self, tokens: int) -> Attempt | None:
        """The free-running reply if it ends in under `tokens`; else None, charged up to that."""
        new = self._take(self._next_slot(UNLIMITED), total_limit=tokens)
        if new.finish != "cut_off" and new.tokens < tokens:
            return self._charge(new)
        tokens = min(tokens, new.tokens)  # a lower limit may have ended it first
        share = tokens / max(new.tokens, 1)
        if new.joules and new.prefill_joules:  # the prompt is paid for in full
            share += (1 - share) * new.prefill_joules / new.joules
        # That a thought spilled shows only later, so an abandoned reply counts just its first.
        thinking = new.think_tokens and min(new.think_tokens - new.spilled_tokens, tokens)
        self._charge(replace(new, tokens=tokens, think_tokens=thinking), share)
        return None

    def probe(self, budget: Budget | int | str, at_least: float = 0.0) -> Attempt:
        """Thinks on to the next probe that is at least so sure, or else to the reply at the budget.

        It is charged the further thinking, and every probe on the way. One from which no answer
        can be read is passed over.
        """
        slot = self._next_slot(as_budget(budget))
        while (attempt := self._next_probe(slot, at_least)).is_probe and attempt.extracted is None:
            self._tried.pop()
        return attempt

    def _next_probe(self, slot: Slot, at_least: float) -> Attempt:
        paid = self._reached.get(slot)
        after = paid.tokens if paid else -1
        prompt_tokens, probes = self._supplier.probes(slot, after, at_least)
        if paid:  # What follows is charged from the thought's start.
            self._charge(paid, -1.0, count=-1)
        for probe in (each for each in probes if each.at > after):
            amounts = {name: getattr(probe, name) for name in TOTALS}
            own = Attempt(slot.budget, "forced", probe.tokens, slot.sample, None, 0, 0, **amounts)
            self._charge(own)
            if probe.is_sure(at_least):
                amounts = {name: getattr(probe, f"thought_{name}") for name in TOTALS}
                thought = replace(own, tokens=probe.at, think_tokens=probe.at, **amounts)
                thought = self._charge(replace(thought, prompt_tokens=prompt_tokens))
                self._reached[slot] = thought
                shown = {name: getattr(probe, name) for name in _OF_A_PROBE}
                new = replace(thought, tokens=probe.at + probe.tokens, is_probe=True, **shown)
                self._tried.append(new)
                return new
        return self._charge(self._take(slot))

    def _take(
        self, slot: Slot, earlier: Attempt | None = None, total_limit: int | None = None
    ) -> Attempt:
        [new] = self._supplier.attempts([Wanted(slot, earlier, total_limit)])
        self._used.add(slot)
        self._tried.append(new)
        return new

    def _next_slot(self, budget: Budget, only_sample: int | None = None) -> Slot:
        for sample in self._order.get(budget, ()):
            if (budget, sample) not in self._used and only_sample in (None, sample):
                return Slot(budget, sample)
        raise ThinkBudgetError(
            f"A policy asked for budget {budget!r} more often than its `needs` lists it. "
            "List each budget there once for every time that it may be asked for."
        )

    def _charge(self, attempt: Attempt, share: float | None = 1.0, count: int = 1) -> Attempt:
        """`count` times its tokens, and this share of its time and energy."""
        self.tokens += count * attempt.tokens
        self.think_tokens = _plus(self.think_tokens, attempt.think_tokens, count)
        self.prompt_tokens = _plus(self.prompt_tokens, attempt.prompt_tokens, count)
        self.joules = _plus(self.joules, attempt.joules, share)
        self.seconds = _plus(self.seconds, attempt.seconds, share)
        self.latency = _plus(self.latency, attempt.latency, share)
        return attempt


def commit(policy: Policy, attempts: Attempts) -> Attempt:
    """The attempt that the policy commits on one task. What the supplier raises passes through."""
    committed = policy.decide(attempts)
    if committed not in attempts._tried:
        raise ThinkBudgetError(
            f"Policy {policy.spec} returned {committed!r:.60}. Its `decide` must return one of "
            "the attempts that it asked for."
        )
    return committed


def _plus(total: Amount | None, more: Amount | None, times: Amount | None) -> Amount | None:
    return None if total is None or more is None or times is None else total + more * times
