"""What prompts share is read once, and that changes no token."""

import os

import pytest
from engines import answer_all, job_of, run_jobs
from hypothesis import given
from hypothesis import strategies as st
from tiny_models import OPENING_TEMPLATE, write_model

from pytest_thinkbudget.engine.backend import Capacity
from pytest_thinkbudget.engine.backends.llama import backend
from pytest_thinkbudget.engine.families import THINK
from pytest_thinkbudget.engine.prompts import Prompter
from pytest_thinkbudget.engine.runners import open_runner, schedule
from pytest_thinkbudget.engine.settings import Settings

LIMITS = {"thought_limit": 40, "answer_limit": 8, "threads": 1, "cut_words": "."}
# As in SmolLM3, the mode is at the top of a system text.
TWO_MODES = (
    "Mode: {{ 'think, and at length. ' * 9 if enable_thinking else 'be brief. ' * 5 }}"
    + OPENING_TEMPLATE
)
DOCUMENTS = [f"{name} is a document that goes on and on. " * 8 for name in ("Alpha", "Beta")]


@pytest.fixture(scope="module", params=["llama", "qwen35"])
def model(request, tmp_path_factory, tiny_model):
    path = tmp_path_factory.mktemp("modes") / f"{request.param}.gguf"
    return write_model(path, request.param, template=TWO_MODES)


@pytest.fixture
def decoded(monkeypatch):
    """The size of each batch that llama.cpp is given."""
    import llama_cpp

    sizes, decode = [], llama_cpp.llama_decode

    def counted(context, batch):
        sizes.append(batch.n_tokens)
        return decode(context, batch)

    monkeypatch.setattr(llama_cpp, "llama_decode", counted)
    return sizes


def texts(outcomes):
    return [(each.reply.trace, each.reply.answer, each.reply.tokens) for each in outcomes]


@pytest.mark.parametrize("parallel", [1, 32])
def test_modes_documents_and_samples_are_read_once(model, decoded, parallel):
    settings = Settings(model=str(model), parallel=parallel, **LIMITS)
    jobs = [
        job_of(f"{document}{number} of them? " + "x" * 20, sample=sample, budgets=(0, 6))
        for number in range(6)
        for document in DOCUMENTS
        for sample in range(3)
    ]
    from pytest_thinkbudget.engine.backends.llama.backend import LlamaBackend

    backend = LlamaBackend(model, settings)
    prompter = Prompter(backend, THINK, settings)
    prompts = sorted({(*prompter.tokens(j.prompt, thinking=on),) for j in jobs for on in (0, 1)})
    distinct = sum(
        len(prompt) - len(os.path.commonprefix([before, prompt]))  # noqa: RUF071
        for before, prompt in zip([(), *prompts], prompts, strict=False)
    )
    runner = schedule(backend, settings)
    together = run_jobs(runner, jobs)
    replies = [each.reply for each in together.values()]
    distinct += sum(reply.tokens for reply in replies)
    distinct += sum(reply.finish == "forced" for reply in replies) * len(prompter.cut_tokens)
    assert sum(decoded) == runner.tokens.total
    assert sum(decoded) == pytest.approx(distinct, rel=0.05)
    assert sum(decoded) < sum(reply.prompt_tokens for reply in replies) / 5

    for number, job in list(enumerate(jobs))[::5]:
        unshared = open_runner(settings)
        alone = run_jobs(unshared, [job])
        unshared.close()
        assert texts(alone[0, b] for b in (0, 6)) == texts(together[number, b] for b in (0, 6))
    runner.close()


def test_a_thought_that_may_go_on_keeps_its_cache(model, decoded):
    runner = open_runner(Settings(model=str(model), **LIMITS))
    prompts = [DOCUMENTS[0][number:] + f"{number * 37}" for number in range(16)]
    short = run_jobs(runner, [job_of(p, budgets=(19,), may_go_on=True) for p in prompts])
    decoded.clear()
    earlier = [short[number, 19].reply for number in range(16)]
    if model.stem == "llama":  # The hybrid's thoughts all run on here.
        assert {reply.thought_ended for reply in earlier} == {True, False}
    jobs = [job_of(p, budgets=(30,), earlier=r) for p, r in zip(prompts, earlier, strict=True)]
    longer = run_jobs(runner, jobs)
    assert sum(decoded) < 16 * 25
    runner.forget_prefixes()
    unbroken = run_jobs(runner, [job_of(p, budgets=(30,)) for p in prompts])
    assert texts(longer[n, 30] for n in range(16)) == texts(unbroken[n, 30] for n in range(16))
    runner.close()


def test_a_cancelled_job_is_not_decoded_any_further(model, decoded):
    runner = open_runner(Settings(model=str(model), **LIMITS))
    runner.queue.add(1, job_of(DOCUMENTS[0] * 4, budgets=(0, 30)))
    for _ in range(3):
        runner.step()
    assert runner.has_work()
    runner.cancel(1)
    assert not runner.has_work()
    after = run_jobs(runner, [job_of("next", budgets=(5,))])
    [alone] = answer_all([job_of("next", budgets=(5,))], model=str(model), **LIMITS).values()
    assert after[0, 5].reply.trace == alone.trace
    runner.close()


pieces = st.lists(st.sampled_from(["one two three four five ", "six ", "seven " * 9]), max_size=3)


@given(st.lists(pieces, min_size=1, max_size=30), st.integers(1, 3), st.booleans())
def test_sharing_changes_neither_a_reply_nor_what_it_would_cost_alone(starts, parallel, may_go_on):
    prompts = dict.fromkeys("".join(start) + "?" for start in starts)
    jobs = [job_of(prompt, budgets=(0, 50, 90), may_go_on=may_go_on) for prompt in prompts]
    alone = {key: reply for job in jobs[:4] for key, reply in answer_all([job]).items()}
    assert alone.items() <= answer_all(jobs, parallel=parallel).items()


def test_a_long_prompt_neither_waits_for_a_long_thought_nor_stops_others(tmp_path, monkeypatch):
    monkeypatch.setattr(backend, "fit", lambda _, tokens, *__: Capacity(8, 16, tokens, 7))
    model = write_model(tmp_path / "m.gguf", context=4096, chain=("Ċ", "a", "b", "a"))
    runner = open_runner(Settings(model=str(model), answer_limit=4, threads=1))
    runner.queue.add(0, job_of("slow", budgets=(600,)))
    runner.step()
    document = "word " * 400
    for number, prompt in enumerate([f"{document}1", f"{document}2", "quick"], 1):
        runner.queue.add(number, job_of(prompt, budgets=(2,)))
    order = []
    while runner.has_work():
        runner.step()
        order += [delivery.job_id for delivery in runner.collect() if delivery.reply]
    runner.close()
    assert order == [3, 1, 2, 0]
