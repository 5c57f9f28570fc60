"""One domain's power over time, as far as its ticks reveal it."""

import math
from collections import deque

from pytest_thinkbudget.energy.meters.meter import Domain, EnergyLostError, MeterError

# The slowest healthy counters tick every 2 s. A longer silence may also hide a wrap.
FROZEN_SECONDS = 5.0


class Trace:
    """One thread calls `sample` and another the rest; they meet only in an atomic deque."""

    def __init__(self, domain: Domain) -> None:
        self.domain = domain
        self.known_until = -math.inf  # the time of the latest tick
        self.fault: str | None = None  # why energy first went unknown
        self._read_error: str | None = None
        # (end, watts); each begins where the one before ends. Unknown power is NaN.
        self._spans: deque[tuple[float, float]] = deque()

    @property
    def has_ticked(self) -> bool:
        return self.known_until > -math.inf

    @property
    def why_silent(self) -> str:
        return self._read_error or "its counter is frozen"

    def sample(self, now: float) -> None:
        """A tick's energy is spread evenly over the time since the tick before."""
        at = now - self.domain.lag_seconds
        if at <= self.known_until:
            return
        try:
            joules = self.domain.read(now)
        except EnergyLostError as error:
            joules, self.fault = math.nan, self.fault or str(error)
        except MeterError as error:
            self._read_error = str(error)  # if it passes, the next reading makes up for it
            return
        if joules != 0:
            seconds = at - self.known_until
            if self.has_ticked and seconds > FROZEN_SECONDS:
                self.fault = self.fault or f"it gave no reading for {seconds:.0f} s"
            self._spans.append((at, joules / seconds if seconds <= FROZEN_SECONDS else math.nan))
            self.known_until = at
        self._read_error = None

    def final_until(self, now: float) -> float:
        """Energy up to this time is known, or never will be."""
        silent_seconds = now - self.domain.lag_seconds - self.known_until
        return now if silent_seconds > FROZEN_SECONDS else self.known_until

    def take_joules(self, start: float, end: float) -> float:
        """The energy of a period, or NaN. Periods are asked for in order, and then forgotten."""
        joules = 0.0
        if end <= start:
            return joules
        while self._spans:
            span_end, watts = self._spans[0]
            if span_end > start:
                joules += watts * (min(span_end, end) - start)
                if span_end >= end:
                    return joules
                start = span_end
            self._spans.popleft()
        self.fault = self.fault or self.why_silent
        return math.nan
