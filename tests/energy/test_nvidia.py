"""The NVIDIA meter and the real nvidia-ml-py, over a stand-in for the driver's library."""

import ctypes
import os
import shutil
import subprocess
import time
from contextlib import closing
from pathlib import Path

import fake_powercap
import pytest

from pytest_thinkbudget.energy import poller
from pytest_thinkbudget.energy.ledger import Account
from pytest_thinkbudget.energy.ledger_choice import open_ledger
from pytest_thinkbudget.energy.meters import amd, rapl
from pytest_thinkbudget.energy.meters.meter import MeterError
from pytest_thinkbudget.energy.meters.nvidia import open_nvidia

pynvml = pytest.importorskip("pynvml")

US, NOBODY, NEIGHBOUR, ON_THE_HOST = os.getpid(), 0, os.getppid(), 2**22 + 5


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    built = tmp_path_factory.mktemp("nvml") / "fake_nvml.so"
    source = Path(__file__).with_name("fake_nvml.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", built, source], check=True)
    return ctypes.CDLL(str(built))


@pytest.fixture
def add_card(library, monkeypatch, tmp_path):
    monkeypatch.setattr(pynvml, "nvmlLib", library)
    monkeypatch.setattr(pynvml, "_nvmlGetFunctionPointer_cache", {})
    monkeypatch.setattr(rapl, "POWERCAP", tmp_path / "class" / "powercap")
    monkeypatch.setattr(amd, "SYSFS", tmp_path)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.delenv("CUDA_DEVICE_ORDER", raising=False)
    numbers = iter(range(8))

    def add(name="H100", watts=300, counter=True, pid=US, load=0):
        monkeypatch.setenv(f"FAKE_CARD_{next(numbers)}", f"{name} {watts} {counter:d} {pid} {load}")

    return add


def chosen(only_in_use=True):
    return [int(domain.name.split()[1]) for domain in open_nvidia(only_in_use).domains]


def test_a_counter_and_an_older_cards_power_are_added_to_the_cpu(add_card, tmp_path):
    add_card("H100", watts=300)
    add_card("P100", watts=150, counter=False)
    add_card("H100", watts=700, pid=NEIGHBOUR)
    with fake_powercap.running(tmp_path), closing(open_ledger("auto", "gpu", False)) as ledger:
        time.sleep(2)
        report = ledger.report()
    assert ledger.describe() == "nvml (GPU 0 H100, GPU 1 P100) + rapl (package-0, dram)"
    assert report.total_joules == pytest.approx(500 * report.seconds, rel=0.05)


def test_without_rapl_the_header_says_that_the_cpu_is_missing(add_card):
    add_card()
    with closing(open_ledger("auto", "gpu", False)) as ledger:
        assert ledger.describe() == "nvml (GPU 0 H100); the CPU is not counted"
        assert not ledger.covers_cpu


def test_the_cpu_alone_never_passes_for_a_gpu_model(add_card, tmp_path):
    add_card(pid=NEIGHBOUR)
    with fake_powercap.running(tmp_path):
        ledger = open_ledger("auto", "gpu", False)
    assert ledger.describe().startswith("not measured; no NVIDIA card lists the model")


def test_a_cpu_model_is_not_billed_for_a_gpu(add_card):
    add_card()
    assert open_ledger("auto", "cpu", False).report().meter is None


@pytest.mark.parametrize(
    ("visible", "cards"),
    [(None, [0, 1, 3]), ("1", [1]), ("3, 0", [3, 0]), ("1,-1,0", [1]), ("GPU-3a5c,GPU-2a", [3])],
)
def test_in_a_container_the_visible_cards_in_use_are_taken(add_card, monkeypatch, visible, cards):
    for pid in (ON_THE_HOST, ON_THE_HOST, NOBODY, ON_THE_HOST):
        add_card(pid=pid)
    if visible:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert chosen() == cards


@pytest.mark.parametrize(
    ("visible", "message"),
    [("", "no NVIDIA card is visible"), ("MIG-5f", "MIG slice"), ("1", "PCI_BUS_ID")],
)
def test_a_card_is_never_guessed(add_card, monkeypatch, visible, message):
    add_card("T4", pid=ON_THE_HOST)
    add_card("H100", pid=ON_THE_HOST)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    with pytest.raises(MeterError, match=message):
        chosen()


def test_unlike_cards_are_numbered_by_bus_when_cuda_is_told_to(add_card, monkeypatch):
    add_card("T4", pid=ON_THE_HOST)
    add_card("H100", pid=ON_THE_HOST)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    monkeypatch.setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
    assert chosen() == [1]


def test_asked_for_by_name_it_takes_a_servers_card_or_else_idle_ones(add_card):
    add_card(pid=NOBODY)
    assert chosen(only_in_use=False) == [0]
    add_card(pid=NEIGHBOUR)
    assert chosen(only_in_use=False) == [1]


def test_a_card_that_works_while_we_rest_is_busy(add_card, monkeypatch):
    add_card(load=90)
    monkeypatch.setattr(os, "cpu_count", lambda: 10_000)  # so that no CPU load counts as busy
    with closing(open_ledger("nvml", "gpu", False)) as ledger:
        assert ledger.check_idle().busy
        reply = Account("replies")
        ledger.spend([(reply, 1)])
        assert ledger.cost([(reply, "answer", 1)]).busy


def test_a_card_with_neither_counter_nor_power(add_card, monkeypatch):
    monkeypatch.setattr(poller, "FIRST_TICK_SECONDS", 0.5)
    add_card("GT710", watts=0, counter=False)
    header = open_ledger("nvml", "gpu", False).describe()
    assert header == "not measured; nvml GPU 0 GT710: nvmlDeviceGetPowerUsage: Not Supported"


def test_no_driver(monkeypatch):
    def find_no_library(name):
        raise OSError(name)

    monkeypatch.setattr(pynvml, "CDLL", find_no_library)
    monkeypatch.setattr(pynvml, "nvmlLib", None)
    assert "no NVIDIA driver answers" in open_ledger("nvml", "gpu", False).describe()
