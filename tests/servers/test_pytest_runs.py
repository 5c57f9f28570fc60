"""Whole pytest runs against servers."""

import json
import shutil
import signal
import subprocess
import sys
import time

import pytest
from endpoints import Endpoint
from engines import job_of
from llama_servers import LlamaServerProcess
from stand_in_servers import Chat, Vllm
from tiny_models import write_model

SUITE = """
from pathlib import Path
import pytest
from pytest_thinkbudget import task_file

@pytest.mark.thinkbudget(tasks=task_file(Path(__file__).parent / "toy.tasks.yaml"))
def test_toy(task, budgeted_model, grade):
    assert grade(task, budgeted_model.ask(task.prompt)).hidden_pass
"""
# Like `python -m execnet.script.socketserver`, on a free loopback port and for one connection.
SOCKET_WORKER = """
from execnet.gateway_base import get_execmodel
from execnet.script import socketserver
socketserver.execmodel = get_execmodel("thread")
listener = socketserver.bind_and_listen("127.0.0.1:0", socketserver.execmodel)
print(listener.getsockname()[1], flush=True)
socketserver.startserver(listener)
"""
TASKS = range(10, 34)
WAIT_SECONDS = 300


@pytest.fixture
def start(pytester, request):
    """Starts Python in a project with one suite, whose answers need a whole thought."""
    pytester.makepyfile(test_toy=SUITE)
    tasks = [{"id": str(n), "prompt": f"think {n}", "answer": n} for n in TASKS]
    (pytester.path / "toy.tasks.yaml").write_text(json.dumps(tasks))

    def start_python(*arguments):
        process = pytester.popen(
            [sys.executable, *arguments],
            stderr=subprocess.STDOUT,
            stdin=subprocess.DEVNULL,
            text=True,
        )
        request.addfinalizer(lambda: (process.kill(), process.wait(), process.stdout.close()))
        return process

    return start_python


@pytest.fixture
def start_run(start):
    def start_pytest(servers, options):
        model = ",".join(server.url for server in servers)
        return start(
            "-m", "pytest", f"--think-model={model}", "--think-meter=none", *options.split()
        )

    return start_pytest


def finish(run, status=0):
    output, _ = run.communicate(timeout=WAIT_SECONDS)
    assert run.returncode == status, output
    return output


def records(folder):
    lines = [json.loads(line) for line in (folder / "records.jsonl").read_text().splitlines()]
    by_key = {(line["task"], line["budget"]): line for line in lines}
    assert len(by_key) == len(lines), "a record came twice"
    return by_key


def test_two_servers_and_two_socket_workers_give_each_record_once(
    pytester, tmp_path, start, start_run, engine, sweep, request
):
    copies = [shutil.copytree(pytester.path, tmp_path / name) for name in ("first", "second")]
    model = write_model(tmp_path / "tiny.gguf")
    lost = LlamaServerProcess(model)
    request.addfinalizer(lost.stop)
    kept = LlamaServerProcess(model)
    request.addfinalizer(kept.stop)

    def generated(server):
        return server.counter("tokens_predicted_total")

    budgets = (0, 8, "unlimited")
    jobs = [job_of(prompt=f"think {n}", budgets=budgets) for n in TASKS]
    alone = sweep(engine(kept, thought_limit=48, answer_limit=24), *jobs)
    total = generated(kept)

    workers = [start("-c", SOCKET_WORKER) for _ in copies]
    tx = " ".join(
        f"--tx socket=127.0.0.1:{int(worker.stdout.readline())}//chdir={copy}"
        for worker, copy in zip(workers, copies, strict=True)
    )
    limits = "--think-thought-limit 48 --think-answer-limit 24 --think-out=run"
    run = start_run([lost, kept], f"--budget 8,unlimited {limits} --dist load {tx}")
    while generated(lost) < total / 5:
        assert run.poll() is None, run.stdout.read()
        time.sleep(0.01)
    lost.stop()
    before = generated(kept)
    assert f"2 workers [{len(alone)} items]" in finish(run)
    assert generated(kept) > before, "the server was stopped while work was left"

    got = records(pytester.path / "run")
    assert {key: (line["answer"], line["tokens"]) for key, line in got.items()} == {
        (str(TASKS[job_id]), budget): (delivery.reply.answer, delivery.reply.tokens)
        for (job_id, budget), delivery in alone.items()
    }


