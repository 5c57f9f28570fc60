"""What is read from a GGUF file, and where its parts are found."""

import hashlib
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.util import find_spec
from types import SimpleNamespace

import pytest
from engines import answer_all, job_of
from projects import SHORT_REPLIES, need
from tiny_models import write_model

from pytest_thinkbudget.engine.backends.llama.memory import GIB
from pytest_thinkbudget.engine.location import locate
from pytest_thinkbudget.errors import ThinkBudgetError

JOBS = [job_of(f"question {number}", budgets=(0, 5, 20)) for number in range(4)]


@pytest.fixture(autouse=True)
def _llama():
    need("llama-cpp-python", find_spec("llama_cpp"))


def texts(model, jobs=JOBS, **settings):
    replies = answer_all(jobs, model=str(model), threads=1, answer_limit=12, **settings)
    return {key: (reply.trace, reply.answer) for key, reply in replies.items()}


def test_a_hybrid_is_sized_by_the_heads_of_each_layer(tiny_model):
    from pytest_thinkbudget.engine.backends.llama.model import Model

    shape = Model(tiny_model("nemotron_h"), gpu_layers=0).shape()
    # One head in one layer, of 32 for keys and 32 for values, in 4 bytes.
    assert shape.cache_bytes(101) - shape.cache_bytes(100) == 64 * 4
    # Two Mamba layers. The one that only feeds forward has no state.
    assert shape.cache_bytes(0) == 2 * (64 * 16 + 128 * 4) * 4


def test_such_a_hybrid_forks_to_the_replies_of_separate_runs(tiny_model):
    model, alone = tiny_model("nemotron_h"), {}
    for budget in JOBS[0].budgets:
        jobs = [job_of(job.prompt[0].content, budgets=(budget,)) for job in JOBS]
        alone |= texts(model, jobs, parallel=1)
    assert texts(model) == alone


@pytest.mark.parametrize(
    ("devices", "counted"),
    [
        ([(0, 64), (2, 30), (1, 8), (1, 4)], [8, 4]),
        ([(0, 64), (2, 30), (2, 30)], [10]),
        ([(0, 64), (2, 3)], [3]),
        ([(0, 64)], []),
    ],
)
def test_an_integrated_gpu_counts_alone_and_within_the_machines_memory(
    monkeypatch, devices, counted
):
    from pytest_thinkbudget.engine.backends.llama import ggml as module

    monkeypatch.setattr(module, "free_bytes_by_device", lambda: [(k, n * GIB) for k, n in devices])
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=10 * GIB))
    assert module.free_bytes_by_gpu() == [size * GIB for size in counted]


@pytest.fixture
def shards(tmp_path):
    """As in the hub's cache: links to blobs that are named otherwise."""
    write_model(tmp_path / "m.gguf", tensors_per_shard=15)
    files = sorted(tmp_path.glob("m-*-of-00003.gguf"))
    for number, file in enumerate(files):
        file.symlink_to(file.rename(tmp_path / f"blob{number}"))
    return files


def test_a_split_model_replies_as_the_whole_one_whichever_shard_is_named(shards, tiny_model):
    assert {locate(str(shard)) for shard in shards} == {str(shards[0])}
    assert texts(locate(str(shards[1]))) == texts(tiny_model("llama"))


def test_a_missing_shard_is_named(shards):
    shards[2].unlink()
    with pytest.raises(ThinkBudgetError, match=r"3 files, and .*00003-of-00003.gguf is missing"):
        locate(str(shards[0]))


def test_every_shard_is_downloaded_and_hashed(shards, project, request):
    files = {f"/me/tiny/resolve/main/q4/{shard.name}": shard.read_bytes() for shard in shards}

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(200 if self.path in files else 404)
            data = files.get(self.path, b"")
            self.send_header("X-Repo-Commit", "a" * 40)
            self.send_header("ETag", hashlib.sha256(data).hexdigest())
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            return data

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    hub = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    threading.Thread(target=hub.serve_forever, daemon=True).start()
    request.addfinalizer(lambda: (hub.shutdown(), hub.server_close()))
    ours = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": project.path / "hub"}
    project.sums(1)
    options = (f"--think-model=hf:me/tiny/q4/{shards[0].name}", "--budget=4", *SHORT_REPLIES)
    model = project.run(*options, env=os.environ | ours).info["model"]
    assert model["name"] == shards[0].name
    assert model["sha256"] == hashlib.sha256(b"".join(files.values())).hexdigest()


def test_the_files_sampling_is_the_default_and_what_was_used_is_stored(project, tiny_model):
    own = write_model(project.path / "own.gguf", sampling={"temp": 9.5, "top_p": 0.9, "top_k": 7})
    project.sums(3)

    def run(model, *options):
        done = project.run(f"--think-model={model}", "--budget=8", *SHORT_REPLIES, *options)
        used = [done.info["settings"][name] for name in ("temperature", "top_p", "top_k")]
        return used, {key: record["answer"] for key, record in done.records.items()}

    (used, answers), (overridden, other_answers) = run(own), run(own, "--think-temperature=0.5")
    assert (used, overridden) == ([9.5, 0.9, 7], [0.5, 0.9, 7])
    assert answers != other_answers
    given = ("--think-temperature=9.5", "--think-top-p=0.9", "--think-top-k=7")
    assert run(tiny_model("llama"), *given) == (used, answers)
