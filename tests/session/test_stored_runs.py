"""What a released version stored must open in every later one."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

from projects import CHECKOUT, STARTER

EXAMPLE = CHECKOUT / "reports" / "example"
WITH_SAMPLES = Path(__file__).with_name("format_1_with_samples")
SUMS = "id,prompt,answer\n" + "".join(f"s{n},What is {n} + 17?,{n + 17}\n" for n in range(1, 5))


def report(*arguments):
    command = [sys.executable, "-c", "from pytest_thinkbudget.cli import main; main()"]
    return json.loads(subprocess.check_output([*command, "report", *arguments, "--format=json"]))


def test_the_stored_example_gives_its_stored_figures():
    def figures(summary):
        names = ("accuracy", "tokens", "think_tokens", "false_visible_commit", "joules")
        rows = (row for row in summary["policies"] if row["policy"].startswith(("fixed", "esc")))
        return {(row["suite"], row["policy"]): [row[name] for name in names] for row in rows}

    stored = figures(json.loads((EXAMPLE / "summary.json").read_text()))
    assert len(stored) == 6
    assert figures(report(EXAMPLE)) == stored


def test_the_stored_example_can_be_extended(project):
    folder = shutil.copytree(EXAMPLE, project.path / "example")
    before = (folder / "records.jsonl").read_text().splitlines()
    run = project.run(STARTER, f"--think-resume={folder}", "--budget=64")
    assert run.lines[: len(before)] == before
    assert len(run.lines) == len(before) * 3 // 2


def test_a_run_with_several_samples_gives_the_figures_that_its_own_version_gave():
    stored = list(map(json.loads, (WITH_SAMPLES / "figures.jsonl").read_text().splitlines()))
    rows = report(WITH_SAMPLES, *(f"--policy={row['policy']}" for row in stored))["policies"]
    found = {row["policy"]: row for row in rows if row["suite"] == "sums"}
    assert [{name: found[row["policy"]][name] for name in row} for row in stored] == stored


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
