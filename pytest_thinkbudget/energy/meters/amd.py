"""AMD GPUs on Linux, through the amdgpu driver's hwmon files. They give power, not energy."""

import os
from pathlib import Path

from pytest_thinkbudget.energy.meters.meter import (
    Domain,
    Gauge,
    Meter,
    MeterError,
    read_name,
    read_number,
)

SYSFS = Path("/sys")
AVERAGE_LAG_SECONDS = 3.0
# The root may stand for /sys, /sys/class/hwmon, /sys/class/drm or one card in it.
SENSOR_PATTERNS = (
    "class/hwmon/hwmon*",
    "class/drm/card*/device/hwmon/hwmon*",
    "hwmon*",
    "card*/device/hwmon/hwmon*",
    "device/hwmon/hwmon*",
)
CARD_FILTERS = (
    "CUDA_VISIBLE_DEVICES",
    "GGML_VK_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
)


def open_amd(root: Path, only_in_use: bool) -> Meter:
    """The cards that this process has open. Unless `only_in_use`, all if it has none."""
    try:
        found = {path.resolve() for pattern in SENSOR_PATTERNS for path in root.glob(pattern)}
    except OSError as error:
        raise MeterError(f"cannot read {root}: {error.strerror}") from error
    sensors = sorted(path for path in found if read_name(path) == "amdgpu")
    if not sensors:
        raise MeterError(f"{root} has no amdgpu sensor")
    sensors = _choose(sensors, only_in_use)
    return Meter(
        "amdgpu",
        [_domain(sensor) for sensor in sensors],
        # Only an APU has a northbridge voltage, and an APU's power includes its CPU's.
        covers_cpu=any(os.access(sensor / "in1_input", os.F_OK) for sensor in sensors),
        read_load_percent=lambda: max(
            read_number(sensor / "device" / "gpu_busy_percent") for sensor in sensors
        ),
    )


def _choose(sensors: list[Path], only_in_use: bool) -> list[Path]:
    open_files = {Path(os.path.realpath(link)).name for link in Path("/proc/self/fd").glob("*")}
    ours = [
        sensor
        for sensor in sensors
        if any(node.name in open_files for node in sensor.glob("device/drm/renderD*"))
    ]
    if not only_in_use:
        return ours or sensors
    if not ours:
        raise MeterError("no AMD card is open; if one runs the model, give --think-meter=amdgpu")
    # A runtime may open every card before it hides some, and it numbers them in its own way.
    if len(ours) > 1 and any(name in os.environ for name in CARD_FILTERS):
        raise MeterError(
            "cannot tell which AMD card runs the model; "
            "name it, as in --think-meter=amdgpu:/sys/class/drm/card1"
        )
    return ours


def _domain(sensor: Path) -> Domain:
    power, lag_seconds = sensor / "power1_input", 0.0
    try:
        read_number(power)
    except MeterError:
        # Most cards offer only one of the two.
        power, lag_seconds = sensor / "power1_average", AVERAGE_LAG_SECONDS
    return Domain(sensor.name, Gauge(lambda: read_number(power) / 1e6), lag_seconds)
