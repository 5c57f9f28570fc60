"""What this version stored must open in every later one."""

import json
import shutil
import subprocess
import sys

from projects import CHECKOUT, STARTER

EXAMPLE = CHECKOUT / "reports" / "example"


def test_the_stored_example_gives_its_stored_figures():
    command = [sys.executable, "-c", "from pytest_thinkbudget.cli import main; main()"]
    printed = subprocess.check_output([*command, "report", EXAMPLE, "--format=json"])

    def figures(summary):
        names = ("accuracy", "tokens", "think_tokens", "false_visible_commit", "joules")
        rows = (row for row in summary["policies"] if row["policy"].startswith(("fixed", "esc")))
        return {(row["suite"], row["policy"]): [row[name] for name in names] for row in rows}

    stored = figures(json.loads((EXAMPLE / "summary.json").read_text()))
    assert len(stored) == 6
    assert figures(json.loads(printed)) == stored


def test_the_stored_example_can_be_extended(project):
    folder = shutil.copytree(EXAMPLE, project.path / "example")
    before = (folder / "records.jsonl").read_text().splitlines()
    run = project.run(STARTER, f"--think-resume={folder}", "--budget=64")
    assert run.lines[: len(before)] == before
    assert len(run.lines) == len(before) * 3 // 2
