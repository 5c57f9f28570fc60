"""What cannot be served as it was measured is refused, with its cause."""

import shutil
import socket

import openai
import pytest
from endpoints import Endpoint, refusal
from projects import SHORT_REPLIES, STARTER
from tiny_models import write_model


@pytest.fixture(scope="module")
def endpoint(sums_run):
    with Endpoint(sums_run.folder, "--policy=fixed:256") as started:
        yield started


def schema_of(schema):
    return {"type": "json_schema", "json_schema": {"name": "x", "schema": schema}}


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"temperature": 1}, "measured with temperature 0.6"),
        ({"top_k": 5}, "measured with top_k 20"),
        ({"n": 2}, "'n' cannot be honoured"),
        ({"stop": "x"}, "'stop' cannot"),
        ({"tools": [{"type": "function"}]}, "'tools' cannot"),
        ({"logprobs": True}, "'logprobs' cannot"),
        ({"reasoning_effort": "high"}, "'reasoning_effort' cannot"),
        ({"check": "import os"}, "'check' cannot"),
        ({"max_tokens": 0}, "`max_tokens` must be"),
        ({"seed": 2**63}, "`seed` must be"),
        ({"stream": "yes"}, "$.stream"),
        ({"kind": "poem"}, "`kind` is"),
        ({"kind": "choice"}, "needs `choices`"),
        ({"messages": []}, "must end with a user's words"),
        ({"messages": [{"role": "tool", "content": "x"}]}, "$[0].role"),
        ({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, "image_url"),
        ({"response_format": {"type": "json_schema"}}, "lacks its `json_schema`"),
        ({"response_format": schema_of({"type": "nothing"})}, "is not a JSON Schema"),
        ({"response_format": schema_of({"$ref": "file:///x"})}, "nothing is fetched"),
        ({"response_format": schema_of({"title": "x" * 10**5})}, "a schema is limited"),
    ],
)
@pytest.mark.parametrize("streams", [False, True])
def test_a_request_that_cannot_be_honoured(endpoint, fields, words, streams):
    response = endpoint.post(**{"stream": streams} | fields)
    error = response.json()["error"]
    assert (response.status_code, error["type"]) == (400, "invalid_request_error")
    assert words in error["message"]


@pytest.mark.parametrize(
    "body", [b"", b"[]", b"{", b"\xff", b'{"user":' + b"[" * 10**5, b'{"\\ud800": 1}']
)
def test_a_body_that_is_no_request(endpoint, body):
    response = endpoint.http.post("/v1/chat/completions", content=body)
    assert (response.status_code, response.json()["error"]["code"]) == (400, "invalid_request")


def test_what_changes_nothing_is_accepted(endpoint):
    same = {"temperature": 0.6, "n": 1, "stop": None, "tools": [], "user": "u", "seed": 0}
    parts = [{"role": "user", "content": [{"type": "text", "text": "Hello?"}]}]
    assert (
        endpoint.post(**same, messages=parts).json()["choices"] == endpoint.post().json()["choices"]
    )


def test_another_seed_is_another_draw(endpoint):
    lengths = [endpoint.whole("Why?", seed=seed)[3].completion_tokens for seed in [*range(9), 1]]
    assert len(set(lengths)) > 1
    assert lengths[-1] == lengths[1]


def test_other_models_routes_sites_and_huge_bodies(endpoint):
    with pytest.raises(openai.NotFoundError, match="The model here is 'stub'"):
        endpoint.client.chat.completions.create(
            model="gpt", messages=[{"role": "user", "content": "?"}]
        )
    with pytest.raises(openai.NotFoundError, match="The routes are"):
        endpoint.client.embeddings.create(model="stub", input="?")
    assert endpoint.post(user="x" * 2**20).status_code == 413
    chunks = iter([b" " * 2**19] * 3)
    assert endpoint.http.post("/v1/chat/completions", content=chunks).status_code == 413
    origins = {"https://site.test": 403, "null": 403, "http://[": 403, "http://localhost:3000": 200}
    for origin, status in origins.items():
        assert endpoint.http.get("/v1/models", headers={"Origin": origin}).status_code == status


def test_any_address_but_loopback_needs_a_key(sums_run):
    assert "THINKBUDGET_SERVE_KEY" in refusal(sums_run.folder, "--host=0.0.0.0")
    with Endpoint(sums_run.folder, key="made-up") as endpoint:
        assert endpoint.whole("A secret question?")[0]
        for header in (b"", b"Bearer made-u", b"Basic made-up", b"Bearer \xe9"):
            response = endpoint.http.get("/v1/models", headers={"Authorization": header})
            assert response.status_code == 401
        assert (endpoint.post().status_code, endpoint.requests) == (401, 0)
    assert "secret" not in endpoint.log
    assert "made-up" not in endpoint.log


