"""The two ledgers: what one reply would cost alone, and what a run really spent."""

from typing import Literal

import msgspec

# measured: the reply ran alone. shared: a batch's energy, shared out by tokens.
Basis = Literal["measured", "shared", "estimated", "simulated"]


class Cost(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    seconds: float | None = None  # engine time, shared out like the joules
    joules: float | None = None  # None if not measured; never 0
    prefill_joules: float | None = None
    thought_joules: float | None = None
    answer_joules: float | None = None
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
