"""A real folder laid out like /sys/class/powercap, and a process that advances its counters."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

# (name, watts), by place under /sys/devices/virtual/powercap.
ZONES = {
    "intel-rapl/intel-rapl:0": ("package-0", 40.0),
    "intel-rapl/intel-rapl:0/intel-rapl:0:0": ("core", 30.0),
    "intel-rapl/intel-rapl:0/intel-rapl:0:1": ("uncore", 3.0),
    "intel-rapl/intel-rapl:0/intel-rapl:0:2": ("dram", 10.0),
    "intel-rapl/intel-rapl:1": ("psys", 70.0),
    "intel-rapl-mmio/intel-rapl-mmio:0": ("package-0", 40.0),
    "intel-rapl-mmio/intel-rapl-mmio:0/intel-rapl-mmio:0:0": ("dram", 10.0),
}
WATTS = 50.0  # the package and its DRAM, each counted once
PACKAGE, DRAM = "intel-rapl:0", "intel-rapl:0:2"
REAL_RANGE_UJ = 262_143_328_850
SHORT_RANGE_UJ = 30_000_000  # the package wraps every 0.75 s


def lay_out(folder, zones=ZONES, range_uj=REAL_RANGE_UJ):
    """Make the nested zones and the flat links to them. Returns the folder of links."""
    powercap = folder / "class" / "powercap"
    powercap.mkdir(parents=True)
    for place, (name, _) in zones.items():
        zone = folder / "devices" / place
        zone.mkdir(parents=True)
        (zone / "name").write_text(f"{name}\n")
        (zone / "max_energy_range_uj").write_text(f"{range_uj}\n")
        (zone / "energy_uj").write_text("0\n")
        (zone / "subsystem").symlink_to(powercap)  # a loop, as in the real one
    for path in [*folder.glob("devices/*"), *(folder / "devices" / place for place in zones)]:
        (powercap / path.name).symlink_to(path)
    return powercap


def set_counter(zone, value, file="energy_uj"):
    (zone / "next").write_text(f"{int(value)}\n")
    (zone / "next").replace(zone / file)


@contextmanager
def running(folder, range_uj=SHORT_RANGE_UJ, frozen=(), tick_seconds=0.005):
    """Yields a powercap folder that draws WATTS. Zones with a name in `frozen` stand still."""
    powercap = lay_out(folder, range_uj=range_uj)
    command = [sys.executable, __file__, str(folder), str(range_uj), str(tick_seconds), *frozen]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as writer:
        try:
            writer.stdout.readline()
            yield powercap
        finally:
            writer.kill()


def _advance(folder, range_uj, tick_seconds, frozen):
    parent, started = os.getppid(), time.monotonic()
    print("counting", flush=True)
    while os.getppid() == parent:
        for place, (name, watts) in ZONES.items():
            if name not in frozen:
                microjoules = watts * (time.monotonic() - started) * 1e6
                set_counter(folder / "devices" / place, microjoules % range_uj)
        time.sleep(tick_seconds)


if __name__ == "__main__":
    _advance(Path(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]), sys.argv[4:])
