"""The endpoint on the stub: what it adds to a request, and 64 clients of which some leave.

    python benchmarks/load.py

Every reply is compared with the Thinker's own. Half the prompts are the run's, and half are new.
"""

import http.client
import json
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from servers import endpoint

from pytest_thinkbudget import Thinker

CLIENTS, REQUESTS, TASKS = 64, 20_000, 500


def prompt_of(number):
    return f"What is {number // 2 % TASKS} + 1?" if number % 2 else f"Is {number} a new one?"


def ask(connection, number):
    """The answer and the thought. Every tenth client leaves: at once, or after the first bytes."""
    streams = number % 3 != 0
    body = {"messages": [{"role": "user", "content": prompt_of(number)}], "stream": streams}
    connection.request("POST", "/v1/chat/completions", json.dumps(body))
    if number % 10 == 7:
        if streams:
            connection.sock.recv(200)
        connection.sock.shutdown(socket.SHUT_RDWR)
        return connection.close()
    text = connection.getresponse().read().decode()
    if streams:
        events = [json.loads(line[6:]) for line in text.split("\n\n")[:-2]]
        assert len({event["id"] for event in events}) == 1
        parts = [event["choices"][0]["delta"] for event in events]
    else:
        parts = [json.loads(text)["choices"][0]["message"]]
    return tuple(
        "".join(p.get(name) or "" for p in parts) for name in ("content", "reasoning_content")
    )


def timed(call, *arguments):
    began = time.perf_counter()
    return call(*arguments), 1000 * (time.perf_counter() - began)


def summary(results):
    waits = [wait for reply, wait in results if reply]
    percentiles = statistics.quantiles(waits, n=100)
    return f"median {percentiles[49]:.2f} ms, p99 {percentiles[98]:.1f} ms"


def megabytes(process):
    return [round(each.memory_info().rss / 2**20, 1) for each in (process, *process.children())]


def main(folder):
    rows = "".join(f"What is {n} + 1?,{n + 1}\n" for n in range(TASKS))
    (folder / "sums.tasks.csv").write_text(f"prompt,answer\n{rows}")
    command = [sys.executable, "-m", "pytest", "sums.tasks.csv", "--think-out=run"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    with Thinker.from_run(folder / "run") as thinker:
        direct = [timed(thinker.ask, prompt_of(number)) for number in range(REQUESTS)]
        print(f"{thinker.measured.spec}. Thinker.ask: {summary(direct)}")
    with endpoint(folder / "run") as client, ThreadPoolExecutor(CLIENTS) as pool:

        def in_turn(numbers):
            connection = http.client.HTTPConnection("127.0.0.1", client.base_url.port)
            results = [timed(ask, connection, number) for number in numbers]
            for number, (reply, _) in zip(numbers, results, strict=True):
                assert reply in (None, (direct[number][0].answer, direct[number][0].reasoning))
            connection.close()
            return results

        print(f"one client: {summary(in_turn(range(2000)))}")
        for first in range(0, REQUESTS, REQUESTS // 4):
            shares = [range(first + n, first + REQUESTS // 4, CLIENTS) for n in range(CLIENTS)]
            began = time.perf_counter()
            results = [each for share in pool.map(in_turn, shares) for each in share]
            rate = len(results) / (time.perf_counter() - began)
            sizes = megabytes(client.process)
            print(f"{CLIENTS} clients: {rate:.0f} a second, {summary(results)}, MB {sizes}")
        print(client.get("/health").json())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
