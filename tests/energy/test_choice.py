"""Which ledger a run gets, and the look at other programs' load."""

import os
import subprocess
import sys

import fake_powercap
import pytest

from pytest_thinkbudget.energy.busy import read_cpu_use
from pytest_thinkbudget.energy.figures import Idle
from pytest_thinkbudget.energy.ledger import Account
from pytest_thinkbudget.energy.ledger_choice import open_ledger
from pytest_thinkbudget.energy.meters import rapl
from pytest_thinkbudget.energy.meters.meter import parse_meter_spec
from pytest_thinkbudget.errors import ThinkBudgetError


@pytest.fixture(scope="module")
def powercap(tmp_path_factory):
    with fake_powercap.running(tmp_path_factory.mktemp("sys")) as folder:
        yield folder


def one_reply(ledger):
    account = Account("replies")
    ledger.spend([(account, 1)])
    report = ledger.report()
    ledger.close()
    return ledger.cost([(account, "answer", 1)]), report


@pytest.mark.parametrize(
    "spec",
    ["", "gpu", "rapl:", "nvml:0", "none:x", "watts", "watts:0", "watts:-5", "watts:nan",
     "watts:inf", "watts:65W"],
)  # fmt: skip
def test_a_malformed_spec_is_refused(spec):
    with pytest.raises(ThinkBudgetError, match="--think-meter"):
        parse_meter_spec(spec)


@pytest.mark.skipif(sys.platform == "darwin", reason="auto reads the Apple meter")
@pytest.mark.parametrize(
    ("spec", "runs_on", "simulated", "basis", "header"),
    [
        ("auto", "cpu", False, "measured", "rapl (package-0, dram)"),
        ("auto", "nothing", True, "simulated", "SIMULATED"),
        ("auto", "loopback", False, None, "may be a tunnel"),
        ("auto", "remote", False, None, "a remote server's energy cannot be read here"),
        ("none", "cpu", False, None, "--think-meter is none"),
        ("none", "nothing", True, None, "--think-meter is none"),
        ("rapl", "nothing", True, "measured", "rapl (package-0, dram)"),
        ("rapl", "loopback", False, "measured", "rapl (package-0, dram)"),
        ("rapl", "gpu", False, "measured", "a separate GPU is not counted"),
        ("rapl", "remote", False, None, "a remote server's energy cannot be read here"),
        ("watts:65", "remote", False, "estimated", "ESTIMATE (65 W"),
    ],
)
def test_who_gets_which_meter(powercap, monkeypatch, spec, runs_on, simulated, basis, header):
    monkeypatch.setattr(rapl, "POWERCAP", powercap)
    ledger = open_ledger(spec, runs_on, simulated)
    cost, report = one_reply(ledger)
    assert header in ledger.describe()
    assert (cost.basis, report.basis) == (basis, basis)
    assert (cost.joules is None, report.total_joules is None) == (basis is None, basis is None)


@pytest.mark.parametrize("kind", ["rapl", "amdgpu"])
@pytest.mark.parametrize("name", ["missing", "a file", "x" * 5000], ids=lambda name: name[:9])
def test_a_folder_with_no_meter_gives_null_joules_and_one_line(tmp_path, kind, name):
    (tmp_path / "a file").touch()
    cost, report = one_reply(open_ledger(f"{kind}:{tmp_path / name}", "cpu", simulated=False))
    assert (cost.joules, report.total_joules, report.meter) == (None, None, None)
    assert cost.seconds > 0
    [line] = report.note.splitlines()
    assert str(tmp_path) in line


def test_an_estimate_is_the_stated_power_times_the_time():
    cost, report = one_reply(open_ledger("watts:65", "cpu", simulated=False))
    assert cost.joules == pytest.approx(65 * cost.seconds)
    assert report.total_joules == pytest.approx(65 * report.seconds)
    assert "ESTIMATE" in report.meter


def test_with_no_meter_the_machine_is_checked_only_when_forced():
    ledger = open_ledger("none", "cpu", simulated=False)
    assert ledger.check_idle() == Idle()
    assert ledger.report().idle_before is None
    idle = ledger.check_idle(force=True)
    assert (idle.watts, ledger.report().idle_before) == (None, idle)


def test_the_runs_own_processes_are_not_other_programs():
    spin = "import time\nwhile time.process_time() < 0.5: pass"
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as bystander:

        def left_out_of_our_run():
            """What is another program's to a run headed by the bystander, but not to ours."""
            return read_cpu_use(bystander.pid).others_seconds - read_cpu_use(os.getpid())[1]

        before = left_out_of_our_run()
        subprocess.run([sys.executable, "-c", spin], check=True)
        assert left_out_of_our_run() - before > 0.3
        bystander.communicate(b"\n")
