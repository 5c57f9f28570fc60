"""A real llama-server on tiny F32 models, against the local engine on the same files."""

from importlib.util import find_spec

import pytest
from engines import job_of
from llama_servers import LlamaServerProcess
from projects import need
from tiny_models import write_model

from pytest_thinkbudget.engine.backend import DecodeRequest
from pytest_thinkbudget.engine.backends.servers import token_server
from pytest_thinkbudget.engine.backends.servers.connect import connect
from pytest_thinkbudget.engine.settings import Settings
from pytest_thinkbudget.errors import ThinkBudgetError

LIMITS = {"thought_limit": 48, "answer_limit": 24, "cut_words": "\nSo:", "temperature": 0}
BUDGETS = (0, 1, 3, 8, 21, "unlimited")
JOBS = [
    job_of(task=str(n), prompt=f"{n * 37} é <think> {'?' * n}", budgets=BUDGETS) for n in range(12)
]
# Each would change the tokens if a request left that setting to the server.
MEDDLING = ["--repeat-penalty", "1.5", "--mirostat", "2", "--temp", "2", "--context-shift"]


@pytest.fixture(scope="module", params=["llama", "qwen35"])
def model(request, tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("model") / "tiny.gguf", request.param)


@pytest.fixture(scope="module")
def server(model):
    process = LlamaServerProcess(model, *MEDDLING)
    yield process
    process.stop()


@pytest.fixture
def local_engine(engine):
    need("llama-cpp-python, the [llama] extra", find_spec("llama_cpp"))
    return lambda model: engine(model, threads=1, **LIMITS)


def texts_and_counts(got):
    assert not [delivery.error for delivery in got.values() if delivery.error]
    names = ("answer", "thought", "trace", "finish", "tokens", "think_tokens", "prompt_tokens")
    return {key: [getattr(d.reply, name) for name in names] for key, d in got.items()}


@pytest.mark.parametrize("piece_tokens", [token_server.PIECE_TOKENS, 7])
def test_a_sweep_equals_the_local_engines(
    model, server, engine, local_engine, sweep, monkeypatch, piece_tokens
):
    monkeypatch.setattr(token_server, "PIECE_TOKENS", piece_tokens)
    remote, local = engine(server, **LIMITS), local_engine(model)
    got, expected = sweep(remote, *JOBS), sweep(local, *JOBS)
    assert texts_and_counts(got) == texts_and_counts(expected)
    assert remote.tokens.generated == local.tokens.generated
    assert (remote.info.backend, remote.info.name) == ("llama-server", "tiny.gguf")

    replies = [delivery.reply for delivery in expected.values()]
    assert {reply.finish for reply in replies} == {"cut_off", "forced", "stop"}
    assert any(b"\xc2" <= reply.trace[-4:-3] <= b"\xf4" for reply in replies), (
        "a cut in a character"
    )
    scored = [key for key, delivery in got.items() if delivery.reply.mean_logprob is not None]
    assert scored
    for key in scored:
        assert got[key].reply.mean_logprob == pytest.approx(
            expected[key].reply.mean_logprob, abs=1e-3
        )


def test_samples_differ_and_repeat(server, engine, sweep):
    source = engine(server, **LIMITS | {"temperature": 5.0})
    jobs = [job_of(prompt="?", budgets=(0,), sample=sample) for sample in (0, 1, 2, 1)]
    answers = [delivery.reply.answer for _, delivery in sorted(sweep(source, *jobs).items())]
    assert len(set(answers)) == 3
    assert answers[1] == answers[3]


def test_a_sampled_reply_is_the_same_whichever_other_budgets_run(server, engine, sweep):
    source = engine(server, temperature=20.0, top_k=0, thought_limit=150, answer_limit=12)

    def replies(*budgets):
        return texts_and_counts(
            sweep(source, *(job_of(f"{n}?", budgets=budgets) for n in range(12)))
        )

    together = replies(5, 40, 100, "unlimited")
    assert together == replies(5) | replies(40) | replies(100) | replies("unlimited")
    assert replies(40, 100).items() <= together.items()
    cut = {budget for (_, budget), (*_, spent, _) in together.items() if spent == budget}
    assert cut == {5, 40, 100}


def test_a_sequence_can_fill_the_context_and_is_never_shifted(server):
    backend = connect(Settings(model=server.url))

    def generate(sequence, prompt_tokens):
        backend.start(sequence, DecodeRequest(JOBS[0], [65] * prompt_tokens, 20))
        while not (done := backend.step().done):
            pass
        return done[0][1]

    try:
        assert len(generate(0, backend.context_tokens - 19).tokens) == 20
        assert "context" in str(generate(1, backend.context_tokens))
    finally:
        backend.close()


def test_the_bos_token_that_the_template_route_strips_is_put_back(
    tmp_path, engine, local_engine, sweep, request
):
    model = write_model(tmp_path / "tiny.gguf")
    server = LlamaServerProcess(model, "--override-kv", "tokenizer.ggml.add_bos_token=bool:true")
    request.addfinalizer(server.stop)
    # This model's template starts with the BOS token's text, so the prompt is the same either way.
    got = sweep(engine(server, **LIMITS), JOBS[0])
    assert texts_and_counts(got) == texts_and_counts(sweep(local_engine(model), JOBS[0]))


def test_a_key_is_asked_for_and_used(tmp_path, engine, sweep, monkeypatch, request):
    server = LlamaServerProcess(write_model(tmp_path / "tiny.gguf"), "--api-key", "made-up")
    request.addfinalizer(server.stop)
    with pytest.raises(ThinkBudgetError, match="Set THINKBUDGET_API_KEY"):
        engine(server)
    monkeypatch.setenv("THINKBUDGET_API_KEY", "made-up")
    assert sweep(engine(server, **LIMITS), JOBS[0])[0, 8].reply.tokens > 0


def test_slots_that_share_a_context_take_turns_when_it_runs_out(tmp_path, engine, sweep, request):
    server = LlamaServerProcess(write_model(tmp_path / "tiny.gguf"), "--kv-unified", context=512)
    request.addfinalizer(server.stop)
    jobs = [job_of(task=str(n), prompt=f"{n}" * 170, budgets=(100,)) for n in range(6)]
    got = sweep(engine(server, answer_limit=100), *jobs)
    assert "Context size has been exceeded" in server.log.read_text(errors="replace")
    alone = sweep(engine(server, answer_limit=100, parallel=1), *jobs)
    assert texts_and_counts(got) == texts_and_counts(alone)
