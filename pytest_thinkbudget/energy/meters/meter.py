"""What every meter offers, and the two kinds of source: a counter of energy, a gauge of power.

Hardware updates a counter only now and then. Each such update is called a tick.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pytest_thinkbudget.errors import ThinkBudgetError

# No single chip draws this much, so a "wrap" that implies more is a reset.
MAX_WATTS = 2000.0


class MeterError(ThinkBudgetError):
    """A meter cannot be read. The message is one line; the run goes on without joules."""


class EnergyLostError(MeterError):
    """The energy since the previous reading can never be known, though later readings may be."""


@dataclass(frozen=True)
class Domain:
    """A part of the machine that no other domain overlaps."""

    name: str
    # Given the time, the joules since the previous call: 0 at first, and until the source ticks.
    read: Callable[[float], float]
    lag_seconds: float = 0.0  # how long a change of power takes to show in a reading
    optional: bool = False  # the meter is still of use without it


@dataclass(frozen=True)
class Meter:
    name: str
    domains: list[Domain]
    covers_cpu: bool
    poll_seconds: float = 0.1
    read_load_percent: Callable[[], float] = lambda: 0.0  # of the busiest GPU
    close: Callable[[], None] = lambda: None


class Counter:
    """Turns a running total into joules since the previous reading."""

    def __init__(
        self, read_total: Callable[[], int], joules_per_unit: float, wraps_at: int | None = None
    ) -> None:
        self._read_total = read_total
        self._joules_per_unit = joules_per_unit
        self._wraps_at = wraps_at
        self._total: int | None = None
        self._moved_at = 0.0

    def __call__(self, now: float) -> float:
        before, total = self._total, self._read_total()
        if total == before:
            return 0.0
        seconds = now - self._moved_at
        self._total, self._moved_at = total, now
        if before is None:
            return 0.0
        if total > before:
            return (total - before) * self._joules_per_unit
        if not self._wraps_at:
            raise EnergyLostError("its counter went backwards, and its range is unknown")
        joules = (total + self._wraps_at - before) * self._joules_per_unit
        # The extra second allows for a reading that was late or a tick that was long.
        if before > self._wraps_at or joules > MAX_WATTS * (seconds + 1):
            raise EnergyLostError("its counter was reset")
        return joules


class Gauge:
    """Integrates power by the trapezoid rule."""

    def __init__(self, read_watts: Callable[[], float]) -> None:
        self._read_watts = read_watts
        self._last: tuple[float, float] | None = None

    def __call__(self, now: float) -> float:
        watts = self._read_watts()
        if watts <= 0:
            raise MeterError("it reports no power")
        then, watts_then = self._last or (now, watts)
        self._last = (now, watts)
        return (watts + watts_then) / 2 * (now - then)


def read_number(path: Path) -> int:
    """The integer in a sysfs file."""
    try:
        with path.open("rb", buffering=0) as file:
            return int(file.read(64))
    except OSError as error:
        raise MeterError(f"cannot read {path}: {error.strerror}") from error
    except ValueError as error:
        raise MeterError(f"{path} does not hold a number") from error


def read_name(folder: Path) -> str:
    """What a sysfs device calls itself; empty if it does not say."""
    try:
        return (folder / "name").read_text(encoding="utf-8", errors="replace").strip()
    except OSError:
        return ""


class MeterSpec(NamedTuple):
    name: str
    folder: str | None = None
    watts: float | None = None


def parse_meter_spec(spec: str) -> MeterSpec:
    name, colon, argument = spec.strip().partition(":")
    name = name.lower()
    if name == "watts":
        return MeterSpec(name, watts=_parse_watts(argument))
    if name in ("rapl", "amdgpu") and argument:
        return MeterSpec(name, folder=argument)
    if name in ("auto", "none", "rapl", "nvml", "apple", "amdgpu") and not colon:
        return MeterSpec(name)
    raise ThinkBudgetError(
        f"--think-meter cannot be {spec!r}: "
        "give auto, none, rapl, rapl:DIR, nvml, apple, amdgpu, amdgpu:DIR or watts:N"
    )


def _parse_watts(text: str) -> float:
    try:
        watts = float(text)
    except ValueError:
        watts = math.nan
    if not 0.001 <= watts <= 1e6:
        raise ThinkBudgetError(
            f"--think-meter=watts:N needs a number from 0.001 to 1000000, not {text!r}: "
            "for a machine that draws 65 W, give watts:65"
        )
    return watts
