"""Probes change no reply, cost a tenth of the thought at most, and can stop it."""

import pytest
from engines import END, Scripted, answer_all, job_of, run_jobs
from hypothesis import given
from hypothesis import strategies as st
from llama_servers import LlamaServerProcess
from msgspec.structs import replace
from tiny_models import write_model

from pytest_thinkbudget.engine import probes
from pytest_thinkbudget.engine.runners import open_runner, schedule
from pytest_thinkbudget.engine.settings import Settings
from pytest_thinkbudget.kinds import KINDS
from pytest_thinkbudget.kinds.question import ProbeForm, Script

SCRIPT = Script("The answer is 42.", ("The answer is 7.",))
TEMPLATE = "{{ messages[-1].content }}|<think>{% if not enable_thinking %}</think>{% endif %}"
LIMITS = {"thought_limit": 60, "answer_limit": 60, "threads": 1, "cut_words": "."}


def stub_reply(number, budget, **fields):
    job = job_of(f"q{number}", budgets=(budget,), script=SCRIPT, **fields)
    return answer_all([job])[f"q{number}", budget]


@given(
    st.integers(0, 99),
    st.sampled_from(["number", "math", "choice", "text"]),
    st.sampled_from([300, 5000]),
)
def test_probing_changes_no_reply_and_takes_a_tenth_at_most(number, kind, budget):
    plain, probed = stub_reply(number, budget), stub_reply(number, budget, probe=kind)
    assert replace(probed, probes=None) == plain
    assert sum(probe.tokens for probe in probed.probes) <= probed.think_tokens / 10
    assert len(probed.probes) <= probes.MOST_PROBES
    assert probed.probes or probed.think_tokens < 400


@given(st.integers(0, 99), st.integers(1, 900), st.integers(1, 900))
def test_probes_do_not_depend_on_other_budgets_or_on_a_break(number, first, second):
    whole = stub_reply(number, second, probe="number")
    earlier = stub_reply(number, first, probe="number")
    assert stub_reply(number, second, probe="number", earlier=earlier) == whole
    job = job_of(f"q{number}", budgets=(*{first, second},), script=SCRIPT, probe="number")
    assert answer_all([job])[f"q{number}", second] == whole


def test_a_sure_probe_really_stops_the_thought():
    runner = open_runner(Settings())
    jobs = [job_of(f"q{n}", budgets=(4000,), script=SCRIPT, probe="number") for n in range(30)]
    whole = answer_all(jobs)
    stopped = run_jobs(runner, [replace(job, stop_when_sure=0.95) for job in jobs])
    charged = 0
    for number in range(30):
        reply, all_probes = stopped[number, 4000].reply, whole[f"q{number}", 4000].probes
        sure = next((probe for probe in all_probes if probe.is_sure(0.95)), None)
        assert reply.at_probe == bool(sure)
        if sure:
            assert (reply.tokens, reply.answer, reply.probes[-1]) == (sure.at, sure.answer, sure)
        charged += reply.tokens + sum(probe.tokens for probe in reply.probes)
    assert 5 < sum(each.reply.at_probe for each in stopped.values()) < 30
    assert runner.tokens.generated + runner.tokens.inserted == charged


@pytest.mark.parametrize(
    ("kind", "said", "answer"),
    [
        ("math", "\\frac{1}{2}}$, since", "The answer is \\boxed{\\frac{1}{2}}"),
        ("choice", "B) blue", "The answer is (B)"),
        ("text", 'Lima".', 'The answer is "Lima"'),
        ("number", "1234567890123}", None),
        ("number", "}", None),
    ],
)
def test_each_kind_has_its_start_and_is_taken_whole_or_not_at_all(kind, said, answer):
    def speak(text):
        _, start, filled = text.partition(KINDS[kind].probe_form.start)
        return said[len(filled) :] if start else END if "</think>" in text else "想一想。\n" * 200

    class StopsAtTurns(Scripted):
        def start(self, sequence, request):
            super().start(sequence, request if not request.is_turn else one_token(request))

    runner = schedule(StopsAtTurns(TEMPLATE, speak, ("<think>", "</think>")), Settings())
    reply = run_jobs(runner, [job_of("?", budgets=(700,), probe=kind)])[0, 700].reply
    assert reply.probes[0].answer == answer


def one_token(request):
    return type(request)(request.job, request.feed, 1)


@pytest.fixture
def dense_probes(monkeypatch):
    """A random model closes no box and thinks briefly, so any of many bytes will do, and often."""
    monkeypatch.setattr(probes, "THOUGHT_TOKENS_PER_PROBE_TOKEN", 0.4)
    monkeypatch.setattr(probes, "LONGEST_WAIT_TOKENS", 3)
    monkeypatch.setattr(ProbeForm, "filling", lambda _, text: text[:2] if len(text) > 2 else None)
    monkeypatch.setattr(KINDS["number"], "probe_form", ProbeForm("So: ", "}", 4))


@pytest.mark.usefixtures("dense_probes", "tiny_model")
@pytest.mark.parametrize("architecture", ["llama", "qwen35"])
def test_real_models_are_not_disturbed_and_llama_server_agrees(tmp_path, architecture):
    model = write_model(tmp_path / "tiny.gguf", architecture)
    jobs = [job_of(f"question {n} " * 2, budgets=(0, 17, 50)) for n in range(8)]
    probing = [replace(job, probe=KINDS["number"].probe_form) for job in jobs]

    def texts(replies):
        return {key: (r.trace, r.answer, r.tokens) for key, r in replies.items()}

    def probes_of(replies):
        return [probe for _, reply in sorted(replies.items()) for probe in reply.probes or ()]

    server = LlamaServerProcess(model)
    try:
        for where in (str(model), server.url):
            sampled = {"model": where, "temperature": 1.5, **LIMITS}
            assert texts(answer_all(probing, **sampled)) == texts(answer_all(jobs, **sampled))
        local, remote = (
            answer_all(probing, model=where, temperature=0, **LIMITS)
            for where in (str(model), server.url)
        )
    finally:
        server.stop()
    assert texts(local) == texts(remote)
    assert len(probes_of(local)) > 10
    pairs = list(zip(probes_of(local), probes_of(remote), strict=True))
    for ours, theirs in pairs:
        assert (ours.at, ours.tokens, ours.answer) == (theirs.at, theirs.tokens, theirs.answer)
    # llama-server scores no token that ends inside a character.
    scored = [pair for pair in pairs if pair[1].mean_logprob is not None]
    assert scored
    for ours, theirs in scored:
        assert ours.mean_logprob == pytest.approx(theirs.mean_logprob, abs=1e-3)
