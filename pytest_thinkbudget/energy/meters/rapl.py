"""Intel and AMD processors on Linux, through the kernel's powercap files."""

import os
import shlex
from functools import partial
from pathlib import Path

from pytest_thinkbudget.energy.meters.meter import (
    Counter,
    Domain,
    Meter,
    MeterError,
    read_name,
    read_number,
)

POWERCAP = Path("/sys/class/powercap")


def open_rapl(root: Path) -> Meter:
    """Packages and DRAM only: core and uncore lie inside a package, and psys lies around it."""
    # The mmio zones mirror the others, so they serve only where there are no others.
    zones = _find_zones(root, "intel-rapl") or _find_zones(root, "intel-rapl-mmio")
    packages = [zone for zone in zones if read_name(zone).startswith("package")]
    memories = [zone for zone in zones if read_name(zone) == "dram"]
    if not packages:
        raise MeterError(
            f"{root} has no RAPL package zone (virtual machines have none; in a container, "
            "mount /sys/devices/virtual/powercap at DIR and give --think-meter=rapl:DIR)"
        )
    counters = [zone / "energy_uj" for zone in packages + memories]
    if any(_is_forbidden(zone / "energy_uj") for zone in packages):
        files = shlex.join(str(path) for path in counters)
        raise MeterError(f"no permission to read RAPL; to get it, run: sudo chmod a+r {files}")
    domains = [Domain(read_name(zone), _counter(zone)) for zone in packages]
    for number, zone in enumerate(memories):
        name = f"dram-{number}" if len(memories) > 1 else "dram"
        # Some processors list a DRAM zone that never counts.
        domains.append(Domain(name, _counter(zone), optional=True))
    return Meter("rapl", domains, covers_cpu=True)


def _find_zones(root: Path, driver: str) -> list[Path]:
    """Each zone once: /sys/class lists them flat as well as nested, /sys/devices only nested."""
    zone = f"{driver}:*"
    patterns = [zone, f"{zone}/{zone}", f"{driver}/{zone}", f"{driver}/{zone}/{zone}"]
    try:
        found = {path.name: path for pattern in patterns[::-1] for path in root.glob(pattern)}
    except OSError as error:
        raise MeterError(f"cannot read {root}: {error.strerror}") from error
    return [found[name] for name in sorted(found)]


def _is_forbidden(path: Path) -> bool:
    return os.access(path, os.F_OK) and not os.access(path, os.R_OK)


def _counter(zone: Path) -> Counter:
    try:
        wraps_at = read_number(zone / "max_energy_range_uj")
    except MeterError:
        wraps_at = None  # only the moment of a wrap is lost
    return Counter(partial(read_number, zone / "energy_uj"), 1e-6, wraps_at)
