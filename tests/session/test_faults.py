"""Bad input and sudden deaths give one clear message, and keep what was finished."""

import json
import os
import resource
import signal
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from projects import IN_ORDER, SHORT_REPLIES, has_ended, wait_for

WAITS_AT_THIRD_TASK = """
if task.id == "002" and not os.path.exists("go"):
    open("waiting", "w").write(str(os.getpid()))
    while not os.path.exists("go"):
        time.sleep(0.01)
budgeted_model.ask(task.prompt)
budgeted_model.ask(f"And at {budget}? {task.prompt}")
"""


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--budget=1k"], "--budget: '1k' is not a thinking budget"),
        (["--budget=-5"], "--budget: '-5' is not a thinking budget"),
        (["--budget=1,024"], "thousands separator"),
        (["--budget=20000,unlimited"], "Raise --think-thought-limit"),
        (["--think-limit=0"], "--think-limit: '0' cannot be used"),
        (["--think-temperature=nan"], "--think-temperature: 'nan' cannot be used"),
        (["--think-open-marker=<a>"], "Give both --think-open-marker and --think-close-marker"),
        (["--think-policy=best:1"], "not a known policy"),
        (["--think-live=oracle:0,8"], "cannot run live"),
        (["--think-model=nowhere.gguf"], "nowhere.gguf does not exist"),
        (["--think-model=nowhere.gguf", "-n", "2"], "nowhere.gguf does not exist"),
        (["--think-resume=nowhere"], "is not a run's folder"),
    ],
)
def test_a_bad_option_gives_one_message_and_leaves_nothing(project, arguments, message):
    project.sums()
    run = project.run(*arguments, status=4)
    assert run.text.count(message) == 1
    assert not run.folder.exists()


@pytest.mark.parametrize("kept_share", [0, 0.001, 0.9])
def test_a_corrupt_model_is_named(project, tiny_model, kept_share):
    whole = tiny_model("llama").read_bytes()
    (project.path / "bad.gguf").write_bytes(whole[: int(len(whole) * kept_share)])
    project.sums()
    run = project.run("--think-model=bad.gguf", status=4)
    assert run.text.count("Cannot load the model") == 1
    assert "download it again" in run.text


def test_a_missing_extra_is_named(project):
    project.write("conftest.py", "import sys; sys.modules['llama_cpp'] = None")
    project.write("model.gguf", "GGUF")
    project.sums()
    assert "pip install '.[llama]'" in project.run("--think-model=model.gguf", status=4).text


def test_a_task_too_long_for_the_context_fails_alone(project, tiny_model):
    tasks = [{"id": "long", "prompt": "word " * 500}, {"id": "short", "prompt": "word"}]
    project.write("a.tasks.json", json.dumps([{**task, "answer": 1} for task in tasks]))
    model = f"--think-model={tiny_model('llama')}"
    run = project.run(model, "--budget=8", *SHORT_REPLIES, status=1)
    assert "Task long of a is too long for the context at budget 8" in run.text
    assert sorted(run.records) == [("short", 0, 0), ("short", 8, 0)]


def test_a_malformed_recording_is_named_with_its_line(project):
    project.sums()
    project.write("bad.jsonl", '{"suite": "sums", "task": "000"}\n')
    assert "bad.jsonl, line 1" in project.run("--think-model=bad.jsonl", status=4).text


@pytest.mark.parametrize(
    ("test", "status", "message"),
    [
        ("def test_it(budgeted_model): pass", 1, "needs @pytest.mark.thinkbudget"),
        ("@mark(tasks=['2+2'])\ndef test_it(task): pass", 2, "a list of Task"),
        ("@mark(tasks=[one, one])\ndef test_it(task): pass", 2, "2 tasks have the id"),
        ("@mark(tasks=[one])\ndef test_it(task): pass", 1, "never called budgeted_model.ask"),
        ("@mark(tasks=[one])\ndef test_it(task): assert not task", 1, "2 failed"),
        (
            "@mark(tasks=[one])\ndef test_it(task, budgeted_model): budgeted_model.ask(task)",
            1,
            "is not a prompt",
        ),
        (
            "@mark([one], 'x')\ndef test_a(task): pass\n@mark([one], 'x')\ndef test_b(task): pass",
            4,
            "would both be recorded",
        ),
    ],
)
def test_a_broken_test_is_not_an_unsolved_task(project, test, status, message):
    start = "import pytest\nfrom pytest_thinkbudget import Task\nmark = pytest.mark.thinkbudget\n"
    project.write("test_it.py", f"{start}one = Task(id=1, prompt='2+2?', answer=4)\n{test}")
    assert message in project.run(status=status).text


