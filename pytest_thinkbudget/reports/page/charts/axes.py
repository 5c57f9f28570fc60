"""Scales from values to pixels, with round ticks."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    start_px: float
    end_px: float
    ticks: Sequence[float]
    is_log: bool = False

    def px(self, value: float) -> float:
        """A value beyond the axis is drawn at its end."""
        scale: Callable[[float], float] = math.log if self.is_log else float
        offset = scale(min(max(value, self.low), self.high)) - scale(self.low)
        share = offset / (scale(self.high) - scale(self.low))
        return self.start_px + share * (self.end_px - self.start_px)

    def marks(self) -> list[tuple[float, str]]:
        return [(self.px(tick), _tick_text(tick)) for tick in self.ticks]


def linear_axis(low: float, high: float, start_px: float, end_px: float, steps: int) -> Axis:
    """From a round number to a round number, in about `steps` steps or fewer."""
    high = high if high > low else low + 1
    least = (high - low) / steps
    power = 10.0 ** math.floor(math.log10(least))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least * 0.999)
    first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
    ticks = [number * step for number in range(first, last + 1)]
    return Axis(ticks[0], ticks[-1], start_px, end_px, ticks)


def log_axis(low: float, high: float, start_px: float, end_px: float) -> Axis:
    low, high = low / 1.15, high * 1.15
    decade_px = (end_px - start_px) / math.log10(high / low)
    factors = (1, 1.5, 2, 3, 5, 7) if decade_px > 500 else (1, 2, 5) if decade_px > 170 else (1,)
    powers = range(
        math.floor(math.log10(low)), math.ceil(math.log10(high)), 1 + int(70 / decade_px)
    )
    ticks = [factor * 10.0**power for power in powers for factor in factors]
    return Axis(low, high, start_px, end_px, [tick for tick in ticks if low <= tick <= high], True)


def _tick_text(value: float) -> str:
    for size, suffix in ((1e12, "T"), (1e9, "G"), (1e6, "M")):
        if value >= size:
            return f"{value / size:g}{suffix}"
    return f"{value / 1e3:g}k" if value >= 1e4 else format(Decimal(f"{value:g}"), ",f")
