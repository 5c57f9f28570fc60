"""Apple silicon, through the IOReport counters that zeus-apple-silicon reads without sudo."""

from typing import Any

from pytest_thinkbudget.energy.meters.meter import Counter, Domain, Meter, MeterError

# The per-core and per-cluster figures lie inside cpu_total_mj.
FIELDS = {"cpu": "cpu_total_mj", "gpu": "gpu_mj", "gpu-sram": "gpu_sram_mj", "dram": "dram_mj"}


def open_apple() -> Meter:
    try:
        from zeus_apple_silicon import AppleEnergyMonitor

        chip = _Chip(AppleEnergyMonitor())
    except ImportError as error:
        raise MeterError("the Apple meter needs Apple silicon and zeus-apple-silicon") from error
    except (RuntimeError, ValueError) as error:
        raise MeterError(f"Apple's energy counters are unreadable: {error}") from error
    domain = Domain(", ".join(chip.parts), Counter(chip.read_millijoules, 1e-3))
    # A reading copies every channel of the chip, so it is taken less often than other meters'.
    return Meter("apple", [domain], covers_cpu=True, poll_seconds=0.25)


class _Chip:
    """The whole chip as one counter, which ticks when the CPU's does.

    A GPU at rest counts nothing, so its stillness says nothing. The CPU always draws power, but
    on some macOS versions its counter freezes: the rest alone must not pass for the total.
    """

    def __init__(self, monitor: Any) -> None:
        self._monitor = monitor
        metrics = monitor.get_cumulative_energy()
        self.parts = [part for part, field in FIELDS.items() if getattr(metrics, field) is not None]
        if not {"cpu", "gpu"} <= set(self.parts):
            raise MeterError("zeus-apple-silicon does not know this chip's counters; upgrade it")
        self._cpu_millijoules = -1
        self._millijoules = 0

    def read_millijoules(self) -> int:
        try:
            metrics = self._monitor.get_cumulative_energy()
        except (RuntimeError, ValueError) as error:
            raise MeterError(str(error)) from error
        readings = [getattr(metrics, FIELDS[part]) for part in self.parts]
        if None in readings:
            raise MeterError("a counter has gone missing")
        if metrics.cpu_total_mj != self._cpu_millijoules:
            self._cpu_millijoules, self._millijoules = metrics.cpu_total_mj, sum(readings)
        return self._millijoules
