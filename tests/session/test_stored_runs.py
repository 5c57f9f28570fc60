"""What a released version stored must open in every later one."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from projects import STARTER

from pytest_thinkbudget import Thinker

ONE_SAMPLE = Path(__file__).with_name("format_1")
WITH_SAMPLES = Path(__file__).with_name("format_1_with_samples")
FORMAT_2 = Path(__file__).with_name("format_2")
SUMS = "id,prompt,answer\n" + "".join(f"s{n},What is {n} + 17?,{n + 17}\n" for n in range(1, 5))


@pytest.mark.parametrize("folder", [ONE_SAMPLE, WITH_SAMPLES, FORMAT_2])
def test_a_stored_run_gives_the_figures_that_its_own_version_gave(folder):
    stored = list(map(json.loads, (folder / "figures.jsonl").read_text().splitlines()))
    command = [sys.executable, "-c", "from pytest_thinkbudget.cli import main; main()", "report"]
    command += [folder, "--format=json", *(f"--policy={row['policy']}" for row in stored)]
    rows = json.loads(subprocess.check_output(command))["policies"]
    found = {row["policy"]: row for row in rows if row["suite"] != "all"}
    assert [{name: found[row["policy"]][name] for name in row} for row in stored] == stored


@pytest.mark.parametrize("folder", [ONE_SAMPLE, WITH_SAMPLES, FORMAT_2])
def test_a_stored_run_can_be_served(folder):
    with Thinker.from_run(folder) as thinker:
        check = (lambda _: True) if thinker.measured.required.needs_check else None
        assert thinker.ask("What is 1 + 17?", check, kind="number").answer
        assert thinker.settings.first_is_greedy == (folder != FORMAT_2)


def test_a_stored_run_can_be_extended(project):
    folder = shutil.copytree(ONE_SAMPLE, project.path / "stored")
    before = (folder / "records.jsonl").read_text().splitlines()
    run = project.run(STARTER, f"--think-resume={folder}", "--budget=64")
    assert run.lines[: len(before)] == before
    assert len(run.lines) == len(before) * 3 // 2


def test_its_first_sample_stays_greedy_when_it_is_extended(project):
    project.write("sums.tasks.csv", SUMS)
    folder = shutil.copytree(WITH_SAMPLES, project.path / "stored")
    before = (folder / "records.jsonl").read_text().splitlines()
    run = project.run(f"--think-resume={folder}", "--budget=4096")
    assert run.lines[: len(before)] == before
    greedy = project.run("--budget=4096", "--think-temperature=0").records
    assert {key: run.records[key]["tokens"] for key in greedy} == {
        key: record["tokens"] for key, record in greedy.items()
    }