def test_a_failed_request_is_resumed_and_the_key_is_saved_nowhere(
    pytester, serve, start_run, monkeypatch
):
    monkeypatch.setenv("THINKBUDGET_API_KEY", "made-up-secret-0123456789")
    server = serve(Vllm, key="made-up-secret-0123456789")
    server.faults = ["400"]
    options = (
        "--budget 11 --think-limit first:3 --showlocals --junitxml=junit.xml --log-level=DEBUG"
    )
    output = finish(start_run([server], f"{options} --think-out=run"), status=1)
    assert "HTTP 400" in output
    assert len(records(pytester.path / "run")) < 6
    saved = [path.read_bytes() for path in pytester.path.rglob("*") if path.is_file()]
    assert not any(b"made-up-secret" in text for text in [output.encode(), *saved])

    finish(start_run([server], f"{options} --think-resume=run"))
    got = records(pytester.path / "run")
    assert len(got) == 6
    assert {key for key, line in got.items() if line["hidden_pass"]} == {("10", 11), ("11", 11)}


def test_a_chat_server_runs_fallback_and_refuses_a_forced_budget(pytester, serve, start_run):
    server = serve(Chat)
    refused = start_run([server], "--budget 1024 --think-limit 2")
    assert "cannot be forced" in refused.communicate(timeout=WAIT_SECONDS)[0]
    assert refused.returncode != 0

    options = "--budget unlimited --think-policy fallback:22 --think-limit first:4 --think-out=run"
    finish(start_run([server], options))
    rows = json.loads((pytester.path / "run" / "summary.json").read_text())["policies"]
    # The replies take 20, 21, 22 and 23 tokens.
    assert {row["accuracy"] for row in rows if row["policy"] == "fallback:22"} == {0.5}


def test_a_model_that_cannot_stop_thinking_runs_as_the_refusal_says(pytester, serve, start_run):
    server = serve(Chat, refuses={"none": "Reasoning is mandatory for this endpoint"})
    options = "--budget unlimited --think-limit first:2"
    refusal = " ".join(finish(start_run([server], options), status=4).split())
    assert "cannot stop thinking" in refusal
    assert "-k unlimited" in refusal
    finish(start_run([server], f"{options} -k unlimited --think-out=run"))
    got = {key: line["hidden_pass"] for key, line in records(pytester.path / "run").items()}
    assert got == {("10", "unlimited"): True, ("11", "unlimited"): True}


def test_ctrl_c_ends_a_run_whose_server_has_stalled(serve, start_run):
    server = serve(Vllm)
    server.fault = "stall"
    run = start_run([server], "--think-limit 2 --think-stall-seconds 3600")
    assert server.stalled.wait(WAIT_SECONDS)
    run.send_signal(signal.SIGINT)
    finish(run, status=pytest.ExitCode.INTERRUPTED)


def test_what_was_really_sent_is_recorded_shown_and_served(serve, start_run, pytester):
    server = serve(Chat, refuses={"temperature": "Unsupported parameter: 'temperature'"})
    finish(start_run([server], "--budget=unlimited --think-limit=2 --think-out=run"))
    folder = pytester.path / "run"
    info = json.loads((folder / "run.json").read_text())
    assert info["settings"]["temperature"] is None
    assert info["model"]["sent"]["on"]["reasoning_effort"] == "medium"
    page = (folder / "report.html").read_text()
    assert "reasoning_effort" in page
    assert ">temperature<" not in page
    with Endpoint(folder, "--policy=fixed:unlimited") as endpoint:
        assert endpoint.ask("think 5").choices[0].message.content == "saw 5"
        refused = endpoint.post(messages=[{"role": "user", "content": "?"}], temperature=0.6)
        assert "measured with no temperature" in refused.text
