"""Many clients, slow ones, those that leave, and an end that loses none."""

import itertools
import json
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from endpoints import Endpoint
from projects import has_ended, wait_for

ENDLESS = "--policy=fixed:30000"


def test_thought_and_answer_go_out_token_by_token(endless_run):
    with Endpoint(endless_run.folder, "--policy=fixed:30") as endpoint:
        deltas = [c.choices[0].delta.model_dump() for c in endpoint.ask("?", stream=True)]
    assert deltas[0]["role"] == "assistant"
    assert [d.get("reasoning_content") for d in deltas[:30]] == [*"abc" * 10]
    assert [d["content"] for d in deltas[30:-1]] == [*("abc" * 14)[:40]]


def test_a_slow_request_holds_up_no_other_and_its_leaving_ends_its_work(endless_run):
    with Endpoint(endless_run.folder, ENDLESS, "--max-requests=2") as endpoint:
        [engine] = endpoint.process.children()
        with endpoint.ask("?", stream=True) as slow:
            next(slow)
            for prompt in ("Short?", "Long? " * 1000):
                assert endpoint.whole(prompt, max_tokens=5)[1:3] == ("abcab", "length")
                wait_for(lambda: endpoint.requests == 1)  # Its place is freed after its reply.
            with endpoint.ask("?", stream=True), pytest.raises(openai.RateLimitError):
                endpoint.ask("?")
        wait_for(lambda: endpoint.requests == 0)
        # pytester reloads modules, after which the client may not know its own errors' classes.
        with pytest.raises(Exception, match="timed out"):
            endpoint.ask("Not streamed?", timeout=0.2)
        wait_for(lambda: endpoint.requests == 0)
        wait_for(lambda: engine.cpu_percent(0.2) < 10, seconds=5)


def test_sigterm_finishes_what_is_in_flight(endless_run):
    with Endpoint(endless_run.folder, "--policy=fixed:1500") as endpoint:
        [engine] = endpoint.process.children()
        stream = endpoint.ask("?", stream=True, stream_options={"include_usage": True})
        for process in (engine, endpoint.process):  # as systemd does
            process.terminate()
        assert list(stream)[-1].usage.completion_tokens == 1540
        assert (endpoint.end(), has_ended(engine)) == (0, True)


def test_a_dead_engine_fails_those_in_flight_and_all_that_follow(endless_run):
    with Endpoint(endless_run.folder, ENDLESS) as endpoint, ThreadPoolExecutor() as pool:
        stream, waiting = endpoint.ask("?", stream=True), pool.submit(endpoint.post)
        wait_for(lambda: endpoint.requests == 2)
        endpoint.process.children()[0].kill()
        with pytest.raises(openai.APIError, match="killed by SIGKILL"):
            list(stream)
        responses = (waiting.result(), endpoint.post(stream=True), endpoint.http.get("/health"))
        assert [response.status_code for response in responses] == [503] * 3
    assert "Traceback" not in endpoint.log


def test_a_pattern_without_end_is_stopped_and_holds_up_no_other(project):
    task = {"id": 1, "prompt": "Say b.", "answer": json.dumps("a" * 60 + "!"), "kind": "json"}
    schema = {"pattern": "^(a+)+$"}
    task["system"] = json.dumps(schema)  # so that the prompt is the run's, and the stub knows it
    project.write("a.tasks.jsonl", json.dumps(task | {"reference": task["answer"]}))
    run = project.run("--budget=4096", "--think-temperature=0")
    assert run.records["1", 4096, 0]["hidden_pass"]
    messages = [
        {"role": "system", "content": task["system"]},
        {"role": "user", "content": "Say b."},
    ]
    form = {"type": "json_schema", "json_schema": {"schema": schema}}
    with Endpoint(run.folder, "--policy=fixed:4096") as endpoint, ThreadPoolExecutor() as pool:
        slow = pool.submit(endpoint.post, messages=messages, response_format=form)
        wait_for(lambda: len(endpoint.process.children()) == 2)
        assert endpoint.post().is_success
        assert not slow.done()
        assert (slow.result().status_code, "did not end" in slow.result().text) == (400, True)


def test_many_clients_get_their_own_replies(sums_run):
    def ask(number):
        prompt = f"What is {number % 40} + 1?"
        if number % 10 == 3:
            return endpoint.ask(prompt, stream=True).close()
        return (endpoint.streamed if number % 3 else endpoint.whole)(prompt)

    with Endpoint(sums_run.folder) as endpoint, ThreadPoolExecutor(32) as pool:
        alone = list(map(ask, range(40)))
        assert list(pool.map(ask, range(400))) == list(itertools.chain(*[alone] * 10))
        wait_for(lambda: endpoint.requests == 0)
    assert endpoint.log.count("\n") == 2
