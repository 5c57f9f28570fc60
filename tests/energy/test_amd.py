"""The AMD GPU meter, against real folders laid out like sysfs."""

from contextlib import closing

import fake_powercap
import pytest
from virtual_time import Bench

from pytest_thinkbudget.energy.ledger_choice import open_ledger
from pytest_thinkbudget.energy.meters.amd import CARD_FILTERS, open_amd
from pytest_thinkbudget.energy.meters.meter import MeterError


def add_card(sysfs, number, name="amdgpu", **files):
    device = sysfs / "devices" / f"0000:0{number}:00.0"
    sensor = device / "hwmon" / f"hwmon{number}"
    card = sysfs / "class" / "drm" / f"card{number}"
    for folder in (sensor, device / "drm" / f"renderD{128 + number}", card, sysfs / "class/hwmon"):
        folder.mkdir(parents=True, exist_ok=True)
    (sensor / "device").symlink_to(device)
    (card / "device").symlink_to(device)
    (sysfs / "class" / "hwmon" / sensor.name).symlink_to(sensor)
    for file, value in {"name": name, **files}.items():
        (sensor / file).write_text(f"{value}\n")
    return sensor


def names(root, only_in_use=False):
    return [domain.name for domain in open_amd(root, only_in_use).domains]


@pytest.mark.parametrize("root", ["", "class/hwmon", "class/drm", "class/drm/card1"])
def test_each_card_is_found_once_and_other_sensors_never(tmp_path, root):
    add_card(tmp_path, 0, name="nvme", power1_average=5_000_000)
    add_card(tmp_path, 1, power1_average=120_000_000)
    assert names(tmp_path / root) == ["hwmon1"]


@pytest.mark.parametrize(("file", "lag_seconds"), [("power1_input", 0), ("power1_average", 3)])
def test_power_is_integrated_and_the_averages_lag_is_undone(tmp_path, file, lag_seconds):
    sensor = add_card(tmp_path, 0, **{file: 20_000_000})
    bench = Bench()
    bench.hardware = lambda now: fake_powercap.set_counter(
        sensor, 200e6 if 1 <= now - lag_seconds < 3 else 20e6, file
    )
    bench.open(open_amd(tmp_path, only_in_use=False))
    bench.sleep(1 - bench.now)
    bench.ledger.rest()
    assert bench.cost(bench.work(2)).joules == pytest.approx(400, rel=0.01)


def test_a_card_that_drops_to_zero_watts_gives_no_figure(tmp_path):
    sensor = add_card(tmp_path, 0, power1_input=20_000_000)
    bench = Bench()
    bench.open(open_amd(tmp_path, only_in_use=False))
    (sensor / "power1_input").write_text("0\n")
    assert bench.cost(bench.work(1)).joules is None
    assert "hwmon0: it reports no power" in bench.ledger.report().note


def test_auto_takes_only_the_cards_that_the_model_has_open(tmp_path, monkeypatch):
    for name in CARD_FILTERS:
        monkeypatch.delenv(name, raising=False)
    for number in range(3):
        add_card(tmp_path, number, power1_input=20_000_000)
    with pytest.raises(MeterError, match="no AMD card is open"):
        names(tmp_path, only_in_use=True)
    with (tmp_path / "renderD129").open("w"), (tmp_path / "renderD130").open("w"):
        assert names(tmp_path, only_in_use=True) == ["hwmon1", "hwmon2"]
        monkeypatch.setenv("HIP_VISIBLE_DEVICES", "1")
        with pytest.raises(MeterError, match="cannot tell which AMD card"):
            names(tmp_path, only_in_use=True)


def test_an_apus_cpu_is_not_counted_again_by_rapl(tmp_path, monkeypatch):
    def find_no_driver(only_in_use):
        raise MeterError("no driver")

    add_card(tmp_path, 0, power1_input=20_000_000, in1_input=900)
    meters = "pytest_thinkbudget.energy.meters"
    monkeypatch.setattr(f"{meters}.nvidia.open_nvidia", find_no_driver)
    monkeypatch.setattr(f"{meters}.amd.SYSFS", tmp_path)
    monkeypatch.setattr(f"{meters}.rapl.POWERCAP", tmp_path / "cpu/class/powercap")
    with (
        fake_powercap.running(tmp_path / "cpu"),
        (tmp_path / "renderD128").open("w"),
        closing(open_ledger("auto", "gpu", simulated=False)) as ledger,
    ):
        assert (ledger.describe(), ledger.covers_cpu) == ("amdgpu (hwmon0)", True)


def test_another_root_by_name(tmp_path):
    add_card(tmp_path, 0, power1_input=120_000_000)
    with closing(open_ledger(f"amdgpu:{tmp_path}", "loopback", simulated=False)) as ledger:
        assert ledger.check_idle().watts == pytest.approx(120)
