"""What `--think-meter` may say."""

import math
from typing import NamedTuple

from pytest_thinkbudget.errors import ThinkBudgetError


class MeterSpec(NamedTuple):
    kind: str
    folder: str | None = None
    watts: float | None = None


def parse_meter_spec(spec: str) -> MeterSpec:
    kind, colon, argument = spec.strip().partition(":")
    kind = kind.lower()
    if kind == "watts":
        return MeterSpec(kind, watts=_parse_watts(argument))
    if kind in ("rapl", "amdgpu") and argument:
        return MeterSpec(kind, folder=argument)
    if kind in ("auto", "none", "rapl", "nvml", "apple", "amdgpu") and not colon:
        return MeterSpec(kind)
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