def test_a_model_that_was_not_measured_needs_the_operator_to_insist(project, tiny_model):
    project.sums(count=2)
    model = write_model(project.path / "m.gguf")
    run = project.run(f"--think-model={model}", *SHORT_REPLIES, "--budget=8")
    moved = model.rename(project.path / "moved.gguf")
    assert "Say where it is" in refusal(run.folder, "--policy=fixed:8")
    with Endpoint(run.folder, "--policy=fixed:8", f"--model={moved}") as endpoint:
        assert endpoint.post(model="moved").is_success
    write_model(model, seed=1)
    assert "not the model that the run measured" in refusal(run.folder, "--policy=fixed:8")
    with Endpoint(run.folder, "--policy=fixed:9", "--any-model") as endpoint:
        assert endpoint.post(model="anything").is_success
        too_long = endpoint.post(messages=[{"role": "user", "content": "x" * 3000}], stream=True)
        assert (too_long.status_code, "too long" in too_long.text) == (400, True)
    assert "and not this model" in endpoint.log
    assert "no figures for fixed:9" in endpoint.log


def test_what_a_policy_needs_is_asked_for_and_nothing_else_is_run(project):
    project.sums()
    project.write("checks.py", "def ok(answer): return True\ndef two(a, b): return True")
    run = project.run(STARTER, "test_sums.py", "--think-samples=2", "--think-limit=12")
    assert "several suites. Name one" in refusal(run.folder)
    assert "has no suite 'x'" in refusal(run.folder, "--suite=x")
    sums, checks = (run.folder, "--suite=sums"), f"--check={project.path}/checks.py"
    assert "cannot run live" in refusal(*sums, "--policy=oracle:0,1024")
    assert "without a check" in refusal(*sums, "--policy=sure:0.9/1024", f"{checks}:ok")
    assert "of the kind number" in refusal(*sums, "--policy=sure:0.9/1024", "--kind=text")
    assert "no plain function" in refusal(*sums, f"{checks}:missing")
    assert "define it as two(answer)" in refusal(*sums, f"{checks}:two")
    assert "is not a file" in refusal(*sums, "--check=os:system")
    agree = (run.folder, "--suite=starter", "--policy=agree:0,0/1024")
    assert "compares code by running it" in refusal(*agree, "--kind=code")
    with Endpoint(*agree) as endpoint:
        coding = [{"role": "user", "content": "Write a function that sorts."}]
        assert "compares code by running it" in endpoint.post(messages=coding).text
        assert endpoint.post().json()["thinkbudget"]["attempts"] >= 2
    project.write("mixed.tasks.csv", "prompt,answer\n1 + 1?,2\nWhich city?,Lima")
    with Endpoint(project.run("mixed.tasks.csv").folder, "--policy=sure:0.9/1024") as endpoint:
        assert "Give its `kind`: one of number, text" in endpoint.post().text
    assert "must name the `kind`" in endpoint.log


def test_a_check_may_see_the_messages_and_a_broken_one_is_no_verdict(project, sums_run):
    project.write(
        "checks.py",
        """
        def check(answer, messages):
            return {"yes": True, "no": False}.get(messages[-1]["content"])
        """,
    )
    options = ("--policy=escalate:0,256", "--check=checks.py:check")
    with Endpoint(sums_run.folder, *options, cwd=project.path) as endpoint:
        outcomes = [endpoint.whole(word)[-1] for word in ("yes", "no")]
        assert [(o["budget"], o["passed_check"]) for o in outcomes] == [(0, True), (256, False)]
        with pytest.raises(openai.InternalServerError, match="not a verdict"):
            endpoint.whole("perhaps")
        assert endpoint.post(response_format={"type": "json_object"}).status_code == 400


def test_folders_and_ports_that_cannot_be_used(tmp_path, sums_run):
    assert "is not a run's folder" in refusal(tmp_path)
    folder = shutil.copytree(sums_run.folder, tmp_path / "run")
    (folder / "summary.json").write_text("{")
    assert "summary.json cannot be read" in refusal(folder)
    (folder / "summary.json").unlink()
    with Endpoint(folder) as endpoint:
        assert sums_run.summary["suites"][0]["recommendation"]["policy"] in endpoint.log
    with socket.create_server(("127.0.0.1", 0)) as taken:
        command = ["pytest-thinkbudget", "serve", folder, f"--port={taken.getsockname()[1]}"]
        assert "Cannot listen" in refusal(command=command)
