"""NVIDIA cards, through NVML: an energy counter from Volta on, and power on older ones."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pytest_thinkbudget.energy.meters.meter import Counter, Domain, Gauge, Meter, MeterError


@dataclass(frozen=True)
class _Card:
    index: int  # as nvidia-smi numbers it
    handle: object
    name: str
    uuid: str
    pids: frozenset[int]


def open_nvidia(only_in_use: bool) -> Meter:
    """The cards that the model runs on. Unless `only_in_use`, idle cards will do."""
    try:
        _nvml("nvmlInit")
    except (ImportError, MeterError) as error:
        raise MeterError(
            f"no NVIDIA driver answers ({error}; a container needs --gpus all)"
        ) from error
    try:
        cards = _choose([_card(index) for index in range(_nvml("nvmlDeviceGetCount"))], only_in_use)
    except MeterError:
        _nvml("nvmlShutdown")
        raise
    return Meter(
        "nvml",
        [Domain(f"GPU {card.index} {card.name}", _source(card)) for card in cards],
        covers_cpu=False,
        poll_seconds=0.05,  # the counter ticks about every 0.1 s
        read_load_percent=lambda: max(
            _nvml("nvmlDeviceGetUtilizationRates", card.handle).gpu for card in cards
        ),
        close=lambda: _nvml("nvmlShutdown"),
    )


def _nvml(function: str, *arguments: object) -> Any:
    import pynvml

    try:
        return getattr(pynvml, function)(*arguments)
    except (pynvml.NVMLError, pynvml.NVMLLibraryMismatchError) as error:
        raise MeterError(f"{function}: {error}") from error


def _card(index: int) -> _Card:
    handle = _nvml("nvmlDeviceGetHandleByIndex", index)
    pids: set[int] = set()
    for kind in ("Compute", "Graphics"):  # Vulkan counts as graphics
        try:
            pids |= {p.pid for p in _nvml(f"nvmlDeviceGet{kind}RunningProcesses", handle)}
        except MeterError:
            continue  # not every driver lists processes
    name, uuid = _nvml("nvmlDeviceGetName", handle), _nvml("nvmlDeviceGetUUID", handle)
    return _Card(index, handle, name, uuid, frozenset(pids))


def _choose(cards: list[_Card], only_in_use: bool) -> list[_Card]:
    import psutil

    if ours := [card for card in cards if os.getpid() in card.pids]:
        return ours
    # The model is in a server, or this is a container and NVML lists the host's process ids.
    visible = _visible(cards)
    if not visible:
        raise MeterError("no NVIDIA card is visible (see CUDA_VISIBLE_DEVICES)")
    if not only_in_use:
        return [card for card in visible if card.pids] or visible
    # A process that we can see is someone else's. One that we cannot may be ourselves.
    if maybe_ours := [card for card in visible if not all(map(psutil.pid_exists, card.pids))]:
        return maybe_ours
    raise MeterError("no NVIDIA card lists the model; if one runs it, give --think-meter=nvml")


def _visible(cards: list[_Card]) -> list[_Card]:
    """The cards that CUDA shows. Like CUDA, stop at the first entry that names no card."""
    setting = os.environ.get("CUDA_VISIBLE_DEVICES")
    if setting is None:
        return cards
    # CUDA numbers cards fastest first and NVML by bus: they agree only if all are alike.
    same_order = (
        os.environ.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID"
        or len({card.name for card in cards}) == 1
    )
    visible: list[_Card] = []
    for entry in (entry.strip() for entry in setting.split(",")):
        if entry.startswith("MIG-"):
            raise MeterError("a MIG slice has no energy counter of its own")
        if entry.isdecimal() and not same_order:
            raise MeterError(
                "cannot tell which NVIDIA cards CUDA_VISIBLE_DEVICES means; "
                "give their UUIDs there, or set CUDA_DEVICE_ORDER=PCI_BUS_ID"
            )
        named = [card for card in cards if _is_named(card, entry)]
        if len(named) != 1 or named[0] in visible:
            break
        visible += named
    return visible


def _is_named(card: _Card, entry: str) -> bool:
    return card.uuid.startswith(entry) if entry.startswith("GPU-") else entry == str(card.index)


def _source(card: _Card) -> Callable[[float], float]:
    def read_millijoules() -> int:
        return int(_nvml("nvmlDeviceGetTotalEnergyConsumption", card.handle))

    try:
        read_millijoules()
    except MeterError:
        return Gauge(lambda: _nvml("nvmlDeviceGetPowerUsage", card.handle) / 1000)
    return Counter(read_millijoules, 1e-3)
