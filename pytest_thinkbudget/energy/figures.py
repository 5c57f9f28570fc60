"""The two ledgers: what one reply would cost alone, and what a run really spent."""

from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Literal, TypeVar

import msgspec

Amount = TypeVar("Amount", int, float)

# measured: the reply ran alone. shared: a batch's energy, shared out by tokens.
Basis = Literal["measured", "shared", "estimated", "simulated"]
_LEAST_DIRECT_FIRST: tuple[Basis, ...] = ("simulated", "estimated", "shared", "measured")


class Amounts(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """What a reply would take if made alone. Costs, records and attempts all have these."""

    seconds: float | None = None  # engine time, shared out like the joules
    latency: float | None = None  # seconds of the wall clock for which it was being worked on
    joules: float | None = None  # None if not measured; never 0
    prefill_joules: float | None = None
    thought_joules: float | None = None
    answer_joules: float | None = None


TOTALS = ("seconds", "latency", "joules")  # the amounts that are not a part of another


class Cost(Amounts, frozen=True, kw_only=True, omit_defaults=True):
    basis: Basis | None = None  # None without joules
    batch: float | None = None  # mean sequences in flight, where the basis is "shared"
    busy: bool = False  # other programs loaded the machine meanwhile


class Idle(msgspec.Struct, frozen=True, kw_only=True):
    """A look at the machine while the engine rests."""

    watts: float | None = None
    busy: bool = False


class EnergyReport(msgspec.Struct, frozen=True, kw_only=True):
    meter: str | None = None  # such as "rapl (package-0, dram)"; None without one
    basis: Basis | None = None
    note: str | None = None  # one line: why joules are missing, and how to get them
    seconds: float = 0.0
    total_joules: float | None = None  # gross; idle power is not subtracted
    # loading, replies, blocks (measured by tests) and between (grading, waiting): they add up.
    joules_by_use: dict[str, float] = {}
    idle_before: Idle | None = None
    idle_after: Idle | None = None
    busy: bool = False


def add_costs(costs: Sequence[Cost]) -> Cost:
    """The cost of several calls. A figure is unknown if it is unknown for any of them."""
    seconds = total_if_known([cost.seconds for cost in costs])
    latency = total_if_known([cost.latency for cost in costs])
    joules = total_if_known([cost.joules for cost in costs])
    busy = any(cost.busy for cost in costs)
    if joules is None:
        return Cost(seconds=seconds, latency=latency, busy=busy)
    basis = least_direct(cost.basis for cost in costs)
    # A call's seconds times its batch is about the time for which it was in flight.
    batches = [cost.batch or 1.0 for cost in costs]
    in_flight_seconds = [(cost.seconds or 1.0) * (cost.batch or 1.0) for cost in costs]
    return Cost(
        seconds=seconds,
        latency=latency,
        joules=joules,
        # Beside known joules, a phase is None only where the call did not go through it.
        prefill_joules=sum(cost.prefill_joules or 0.0 for cost in costs) or None,
        thought_joules=sum(cost.thought_joules or 0.0 for cost in costs) or None,
        answer_joules=sum(cost.answer_joules or 0.0 for cost in costs) or None,
        basis=basis,
        batch=fmean(batches, in_flight_seconds) if basis == "shared" else None,
        busy=busy,
    )


def least_direct(bases: Iterable[Basis | None]) -> Basis | None:
    """The basis of a sum, which is only as directly measured as its weakest part."""
    found = set(bases)
    return next((basis for basis in _LEAST_DIRECT_FIRST if basis in found), None)


def total_if_known(figures: Sequence[Amount | None]) -> Amount | None:
    """Their sum, or None if any is unknown."""
    known = [figure for figure in figures if figure is not None]
    return sum(known) if known and len(known) == len(figures) else None
