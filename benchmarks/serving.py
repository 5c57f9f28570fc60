"""The endpoint on a real model beside llama-server, on GSM8K questions that the run did not have.

    python benchmarks/serving.py RUN DATA_DIR path/to/llama-server --policy fixed:96

With a fixed budget, the server does equal work, and the figure is tokens a second. With any other
policy it thinks freely on its chat route, and the figure is the wait. Replies are streamed.
"""

import argparse
import json
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from equal_work import Work, redo_on_llama_server
from servers import SLOTS, endpoint, llama_server

from pytest_thinkbudget import gsm8k
from pytest_thinkbudget.conversations import as_dicts
from pytest_thinkbudget.grading.grader import Grader
from pytest_thinkbudget.records.reading import load_run

FREE_TOKENS = 4096


def ask(client, fields, task):
    body = {"messages": as_dicts(task.conversation), "stream": True, **fields}
    body["stream_options"] = {"include_usage": True}
    began = time.perf_counter()
    text = client.post("/v1/chat/completions", json=body).raise_for_status().text
    *events, last = [json.loads(line[6:]) for line in text.split("\n\n")[:-2]]
    answer = "".join(event["choices"][0]["delta"].get("content") or "" for event in events)
    return time.perf_counter() - began, last["usage"], Grader().grade(task, answer).hidden_pass


def measure(name, client, tasks, clients, **fields):
    began = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        waits, usages, passes = zip(*pool.map(partial(ask, client, fields), tasks), strict=True)
    tokens = sum(usage["completion_tokens"] for usage in usages)
    print(
        f"{name}: {tokens / (time.perf_counter() - began):.1f} tokens a second, "
        f"{tokens / len(tasks):.0f} a question, {sum(passes)} of {len(tasks)} right; waits: median "
        f"{statistics.median(waits):.1f} s, mean {statistics.fmean(waits):.1f}, "
        f"most {max(waits):.1f}",
        flush=True,
    )
    return usages


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("run")
    parser.add_argument("data", type=Path)
    parser.add_argument("server", help="built natively from the same llama.cpp")
    parser.add_argument("--policy", required=True)
    parser.add_argument("--clients", type=int, default=SLOTS, help="for a policy that adapts")
    parser.add_argument("--questions", type=int, default=64)
    options = parser.parse_args()
    run = load_run([options.run])
    settings, seen = run.info.settings, {record.task for record in run.records}
    tasks = [task for task in gsm8k.load(options.data).tasks[900:] if task.id not in seen]
    tasks, (kind, _, budget) = tasks[: options.questions], options.policy.partition(":")
    clients = SLOTS if kind == "fixed" else options.clients
    with endpoint(options.run, f"--policy={options.policy}") as client:
        usages = measure(options.policy, client, tasks, clients, kind="number")
    if kind != "fixed":
        with llama_server(options.server, settings.model, FREE_TOKENS + 512) as client:
            sampling = settings.sampling()._asdict()
            measure("llama-server", client, tasks, clients, max_tokens=FREE_TOKENS, **sampling)
        return
    work = [
        Work(task.conversation, int(budget), thinking, usage["completion_tokens"])
        for task, usage in zip(tasks, usages, strict=True)
        for thinking in [usage["completion_tokens_details"]["reasoning_tokens"]]
    ]
    theirs = redo_on_llama_server(options.server, settings, work)
    print(f"llama-server: {theirs['generated'] / theirs['seconds']:.1f} tokens a second", theirs)


if __name__ == "__main__":
    main()
