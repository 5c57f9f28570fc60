"""Times the grading of recorded MBPP answers against human-eval's executor, side by side.

    uv pip install --no-deps human-eval
    python benchmarks/grading.py RECORDING.jsonl DATA_FOLDER

Each contender is a fresh process, timed from start to end, with every core and a 3 s limit. Ours
are confined and also compute behaviour signatures. human-eval runs the code unconfined, so give
this only a recording that you trust.
"""

import argparse
import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tabulate import tabulate

from pytest_thinkbudget.cores import usable_cores
from pytest_thinkbudget.grading.code_blocks import code_pieces
from pytest_thinkbudget.tasks.benchmarks import mbpp

ROOT = Path(__file__).resolve().parents[1]
CONTENDERS = ("human-eval", "Grader", "pytest")


def read_lines(file):
    return [json.loads(line) for line in file.read_text(encoding="utf-8").splitlines()]


def code_of(record):
    pieces = code_pieces(record["answer"] or "")
    return pieces.fenced[-1] if pieces.fenced else pieces.unfenced


def made_different(records):
    """The same answers, each with a statement of its own, so that none can share a result."""
    return [
        record | {"answer": f"```python\n_variant = {number}\n{code_of(record)}\n```"}
        for number, record in enumerate(records)
    ]


def grade_with_human_eval(pairs):
    from human_eval.execution import check_correctness

    def passes(pair):
        task, record = pair
        test = "\n".join([task.setup, *task.asserts, "def check(_): pass"])
        problem = {"task_id": 0, "prompt": task.preamble + "\n", "test": test, "entry_point": "0"}
        return check_correctness(problem, code_of(record), timeout=3.0)["passed"]

    with ThreadPoolExecutor(usable_cores()) as pool:
        return sum(pool.map(passes, pairs))


def grade_with_grader(pairs):
    from pytest_thinkbudget.grading.grader import Grader

    with Grader() as grader:
        for task, record in pairs:
            grader.prefetch(task, record["answer"] or "")
        return sum(grader.grade(task, record["answer"] or "").hidden_pass for task, record in pairs)


def pytest_command(recording, data, out):
    records = read_lines(recording)
    budgets = ",".join(sorted({str(record["budget"]) for record in records}))
    samples = 1 + max(record.get("sample", 0) for record in records)
    return [
        *(sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"),
        str(ROOT / "suites" / "test_mbpp.py"),
        *(f"--think-model={recording}", f"--think-data={data}", f"--think-out={out}"),
        *(f"--budget={budgets}", f"--think-samples={samples}"),
        f"--think-limit={len({record['task'] for record in records})}",
    ]


def measure(contender, recording, data):
    """Seconds, CPU seconds, and the number of answers that passed."""
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "run")
        command = [sys.executable, __file__, str(recording), str(data), "--only", contender]
        if contender == "pytest":
            command = pytest_command(recording, data, out)
        cpu_before, start = children_cpu_seconds(), time.perf_counter()
        printed = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
        spent = (time.perf_counter() - start, children_cpu_seconds() - cpu_before)
        if contender == "pytest":
            return *spent, sum(row["hidden_pass"] for row in read_lines(out / "records.jsonl"))
        return *spent, int(printed)


def children_cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def compare(title, recording, data, rounds):
    results = {contender: [] for contender in CONTENDERS}
    for number in range(rounds):
        for contender in CONTENDERS[:: -1 if number % 2 else 1]:
            results[contender].append(measure(contender, recording, data))
    medians = {
        contender: [statistics.median(column) for column in zip(*runs, strict=True)]
        for contender, runs in results.items()
    }
    rows = [(name, *row, medians["human-eval"][0] / row[0]) for name, row in medians.items()]
    headers = (title, "seconds", "CPU seconds", "passed", "speed-up")
    print(tabulate(rows, headers, floatfmt=("", ".1f", ".1f", ".0f", ".2f")) + "\n", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("recording", type=lambda text: Path(text).resolve())
    parser.add_argument("data", type=lambda text: Path(text).resolve())
    parser.add_argument("--rounds", type=int, default=2, help="the median is shown")
    parser.add_argument("--only", choices=CONTENDERS[:2], help="grade once and print the passes")
    options = parser.parse_args()
    records = read_lines(options.recording)
    if options.only:
        tasks = {task.id: task for task in mbpp.load(options.data).tasks}
        grade = grade_with_grader if options.only == "Grader" else grade_with_human_eval
        print(grade([(tasks[record["task"]], record) for record in records]))
        return
    compare(f"{len(records)} as recorded", options.recording, options.data, options.rounds)
    with tempfile.TemporaryDirectory() as folder:
        different = Path(folder, "different.jsonl")
        different.write_text("".join(json.dumps(row) + "\n" for row in made_different(records)))
        compare(f"{len(records)} all different", different, options.data, options.rounds)


if __name__ == "__main__":
    main()
