"""Shares time and joules out over the work in flight.

Every moment since the ledger opened belongs to exactly one call of `spend` or `rest`, so the
accounts add up to the whole. Inside the ledger unknown joules are NaN, which spoils every sum that
it enters; they leave as None.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from pytest_thinkbudget.energy.busy import BusyWatch
from pytest_thinkbudget.energy.figures import Basis, Cost, EnergyReport, Idle

Use = Literal["loading", "replies", "blocks", "between"]
Phase = Literal["prefill", "thought", "answer", "whole"]  # "whole" where they cannot be told apart

IDLE_SECONDS = 0.5
# Work counts as disturbed once the machine was busy for this part of it: a blip is not enough.
BUSY_FRACTION = 0.1


@dataclass(eq=False, slots=True)
class Account:
    """What one piece of work has cost so far."""

    use: Use
    seconds: float = 0.0  # its share of the time
    joules: float = 0.0
    wall_seconds: float = 0.0  # the whole of every step that it took part in
    wait_seconds: float = 0.0  # the same, but a step of one sequence counts for one account only
    sequence_seconds: float = 0.0  # wall_seconds, times the sequences in flight
    busy_seconds: float = 0.0  # the part of wall_seconds when the machine was busy
    ended_at: float = float("-inf")


Shares = Sequence[tuple[Account, float]]


class Part(NamedTuple):
    """What one phase of a reply takes from an account."""

    account: Account
    phase: Phase
    fraction: float = 1.0


def use_of(shares: Shares) -> Use:
    """The accounts that share a step all have the same use."""
    account, _ = shares[0]
    return account.use


class Ledger:
    """Keeps time only, as when there is no meter. Subclasses put a price in joules on the time."""

    covers_cpu = False  # grading would show on the meter
    meter: str | None = None
    basis: Basis | None = None

    def __init__(
        self,
        note: str | None = None,
        watch: BusyWatch | None = None,
        clock: Callable[[], float] = time.perf_counter,
    ) -> None:
        self._note = note
        self._watch = watch
        self._clock = clock
        self._booked_until = clock()
        self._between = Account("between")
        self.seconds_by_use: dict[str, float] = defaultdict(float)
        self._busy_seconds = 0.0
        self._batched = False
        self._joules_by_use: dict[str, float] = defaultdict(float)
        self._idles: list[Idle] = []

    def spend(self, shares: Shares, in_flight: int = 1, waiting: Iterable[Account] = ()) -> None:
        """The time since the previous call belongs to these accounts, by their weights.

        Each of `waiting` stands for one reply that had to wait all that time.
        """
        shares = shares or [(self._between, 1.0)]
        weight = sum([weight for _, weight in shares])
        if weight <= 0:
            shares, weight = [(account, 1.0) for account, _ in shares], len(shares)
        now = self._clock()
        seconds, self._booked_until = now - self._booked_until, now
        busy_seconds = seconds if self._watch and self._watch.is_busy(now) else 0.0
        seconds_per_weight, sequence_seconds = seconds / weight, seconds * in_flight
        for account, its_weight in shares:
            account.seconds += its_weight * seconds_per_weight
            account.wall_seconds += seconds
            account.sequence_seconds += sequence_seconds
            account.busy_seconds += busy_seconds
            account.ended_at = now
        for account in waiting:
            account.wait_seconds += seconds
        use = use_of(shares)
        self.seconds_by_use[use] += seconds
        self._batched |= in_flight > 1
        if use != "between":
            self._busy_seconds += busy_seconds
        self._price(shares, weight, seconds)

    def rest(self) -> None:
        """The time since the previous call went on no reply."""
        self.spend(())

    def is_priced(self, accounts: Iterable[Account]) -> bool:
        """Whether the joules of these accounts are final."""
        return True

    def cost(self, parts: Sequence[Part]) -> Cost:
        """The cost of a reply that is made of these fractions of these accounts."""
        seconds = latency = wall_seconds = sequence_seconds = busy_seconds = 0.0
        by_phase: dict[Phase, float] = defaultdict(float)
        for account, phase, fraction in parts:
            seconds += account.seconds * fraction
            latency += account.wait_seconds * fraction
            wall_seconds += account.wall_seconds * fraction
            sequence_seconds += account.sequence_seconds * fraction
            busy_seconds += account.busy_seconds * fraction
            by_phase[phase] += account.joules * fraction
        busy = busy_seconds > BUSY_FRACTION * wall_seconds
        joules = known(sum(by_phase.values()))
        if joules is None or not self.is_priced(account for account, _, _ in parts):
            return Cost(seconds=known(seconds), latency=known(latency), busy=busy)
        basis = self._basis(batched=sequence_seconds > wall_seconds)
        return Cost(
            seconds=known(seconds),
            latency=known(latency),
            joules=joules,
            prefill_joules=known(by_phase["prefill"]),
            thought_joules=known(by_phase["thought"]),
            answer_joules=known(by_phase["answer"]),
            basis=basis,
            batch=sequence_seconds / wall_seconds if basis == "shared" else None,
            busy=busy,
        )

    def check_idle(self, force: bool = False) -> Idle:
        """Rest, and look at the machine. With no real meter this is done only if forced."""
        if not force:
            return Idle()
        self._idles.append(self._look_while_resting())
        return self._idles[-1]

    def describe(self) -> str:
        """One line for the header."""
        return "; ".join(filter(None, [self.meter or "not measured", self._note]))

    def report(self) -> EnergyReport:
        """What has been spent so far."""
        total_joules = known(sum(self._joules_by_use.values()))
        by_use = {use: joules for use, joules in self._joules_by_use.items() if joules > 0}
        seconds = sum(self.seconds_by_use.values())
        return EnergyReport(
            meter=self.meter,
            basis=self._basis(self._batched) if total_joules else None,
            note=self._note,
            seconds=seconds,
            total_joules=total_joules,
            joules_by_use=by_use if total_joules else {},
            idle_before=self._idles[0] if self._idles else None,
            idle_after=self._idles[-1] if len(self._idles) > 1 else None,
            busy=self._busy_seconds > BUSY_FRACTION * (seconds - self.seconds_by_use["between"]),
        )

    def close(self) -> None:
        """Let go of the meter."""

    def _price(self, shares: Shares, weight: float, seconds: float) -> None:
        """Charge for the step that has just been booked, now or when its joules are known."""

    def _charge(self, shares: Shares, joules_per_weight: float) -> None:
        by_use = self._joules_by_use
        for account, weight in shares:
            joules = weight * joules_per_weight
            account.joules += joules
            by_use[account.use] += joules

    def _basis(self, batched: bool) -> Basis | None:
        return "shared" if batched and self.basis == "measured" else self.basis

    def _look_while_resting(self) -> Idle:
        if self._watch is None:
            return Idle()
        busy = self._watch.is_busy_during(lambda: time.sleep(IDLE_SECONDS))
        self.rest()
        return Idle(busy=busy)


def known(amount: float) -> float | None:
    """None for NaN, and for the 0 of something that was never measured."""
    return amount if amount > 0 else None


class EstimatedLedger(Ledger):
    """For `watts:N`: a power that the user states, times the engine's time."""

    basis = "estimated"

    def __init__(self, watts: float, watch: BusyWatch | None = None) -> None:
        super().__init__(watch=watch)
        self.meter = f"ESTIMATE ({watts:g} W times the time; nothing is measured)"
        self._watts = watts

    def _price(self, shares: Shares, weight: float, seconds: float) -> None:
        self._charge(shares, self._watts * seconds / weight)


# Powers of two: their sums are exact in any order.
JOULES_PER_TOKEN = 1 / 4
SECONDS_PER_TOKEN = 1 / 64


class SimulatedLedger(Ledger):
    """The stub's. It ignores the clock, so its figures do not depend on the batching."""

    meter = f"SIMULATED ({JOULES_PER_TOKEN} J a token)"
    basis = "simulated"

    def spend(self, shares: Shares, in_flight: int = 1, waiting: Iterable[Account] = ()) -> None:
        for account, tokens in shares:
            account.seconds += tokens * SECONDS_PER_TOKEN
            account.wait_seconds = account.seconds
            self.seconds_by_use[account.use] += tokens * SECONDS_PER_TOKEN
        self._charge(shares, JOULES_PER_TOKEN)
