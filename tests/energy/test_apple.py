"""The Apple meter, against a stand-in with the interface of zeus-apple-silicon 1.1."""

import sys
from types import SimpleNamespace

import pytest
from virtual_time import Bench

from pytest_thinkbudget.energy.ledger_choice import open_ledger
from pytest_thinkbudget.energy.meters.apple import open_apple


@pytest.fixture
def install(monkeypatch):
    def install(cpu_clock=lambda now: now, **fields):
        bench = Bench()

        def get_cumulative_energy():
            millijoules = {
                "cpu_total_mj": round(4_000 * cpu_clock(bench.now)),
                "performance_cluster_mj": [round(3_000 * bench.now)],
                "gpu_mj": round(16_000 * bench.now),
                "gpu_sram_mj": None,
                "dram_mj": round(8_000 * bench.now),
            }
            return SimpleNamespace(**millijoules | fields)

        monitor = SimpleNamespace(get_cumulative_energy=get_cumulative_energy)
        module = SimpleNamespace(AppleEnergyMonitor=lambda: monitor)
        monkeypatch.setitem(sys.modules, "zeus_apple_silicon", module)
        return bench

    return install


def test_the_chips_parts_are_named_and_added(install):
    bench = install()
    assert bench.open(open_apple()).describe() == "apple (cpu, gpu, dram)"
    assert bench.cost(bench.work(2)).joules == pytest.approx(56)


def test_a_gpu_at_rest_is_not_a_frozen_counter(install):
    bench = install(gpu_mj=7)
    bench.open(open_apple())
    assert bench.cost(bench.work(20)).joules == pytest.approx(240)


def test_a_cpu_counter_that_arrives_every_two_seconds(install):
    bench = install(cpu_clock=lambda now: now // 2 * 2)
    bench.open(open_apple())
    bench.work(2)
    assert bench.cost(bench.work(0.5)).joules == pytest.approx(14)


def test_a_frozen_cpu_counter_gives_no_figure_though_the_gpu_counts(install):
    bench = install(cpu_clock=lambda now: min(now, 1))
    bench.open(open_apple())
    assert bench.cost(bench.work(3)).joules is None


def test_auto_on_a_mac_with_an_unknown_chip(install, monkeypatch):
    import psutil  # noqa: F401 (it must not load while the platform is disguised)

    install(cpu_total_mj=None)
    monkeypatch.setattr(sys, "platform", "darwin")
    assert "does not know this chip" in open_ledger("auto", "gpu", simulated=False).describe()


def test_without_the_library(monkeypatch):
    monkeypatch.setitem(sys.modules, "zeus_apple_silicon", None)
    assert "needs Apple silicon" in open_ledger("apple", "cpu", simulated=False).describe()
