"""Real pytest runs, in a process of their own, on a small project that a test writes."""

import json
import os
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

CHECKOUT = Path(__file__).resolve().parents[1]
STARTER = CHECKOUT / "fixtures" / "starter.tasks.yaml"
SHORT_REPLIES = ("--think-thought-limit=48", "--think-answer-limit=16", "--think-threads=1")

IN_ORDER = "--think-limit=first:1000"

SUMS = """
import os, time, pytest
from pytest_thinkbudget import Task

tasks = [Task(id=f"{{n:03}}", prompt=f"What is {{n}} + 1?", answer=n + 1) for n in range({count})]

@pytest.mark.thinkbudget(tasks=tasks)
def test_sums(task, budget, budgeted_model, grade, energy_meter):
{body}
"""
USUAL_BODY = "assert grade(task, budgeted_model.ask(task.prompt)).hidden_pass"


def need(what, is_there):
    """Skips where something is not installed, except in CI, which installs everything."""
    if not is_there:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {what}")


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)
    return result


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@dataclass
class Finished:
    status: int
    output: str
    folder: Path

    @property
    def text(self):
        """The output with its line breaks undone."""
        return " ".join(self.output.split())

    @property
    def lines(self):
        return (self.folder / "records.jsonl").read_text().splitlines()

    @property
    def records(self):
        rows = [json.loads(line) for line in self.lines]
        return {(row["task"], row["budget"], row["sample"]): row for row in rows}

    @property
    def info(self):
        return json.loads((self.folder / "run.json").read_text())

    @property
    def summary(self):
        return json.loads((self.folder / "summary.json").read_text())


class Project:
    def __init__(self, path):
        self.path = path
        self._runs = 0
        self.write("pytest.ini", "[pytest]\n")

    def write(self, name, text):
        file = self.path / name
        file.write_text(textwrap.dedent(text))
        return file

    def sums(self, count=6, body=USUAL_BODY):
        indented = textwrap.indent(textwrap.dedent(body), "    ")
        return self.write("test_sums.py", SUMS.format(count=count, body=indented))

    def start(self, *arguments, **options):
        """Into a new folder, unless the arguments name one. Returns the process and the folder."""
        named = [
            a for a in map(str, arguments) if a.startswith(("--think-out=", "--think-resume="))
        ]
        self._runs += 1
        folder = self.path / (named[0].partition("=")[2] if named else f"run{self._runs}")
        out = [] if named else [f"--think-out={folder}"]
        command = [sys.executable, "-m", "pytest", "-c", "pytest.ini", *out, *map(str, arguments)]
        process = psutil.Popen(
            command,
            cwd=self.path,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            **options,
        )
        return process, folder

    def finish(self, process, folder):
        try:
            output, _ = process.communicate(timeout=300)
        finally:
            if process.poll() is None:
                process.kill()
        return Finished(process.returncode, output, folder)

    def run(self, *arguments, status=0, **options):
        finished = self.finish(*self.start(*arguments, **options))
        assert finished.status == status, finished.output
        assert "Traceback" not in finished.output, finished.output
        assert "INTERNALERROR" not in finished.output, finished.output
        return finished
