"""RAPL, against real folders laid out like powercap."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import fake_powercap
import pytest
from fake_powercap import DRAM, PACKAGE, REAL_RANGE_UJ, ZONES, lay_out, set_counter
from virtual_time import Bench

from pytest_thinkbudget.energy import poller
from pytest_thinkbudget.energy.ledger import Account
from pytest_thinkbudget.energy.ledger_choice import open_ledger
from pytest_thinkbudget.energy.meters.rapl import open_rapl


def names(root):
    return [domain.name for domain in open_rapl(root).domains]


def open_bench(powercap, package_uj):
    """The package follows `package_uj(time)`, unless that is None, and DRAM draws 10 W."""

    def hardware(now):
        if (microjoules := package_uj(now)) is None:
            (powercap / PACKAGE / "energy_uj").write_text("")
        else:
            set_counter(powercap / PACKAGE, microjoules)
        set_counter(powercap / DRAM, 10e6 * now)

    bench = Bench()
    bench.hardware = hardware
    bench.open(open_rapl(powercap))
    return bench


def wraps_after_a_second(now):
    return (40e6 * (now - 1)) % REAL_RANGE_UJ


@pytest.mark.parametrize("root", ["class/powercap", "devices", "devices/intel-rapl"])
def test_only_packages_and_dram_count_and_each_once(tmp_path, root):
    lay_out(tmp_path)
    assert names(tmp_path / root) == ["package-0", "dram"]


def test_two_sockets(tmp_path):
    second = {
        "intel-rapl/intel-rapl:1": ("package-1", 1),
        "intel-rapl/intel-rapl:1/intel-rapl:1:0": ("dram", 1),
    }
    assert names(lay_out(tmp_path, ZONES | second)) == [
        "package-0",
        "package-1",
        "dram-0",
        "dram-1",
    ]


def test_the_mirror_serves_where_there_is_nothing_else(tmp_path):
    mirror = {place: zone for place, zone in ZONES.items() if "mmio" in place}
    assert names(lay_out(tmp_path, mirror)) == ["package-0", "dram"]


def test_a_wrap_loses_nothing(tmp_path):
    bench = open_bench(lay_out(tmp_path), wraps_after_a_second)
    assert bench.cost(bench.work(2)).joules == pytest.approx(100)


@pytest.mark.parametrize("range_text", [None, "", "0\n", "1000\n", "-5\n", "much\n"])
def test_with_an_unreadable_range_only_the_wrap_is_unknown(tmp_path, range_text):
    powercap = lay_out(tmp_path)
    range_file = powercap / PACKAGE / "max_energy_range_uj"
    range_file.unlink()
    if range_text is not None:
        range_file.write_text(range_text)
    bench = open_bench(powercap, wraps_after_a_second)
    accounts = [bench.work(0.5), bench.work(1), bench.work(0.5)]
    assert [bench.cost(account).joules for account in accounts] == pytest.approx([25, None, 25])
    report = bench.ledger.report()
    assert report.total_joules is None
    assert "package-0: its counter" in report.note


def test_a_reset_is_not_taken_for_a_wrap(tmp_path):
    bench = open_bench(lay_out(tmp_path), lambda now: 40e6 * (now + (500 if now < 1 else -1)))
    assert bench.cost(bench.work(1.5)).joules is None
    assert bench.cost(bench.work(0.5)).joules == pytest.approx(25)
    assert "its counter was reset" in bench.ledger.report().note


def test_a_passing_read_error_loses_nothing(tmp_path):
    bench = open_bench(lay_out(tmp_path), lambda now: None if 0.5 < now < 1 else 40e6 * now)
    assert bench.cost(bench.work(1.5)).joules == pytest.approx(75)


def test_a_meter_that_breaks_for_good_says_how(tmp_path):
    bench = open_bench(lay_out(tmp_path), lambda now: None if now > 0.5 else 40e6 * now)
    assert bench.cost(bench.work(1)).joules is None
    assert "energy_uj does not hold a number" in bench.ledger.report().note


def test_one_long_step_sees_every_wrap_of_a_running_counter(tmp_path):
    with fake_powercap.running(tmp_path) as powercap:
        ledger = open_ledger(f"rapl:{powercap}", "cpu", simulated=False)
        step = Account("replies")
        time.sleep(2.5)
        ledger.spend([(step, 1)])
        report = ledger.report()
        ledger.close()
    assert (ledger.describe(), ledger.covers_cpu) == ("rapl (package-0, dram)", True)
    assert report.total_joules == pytest.approx(fake_powercap.WATTS * report.seconds, rel=0.02)
    assert step.joules == pytest.approx(fake_powercap.WATTS * step.seconds, rel=0.02)


@pytest.mark.parametrize(
    ("frozen", "header"),
    [
        ("dram", "rapl (package-0); dram is left out: its counter is frozen"),
        ("package-0", "not measured; rapl package-0: its counter is frozen"),
    ],
)
def test_a_zone_that_is_frozen_from_the_start(tmp_path, monkeypatch, frozen, header):
    monkeypatch.setattr(poller, "FIRST_TICK_SECONDS", 1.0)
    with fake_powercap.running(tmp_path, frozen=[frozen]) as powercap:
        ledger = open_ledger(f"rapl:{powercap}", "cpu", simulated=False)
        report = ledger.report()
        ledger.close()
    assert ledger.describe() == header
    assert (report.total_joules is None) == (frozen == "package-0")


AS_A_USER = """
import os, sys, psutil
from pytest_thinkbudget.energy.ledger import Account
from pytest_thinkbudget.energy.ledger_choice import open_ledger
if os.getuid() == 0:
    os.setgid(65534)
    os.setuid(65534)
ledger = open_ledger(sys.argv[1], "cpu", simulated=False)
reply = Account("replies")
ledger.spend([(reply, 1)])
print(ledger.describe(), ledger.cost([(reply, "answer", 1)]).joules, sep="\\n")
"""


def test_a_user_without_permission_is_told_how_to_get_it():
    # Not under tmp_path, which other users cannot enter.
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        powercap = lay_out(Path(name))
        for counter in powercap.glob("*/energy_uj"):
            counter.chmod(0o400 if os.getuid() == 0 else 0)
        command = [sys.executable, "-c", AS_A_USER, f"rapl:{powercap}"]
        output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert output.splitlines() == [
        "not measured; no permission to read RAPL; to get it, run: sudo chmod a+r "
        f"{powercap}/{PACKAGE}/energy_uj {powercap}/{DRAM}/energy_uj",
        "None",
    ]
