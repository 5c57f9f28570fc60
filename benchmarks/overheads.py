"""What the plugin costs apart from the model: per test, per record, and to an unrelated suite.

    python benchmarks/overheads.py

Each figure is the median of whole commands, taken in turn with its peer.
"""

import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PYTEST = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
REPORT = [str(Path(sys.executable).with_name("pytest-thinkbudget")), "report"]

EMPTY = """
import pytest

@pytest.mark.parametrize("number", range({count}))
def test_empty(number):
    pass
"""
SUMS = """
import pytest
from pytest_thinkbudget import Task

@pytest.mark.thinkbudget(tasks=[Task(id=n, prompt=f"{n} + 1?", answer=n + 1) for n in range(5000)])
def test_sums(task, budgeted_model, grade):
    assert grade(task, budgeted_model.ask(task.prompt)).hidden_pass
"""


def measure(command, folder):
    """Seconds, and the peak memory of its largest process in MB (on Linux)."""
    began = time.perf_counter()
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return time.perf_counter() - began, usage.ru_maxrss / 1024


def compare(folder, rounds, commands):
    runs = [[measure(command, folder) for command in commands.values()] for _ in range(rounds)]
    for name, results in zip(commands, zip(*runs, strict=True), strict=True):
        seconds, megabytes = map(statistics.median, zip(*results, strict=True))
        print(f"{name:36} {seconds:7.3f} s {megabytes:6.0f} MB", flush=True)


def write_records(path, count):
    chance = random.Random(0)
    with path.open("w") as file:
        for task in range(count // 6 + 1):
            needed, skill = chance.lognormvariate(6, 1), chance.random()
            for budget in (0, 256, 512, 1024, 2048, "unlimited"):
                thinking = int(needed if budget == "unlimited" else min(needed, budget))
                solved = skill < 0.7 + 0.2 * thinking / needed
                record = {"suite": "made", "task": str(task), "budget": budget}
                record |= {
                    "tokens": thinking + 80,
                    "think_tokens": thinking,
                    "joules": thinking + 90,
                }
                record |= {"finish": "forced" if budget and thinking == budget else "stop"}
                record |= {"visible_pass": solved or chance.random() < 0.3, "hidden_pass": solved}
                record |= {
                    "answer": "x" * 300,
                    "extracted": str(solved),
                    "entropy": chance.random(),
                }
                print(json.dumps(record), file=file)


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "pytest.ini").write_text("[pytest]\n")
        (folder / "test_one.py").write_text(EMPTY.format(count=1))
        (folder / "test_empty.py").write_text(EMPTY.format(count=10_000))
        (folder / "test_sums.py").write_text(SUMS)
        write_records(folder / "small.jsonl", 10_000)
        write_records(folder / "large.jsonl", 100_000)
        write_records(folder / "huge.jsonl", 1_000_000)
        without = [*PYTEST, "-p", "no:pytest_thinkbudget.plugin"]
        unrelated = {
            "one unrelated test, with the plugin": [*PYTEST, "test_one.py"],
            "one unrelated test, without": [*without, "test_one.py"],
        }
        compare(folder, 21, unrelated)
        many = {
            "10,000 tests on the stub": [*PYTEST, "test_sums.py", "--think-limit=all"],
            "10,000 empty tests": [*without, "test_empty.py"],
        }
        compare(folder, 3, many)
        reports = {
            "report, 10,000 records": [*REPORT, "small.jsonl"],
            "report, 100,000 records": [*REPORT, "large.jsonl"],
        }
        compare(folder, 3, reports)
        compare(folder, 1, {"report, 1,000,000 records": [*REPORT, "huge.jsonl"]})


if __name__ == "__main__":
    main()
