"""A budget sweep through the plugin, beside the same job done without it.

    python benchmarks/sweep.py MODEL.gguf DATA_DIR --suite gsm8k --server path/to/llama-server

The plugin is timed as a whole command, with its grading and reports. A peer gets the same prompts,
words at the cut and limits, generates each budget anew, and grades nothing. All are greedy, and
none probes. The model must have no thinking mode, as SmolLM2, whose thought ends with its turn.
"""

import argparse
import json
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import llama_cpp
import psutil

import pytest_thinkbudget
from pytest_thinkbudget.engine.backends.llama.backend import LlamaBackend
from pytest_thinkbudget.engine.families import PROMPTED
from pytest_thinkbudget.engine.prompts import Prompter
from pytest_thinkbudget.engine.settings import Settings

CHECKOUT = Path(__file__).resolve().parents[1]
THREADS = psutil.cpu_count(logical=False)
SLOTS = 8
SEQUENCE_TOKENS = 1536


class Job:
    def __init__(self, options):
        self.options = options
        self.budgets = [int(budget) for budget in options.budgets.split(",")]
        self.prompter = Prompter(LlamaBackend(options.model, Settings()), PROMPTED, Settings())
        tasks = getattr(pytest_thinkbudget, options.suite).load(options.data).tasks
        self.tasks = tasks[options.skip : options.skip + options.tasks]

    def reply_tokens(self, complete, task, budget):
        """`complete(tokens, limit)` gives the new tokens, and whether they ended the turn."""
        text, thought = self.prompter.tokens(task.conversation, thinking=budget > 0), []
        if budget:
            thought, ended = complete(text, budget)
            text += (
                thought[:-1] + self.prompter.closing_tokens
                if ended
                else thought + self.prompter.cut_tokens
            )
        return len(thought) + len(complete(text, self.options.answer_limit)[0])


def plugin(job):
    """Each contender returns how many tokens its replies hold, counted reply by reply."""
    options = job.options
    file = f"suites/test_{options.suite}.py"
    tests = [
        f"{file}::test_{options.suite}[{task.id}-budget{budget}]"
        for task in job.tasks
        for budget in job.budgets
    ]
    # Budget 0 always runs unless it is deselected, and only naming the tests can skip tasks.
    selection = [file] if 0 in job.budgets and not options.skip else tests
    with tempfile.TemporaryDirectory() as out:
        command = [
            *(sys.executable, "-m", "pytest", *selection, f"--budget={options.budgets}"),
            *(f"--think-model={options.model}", f"--think-data={options.data}"),
            f"--think-limit=first:{options.tasks}",
            f"--think-answer-limit={options.answer_limit}",
            *("--think-temperature=0", "--think-probes=false", f"--think-out={out}"),
        ]
        subprocess.run(command, cwd=CHECKOUT, check=True, capture_output=True)
        lines = Path(out, "records.jsonl").read_text().splitlines()
    assert len(lines) == len(tests)
    return sum(json.loads(line)["tokens"] for line in lines)


@contextmanager
def running_server(options):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [options.server, "-m", options.model, "--host", "127.0.0.1", "--port", port]
    command += ["-np", SLOTS, "-c", SLOTS * SEQUENCE_TOKENS, "-t", THREADS, *options.server_flag]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with (
        subprocess.Popen(list(map(str, command)), **quiet) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=600) as client,
    ):
        try:
            while process.poll() is None:
                with suppress(httpx.TransportError):
                    if client.get("/health").is_success:
                        break
                time.sleep(0.05)
            yield client
        finally:
            process.kill()


def server(job):
    with running_server(job.options) as client, ThreadPoolExecutor(SLOTS) as pool:

        def complete(tokens, limit):
            request = {"prompt": tokens, "n_predict": limit, "temperature": 0, "top_k": 1}
            request |= {"cache_prompt": True, "return_tokens": True}
            reply = client.post("/completion", json=request).raise_for_status().json()
            return reply["tokens"], reply["stop_type"] == "eos"

        # A task's budgets go one after another, so that its prompt is in the server's cache.
        def sweep(task):
            return sum(job.reply_tokens(complete, task, budget) for budget in job.budgets)

        return sum(pool.map(sweep, job.tasks))


def plain_loop(job):
    llama = llama_cpp.Llama(
        str(job.options.model),
        n_ctx=SEQUENCE_TOKENS,
        n_threads=THREADS,
        n_threads_batch=THREADS,
        flash_attn=True,
        verbose=False,
    )

    def complete(tokens, limit):
        new = []
        for token in llama.generate(tokens, temp=0):  # It reuses the prefix that it holds.
            new.append(token)
            if token == llama.token_eos() or len(new) == limit:
                break
        return new, new[-1] == llama.token_eos()

    return sum(job.reply_tokens(complete, task, b) for task in job.tasks for b in job.budgets)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", type=lambda text: Path(text).resolve())
    parser.add_argument("data", type=lambda text: Path(text).resolve())
    parser.add_argument("--suite", default="gsm8k")
    parser.add_argument("--tasks", type=int, default=24)
    parser.add_argument("--skip", type=int, default=0, help="start after this many tasks")
    parser.add_argument("--budgets", default="0,48,96,192,384,768")
    parser.add_argument("--answer-limit", type=int, default=256)
    parser.add_argument("--server", help="llama-server, built natively from the same llama.cpp")
    parser.add_argument("--server-flag", action="append", default=[])
    parser.add_argument("--plain-loop", action="store_true", help="also time a plain Llama loop")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    job = Job(options)
    peers = [server] * bool(options.server) + [plain_loop] * options.plain_loop
    seconds = {contender: [] for contender in (plugin, *peers)}
    for _ in range(options.rounds):
        for contender, times in seconds.items():
            began = time.perf_counter()
            tokens = contender(job)
            times.append(time.perf_counter() - began)
            print(f"{contender.__name__:10} {times[-1]:7.1f} s {tokens:8,} tokens", flush=True)
    for peer in peers:
        ratios = [
            theirs / ours for ours, theirs in zip(seconds[plugin], seconds[peer], strict=True)
        ]
        print(f"the plugin is {statistics.median(ratios):.2f}x as fast as {peer.__name__}")


if __name__ == "__main__":
    main()
