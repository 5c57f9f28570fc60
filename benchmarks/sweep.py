"""A budget sweep through the plugin, beside llama-server doing equal work.

    python benchmarks/sweep.py MODEL.gguf DATA_DIR path/to/llama-server --suite gsm8k

The plugin is timed as a whole command, with its grading and reports, and does not probe. The server
then makes each reply anew, with the same prompt, words at the cut and numbers of tokens.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from equal_work import Work, redo_on_llama_server

import pytest_thinkbudget
from pytest_thinkbudget.records.reading import load_run

CHECKOUT = Path(__file__).resolve().parents[1]


def run_plugin(options, tasks, out):
    file, name = f"suites/test_{options.suite}.py", f"test_{options.suite}"
    budgets = options.budgets.split(",")
    tests = [f"{file}::{name}[{task}-budget{budget}]" for task in tasks for budget in budgets]
    command = [
        *(sys.executable, "-m", "pytest", *tests, f"--budget={options.budgets}"),
        *(f"--think-model={options.model}", f"--think-data={options.data}", "--think-limit=all"),
        *(f"--think-answer-limit={options.answer_limit}", "--think-probes=false"),
        f"--think-out={out}",
    ]
    began = time.perf_counter()
    subprocess.run(command, cwd=CHECKOUT, check=True, capture_output=True)
    seconds, run = time.perf_counter() - began, load_run([out])
    assert len(run.records) == len(tests)
    return seconds, run


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", type=lambda text: Path(text).resolve())
    parser.add_argument("data", type=lambda text: Path(text).resolve())
    parser.add_argument("server", help="built natively from the same llama.cpp")
    parser.add_argument("--suite", default="gsm8k")
    parser.add_argument("--tasks", type=int, default=24)
    parser.add_argument("--skip", type=int, default=0, help="start after this many tasks")
    parser.add_argument("--budgets", default="128,256,512,1024,2048")
    parser.add_argument("--answer-limit", type=int, default=512)
    options = parser.parse_args()
    suite = getattr(pytest_thinkbudget, options.suite).load(options.data).tasks
    tasks = {task.id: task for task in suite[options.skip : options.skip + options.tasks]}
    with tempfile.TemporaryDirectory() as out:
        ours, run = run_plugin(options, tasks, out)
    [spent] = run.info.sessions
    figures = {"seconds": ours, "read": spent.read_tokens, "generated": spent.generated_tokens}
    print("plugin", json.dumps(figures), flush=True)
    # The longest budgets go first, so that the server's slots are full to the end.
    work = [
        Work(tasks[r.task].conversation, r.budget, r.think_tokens - r.spilled_tokens, r.tokens)
        for r in sorted(run.records, key=lambda record: -record.budget)
    ]
    theirs = redo_on_llama_server(options.server, run.info.settings, work)
    print("llama-server", json.dumps(theirs))
    print(f"The plugin is {theirs['seconds'] / ours:.2f}x as fast.")


if __name__ == "__main__":
    main()