def waiting_run(project, *arguments):
    project.sums(body=WAITS_AT_THIRD_TASK)
    process, folder = project.start(IN_ORDER, *arguments)
    marker = project.path / "waiting"
    wait_for(lambda: marker.exists() and marker.read_text())
    family = process.children(recursive=True)
    [engine] = [each for each in family if "inference.host" in " ".join(each.cmdline())]
    return process, folder, engine, family


@pytest.mark.parametrize("workers", ["0", "2"])
@pytest.mark.parametrize(
    ("sent", "message"),
    [(signal.SIGKILL, "killed by SIGKILL"), (signal.SIGSTOP, "no sign of life")],
)
def test_a_dead_or_stalled_engine_stops_the_run_which_can_be_resumed(
    project, workers, sent, message
):
    process, folder, engine, family = waiting_run(project, "-n", workers, "--think-stall-seconds=1")
    records = folder / "records.jsonl"  # Another worker may still be on the first task.
    wait_for(lambda: records.read_text().count('"task":"000"') == 2)
    engine.send_signal(sent)
    project.write("go", "")
    run = project.finish(process, folder)
    assert run.status != 0
    assert run.text.count(message) == 1, run.output
    assert 0 < len(run.records) < 12
    wait_for(lambda: all(map(has_ended, family)))
    assert len(project.run(f"--think-resume={folder}").lines) == 12


def test_a_killed_worker_fails_the_run_and_its_record_is_counted_missing(project):
    process, folder, _, _ = waiting_run(project, "-n", "1")
    os.kill(int((project.path / "waiting").read_text()), signal.SIGKILL)
    project.write("go", "")
    run = project.finish(process, folder)
    assert (run.status, len(run.lines), run.info["missing_records"]) == (1, 11, 1), run.output


def test_ctrl_c_prints_the_partial_summary_and_leaves_no_process(project):
    process, folder, _, family = waiting_run(project)
    process.send_signal(signal.SIGINT)
    run = project.finish(process, folder)
    assert (run.status, len(run.lines)) == (2, 4)
    assert "fixed:1024" in run.output
    assert f"--think-resume={folder.name}" in run.output
    assert all(map(has_ended, family))


def test_the_engine_does_not_outlive_a_killed_pytest(project):
    process, folder, engine, _ = waiting_run(project)
    process.kill()
    project.finish(process, folder)
    assert wait_for(partial(has_ended, engine))


def test_two_runs_cannot_write_one_folder(project):
    process, folder, _, _ = waiting_run(project)
    assert "Another run is writing" in project.run(f"--think-resume={folder}", status=4).text
    project.write("go", "")
    lines = project.finish(process, folder).lines
    again = project.run(f"--think-out={folder}", status=4)
    assert "already holds a run" in again.text
    assert again.lines == lines


def test_a_full_disk_stops_the_run_which_can_be_resumed(project):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000))

    project.sums(count=30)
    full = project.run("-p", "no:cacheprovider", status=1, preexec_fn=limit_file_size)
    assert "Cannot write" in full.text
    assert project.run(f"--think-resume={full.folder}").records == project.run().records


def test_a_model_on_the_hub_is_downloaded_by_name(project, tiny_model):
    weights = tiny_model("llama").read_bytes()

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(200 if self.path == "/me/tiny/resolve/main/q/m.gguf" else 404)
            self.send_header("X-Repo-Commit", "a" * 40)
            self.send_header("ETag", '"abc"')
            self.send_header("Content-Length", str(len(weights)))
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(weights)

    project.sums(count=1)
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        environment = {
            **os.environ,
            "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
            "HF_HOME": str(project.path / "hub"),
        }
        run = partial(project.run, "--budget=4", *SHORT_REPLIES, env=environment)
        assert run("--think-model=hf:me/tiny/q/m.gguf").info["model"]["name"] == "m.gguf"
        assert "Cannot download" in run("--think-model=hf:me/tiny/no.gguf", status=4).text
        hub.shutdown()
