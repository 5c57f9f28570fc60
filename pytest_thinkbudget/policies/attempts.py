"""What a policy may see and ask for, and what it is charged. Replay and live runs share this."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Protocol

import msgspec

from pytest_thinkbudget.budgets import UNLIMITED, Budget, budget_size
from pytest_thinkbudget.energy.figures import Amounts
from pytest_thinkbudget.engine.jobs import Finish, Probe
from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.records.record import Record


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
            return self.finish != "cut_off" or self.budget == 0 or self.think_tokens is not None
        return bool(self.answer) and not self.answer.isspace()


def attempt_of(record: Record) -> Attempt:
    return msgspec.convert(record, Attempt, from_attributes=True)


# (budget, sample, the attempt whose thought is carried on, a limit on all tokens) -> the attempt.
# Its counts and costs are those of the whole reply, even where it carries a thought on.
Fetch = Callable[[Budget, int, Attempt | None, int | None], Attempt]


# (budget, sample, the thinking tokens so far, a probability) -> the thought's probes from the
# start, at least as far as the first later one that is so sure.
FetchProbes = Callable[[Budget, int, int, float], Sequence[Probe]]


def _no_probes(*_: object) -> Sequence[Probe]:
    raise NotApplicableError("the thoughts were not probed")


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


def ladder_slots(
    needs: tuple[Budget, ...], samples: int, rotation: int
) -> list[tuple[Budget, int]]:
    """The budget and sample of each attempt, if all were asked for in the order of `needs`."""
    order = sample_order(needs, samples, rotation)
    return [(budget, order[budget][needs[:at].count(budget)]) for at, budget in enumerate(needs)]


def needed_attempts(policy: Policy, samples: int) -> set[tuple[Budget, int]]:
    """The budgets and samples that a run must generate for the policy to be replayed."""
    needs = tuple(policy.needs)
    return {slot for turn in range(samples) for slot in ladder_slots(needs, samples, turn)}


class Attempts:
    """One task's replies, as a policy asks for them, and the bill so far (None if unknown)."""

    def __init__(
        self, fetch: Fetch, fetch_probes: FetchProbes, order: dict[Budget, tuple[int, ...]]
    ) -> None:
        self._fetch = fetch
        self._fetch_probes = fetch_probes
        self._reached: dict[tuple[Budget, int], Probe] = {}
        self._order = order
        self._taken: dict[tuple[Budget, ...], Attempt] = {}  # by budget, sample and a probe's place
        self.tokens = 0
        self.think_tokens: int | None = 0
        self.joules: float | None = 0.0
        self.seconds: float | None = 0.0

    @property
    def tried(self) -> list[Attempt]:
        return list(self._taken.values())

    def ask(self, budget: Budget) -> Attempt:
        """The next sample at this budget, charged in full."""
        new = self._take(budget, self._order.get(budget, ()), None, None)
        self._charge(new.tokens, new.think_tokens, new.joules, new.seconds)
        return new

    def extend(self, earlier: Attempt, budget: Budget) -> Attempt:
        """The same thought carried on, charged the further thinking and the new answer."""
        if budget_size(budget) <= budget_size(earlier.budget):
            raise ThinkBudgetError(
                f"A thought at budget {earlier.budget} cannot be carried on to {budget}. "
                "Give `extend` a larger budget, or use `ask`."
            )
        if earlier.budget == 0:  # there is no thought to carry on
            return self.ask(budget)
        same_sample = (earlier.sample,) if earlier.sample in self._order.get(budget, ()) else ()
        new = self._take(budget, same_sample, earlier if earlier.calls == 1 else None, None)
        if (
            earlier.calls > 1 or new.prompt_hash != earlier.prompt_hash
        ):  # not one and the same thought
            self._charge(new.tokens, new.think_tokens, new.joules, new.seconds)
            return new
        if new.think_tokens is None or earlier.think_tokens is None:
            raise NotApplicableError("the records do not count thinking tokens apart")
        # What spilled past the earlier thought's end is no part of the thought that goes on.
        paid = int(min(earlier.think_tokens - earlier.spilled_tokens, budget_size(earlier.budget)))
        joules = seconds = None
        if new.joules and new.thought_joules and (earlier.thought_joules or earlier.answer_joules):
            further = new.thought_joules
            further -= (earlier.thought_joules or 0.0) * paid / max(earlier.think_tokens, 1)
            joules = further + (new.answer_joules or 0.0)
            seconds = _scaled(new.seconds, joules / new.joules)
        self._charge(new.tokens - paid, new.think_tokens - paid, joules, seconds)
        return new

    def within(self, tokens: int) -> Attempt | None:
        """The free-running reply if it ends in under `tokens`; else None, charged up to that."""
        new = self._take(UNLIMITED, self._order.get(UNLIMITED, ()), None, tokens)
        if new.finish != "cut_off" and new.tokens < tokens:
            self._charge(new.tokens, new.think_tokens, new.joules, new.seconds)
            return new
        tokens = min(tokens, new.tokens)  # a lower limit may have ended it first
        share = tokens / max(new.tokens, 1)
        if new.joules and new.prefill_joules:  # the prompt is paid for in full
            share += (1 - share) * new.prefill_joules / new.joules
        # That a thought spilled shows only later, so an abandoned reply counts just its first.
        thinking = new.think_tokens and min(new.think_tokens - new.spilled_tokens, tokens)
        self._charge(tokens, thinking, _scaled(new.joules, share), _scaled(new.seconds, share))
        return None

    def probe(self, budget: Budget, at_least: float = 0.0) -> Attempt:
        """Thinks on to the next probe that is at least so sure, or else to the reply at the budget.

        It is charged the further thinking, and every probe on the way.
        """
        sample = self._next_sample(budget, self._order.get(budget, ()))
        paid = self._reached.get((budget, sample), _THOUGHT_START)
        for probe in self._fetch_probes(budget, sample, paid.at, at_least):
            if probe.at <= paid.at:
                continue
            self._charge(probe.tokens, 0, probe.joules, probe.seconds)
            if probe.is_sure(at_least):
                self._charge_since(
                    paid, probe.at, probe.at, probe.thought_joules, probe.thought_seconds
                )
                self._reached[budget, sample] = probe
                new = self._taken[budget, sample, probe.at] = _as_attempt(probe, budget, sample)
                return new
        new = self._take(budget, (sample,), None, None)
        self._charge_since(paid, new.tokens, new.think_tokens, new.joules, new.seconds)
        return new

    def _charge_since(
        self,
        paid: Probe,
        tokens: int,
        thinking: int | None,
        joules: float | None,
        seconds: float | None,
    ) -> None:
        self._charge(
            tokens - paid.at,
            thinking and thinking - paid.at,
            _less(joules, paid.thought_joules),
            _less(seconds, paid.thought_seconds),
        )

    def _take(
        self, budget: Budget, samples: tuple[int, ...], earlier: Attempt | None, limit: int | None
    ) -> Attempt:
        sample = self._next_sample(budget, samples)
        new = self._taken[budget, sample] = self._fetch(budget, sample, earlier, limit)
        return new

    def _next_sample(self, budget: Budget, samples: tuple[int, ...]) -> int:
        for sample in samples:
            if (budget, sample) not in self._taken:
                return sample
        raise ThinkBudgetError(
            f"A policy asked for budget {budget!r} more often than its `needs` lists it. "
            "List each budget there once for every time that it may be asked for."
        )

    def _charge(
        self, tokens: int, thinking: int | None, joules: float | None, seconds: float | None
    ) -> None:
        self.tokens += tokens
        so_far = self.think_tokens
        self.think_tokens = None if thinking is None or so_far is None else so_far + thinking
        self.joules = None if joules is None or self.joules is None else self.joules + joules
        self.seconds = None if seconds is None or self.seconds is None else self.seconds + seconds


