import pytest
from engines import job_of
from stand_in_servers import LOGPROB, START, Sglang, Vllm

from pytest_thinkbudget.errors import ThinkBudgetError


@pytest.fixture(params=[Vllm, Sglang])
def server(request, serve):
    return serve(request.param)


def test_budgets_are_forced_exactly_from_one_thought(server, engine, sweep):
    source = engine(server, temperature=0)  # A sampled piece is drawn again after a cut inside it.
    got = sweep(source, job_of(prompt="think 30", budgets=(0, 10, 20, 31, "unlimited")))
    replies = [got[0, budget].reply for budget in (0, 10, 20, 31, "unlimited")]
    assert [(r.answer, r.finish, r.think_tokens, r.tokens) for r in replies] == [
        ("saw 0", "stop", 0, 6),
        ("saw 10", "forced", 10, 17),
        ("saw 20", "forced", 20, 27),
        ("saw 30", "stop", 31, 40),
        ("saw 30", "stop", 31, 40),
    ]
    assert source.tokens.generated == 6 + 7 + 7 + 40
    assert {(r.mean_logprob, r.entropy) for r in replies} == {(LOGPROB, None)}
    assert all(r.cost.seconds > 0 and r.cost.joules is None for r in replies)
    assert {body["prompt"].count(START) for body in server.bodies} == {1}


@pytest.mark.parametrize("ending", ["", "/", "/v1", "/v1/", "/v1/chat/completions"])
def test_the_server_is_detected(server, engine, ending):
    info = engine(server.url + ending).info
    assert (info.name, info.backend, info.runs_on) == ("toy", server.owner, "loopback")
    assert info.version == {"vllm": "0.36.0", "sglang": "1.0.0"}[server.owner]


def test_every_sampling_setting_is_sent(server, engine, sweep):
    source = engine(server, temperature=0.7, top_p=0.8, top_k=0)
    sweep(engine(server, temperature=0), job_of(prompt="think 30", budgets=(10,)))
    greedy, server.bodies = server.bodies, []
    for _ in range(2):
        sweep(source, job_of(prompt="think 30", budgets=(10,), sample=1))
    names = ["temperature", "top_p", "top_k", "min_p", "repetition_penalty", "presence_penalty"]
    assert {tuple(body[n] for n in names) for body in greedy} == {(0, 1, 1, 0, 1, 0)}
    assert {tuple(body[n] for n in names) for body in server.bodies} == {(0.7, 0.8, -1, 0, 1, 0)}
    thought, answer, *again = [body["seed"] for body in server.bodies]
    assert thought != answer
    assert again == [thought, answer]
    assert not any("stop" in body for body in greedy)


def test_a_cap_of_the_servers_own_does_not_shorten_a_budget(server, engine, sweep):
    server.fault = "short"
    reply = sweep(engine(server), job_of(prompt="think 30", budgets=(10,)))[0, 10].reply
    assert (reply.answer, reply.tokens) == ("saw 10", 17)


@pytest.mark.parametrize(("temperature", "logprob"), [(0, LOGPROB), (0.6, None), (1, LOGPROB)])
def test_scaled_log_probabilities_are_left_out(serve, engine, sweep, temperature, logprob):
    source = engine(serve(Sglang), temperature=temperature)
    reply = sweep(source, job_of(prompt="think 30", budgets=(10,)))[0, 10].reply
    assert reply.mean_logprob == logprob


def test_the_servers_context_is_never_overrun(serve, engine, sweep):
    job = job_of(prompt="think 900", budgets=(800, "unlimited"))
    server = serve(Sglang, context=500)
    assert "accept it with --think-context 492" in sweep(engine(server), job)[0, "unlimited"].error
    got = sweep(engine(server, context=492), job)
    assert "too long for the context" in got[0, 800].error
    assert got[0, "unlimited"].reply.flags == ("context_full",)


def test_requests_are_bounded_and_connections_reused(server, engine, sweep):
    server.seconds_per_event = 0.005
    jobs = [job_of(task=str(n), prompt=f"think {20 + n}", budgets=(0, 10)) for n in range(8)]
    sweep(engine(server, parallel=3), *jobs)
    assert 1 < server.most_in_flight <= 3
    assert len(server.connections) < len(jobs)


def test_an_sglang_without_token_ids_ends_the_run_and_is_named(serve, engine, sweep):
    class Old(Sglang):
        def events(self, body, fault):
            return super().events(body | {"return_token_ids": False}, fault)

    with pytest.raises(ThinkBudgetError, match=r"ignores return_token_ids.*SGLang to 0\.5\.17"):
        sweep(engine(serve(Old)), job_of(prompt="?", budgets=(0,)))


@pytest.mark.parametrize(
    ("own", "sent"),
    [
        (None, {"enable_thinking": True}),
        ('{"reasoning_effort": "high"}', {"reasoning_effort": "high"}),
    ],
)
def test_only_the_needed_switch_is_sent_and_an_effort_also_as_a_field(
    serve, engine, sweep, own, sent
):
    asked = []

    class Watched(Vllm):
        def answer(self, path, body):
            asked.append(body)
            return super().answer(path, body)

    sweep(engine(serve(Watched), switches_on=own), job_of(prompt="think 3", budgets=(9,)))
    last = [body for body in asked if "messages" in body][-1]
    assert last["chat_template_kwargs"] == sent
    assert last.get("reasoning_effort") == sent.get("reasoning_effort")


def test_a_tokenizer_that_cannot_read_its_own_prompt_is_refused(serve, engine):
    class SpellsOutControlTokens(Vllm):
        def answer(self, path, body):
            reply = super().answer(path, body)
            return reply | {"tokens": list(body["prompt"].encode())} if "prompt" in body else reply

    with pytest.raises(ThinkBudgetError, match="does not read its own chat prompt"):
        engine(serve(SpellsOutControlTokens))