def run_policy(
    policy: Policy,
    fetch: Fetch,
    samples: int = 1,
    rotation: int = 0,
    fetch_probes: FetchProbes = _no_probes,
) -> tuple[Attempt, Attempts]:
    """The attempt that the policy commits on one task, and its bill. What `fetch` raises passes."""
    attempts = Attempts(fetch, fetch_probes, sample_order(tuple(policy.needs), samples, rotation))
    committed = policy.decide(attempts)
    if committed not in attempts._taken.values():
        raise ThinkBudgetError(
            f"Policy {policy.spec} returned {committed!r:.60}. Its `decide` must return one of "
            "the attempts that it asked for."
        )
    return committed, attempts


_THOUGHT_START = Probe(at=0, tokens=0, thought_seconds=0.0, thought_joules=0.0)


def _as_attempt(probe: Probe, budget: Budget, sample: int) -> Attempt:
    return Attempt(
        budget,
        "forced",
        probe.at + probe.tokens,
        sample,
        answer=probe.answer,
        think_tokens=probe.at,
        extracted=probe.extracted,
        mean_logprob=probe.mean_logprob,
        is_probe=True,
    )


def _less(amount: float | None, paid: float | None) -> float | None:
    return None if amount is None or paid is None else amount - paid


def _scaled(amount: float | None, share: float) -> float | None:
    return None if amount is None else amount * share
