"""The pieces of a reply add up to it, and none goes out that something could replace."""

import asyncio

import pytest
from engines import END, Scripted, job_of
from hypothesis import given
from hypothesis import strategies as st
from tiny_models import OPENING_TEMPLATE, write_model

from pytest_thinkbudget import Piece, ThinkBudgetError, Thinker
from pytest_thinkbudget.engine.backend import Output
from pytest_thinkbudget.engine.runners import schedule
from pytest_thinkbudget.engine.settings import Settings

GRANITE = "{% if thinking %}<response></response>{% endif %}{{ messages[0].content }}"
WORDS = ["a", " ", "\n", "<", "</th", "`", '"', "<think>", "</think>", "<response>", "</response>"]


class Halting(Scripted):
    """It shows its output after each token."""

    def step(self):
        step = super().step()
        for number, output in step.done:
            step.going += [(number, Output(output.tokens[:n])) for n in range(len(output.tokens))]
        return step


@given(
    st.lists(st.sampled_from(WORDS), max_size=14).map("".join),
    st.sampled_from([0, 3, 200]),
    st.sampled_from([OPENING_TEMPLATE, GRANITE, "{{ messages[0].content }}"]),
    st.booleans(),
)
def test_what_is_told_begins_the_finished_reply(text, budget, template, has_marker_tokens):
    controls = ("<think>", "</think>") if has_marker_tokens and "think" in template else ()
    runner = schedule(Halting(template, lambda _: text + END, controls), Settings(answer_limit=150))
    runner.queue.add(1, job_of("?", budgets=(budget,), streams=True))
    while runner.has_work():
        runner.step()
    *told, (reply, *_) = [(d.reply, d.delta) for d in runner.collect()]
    thought, answer = ("".join(getattr(e, part) for _, e in told) for part in ("thought", "answer"))
    assert reply.thought.startswith(thought)
    assert reply.answer.startswith(answer) or reply.flags
    if "<" not in text:
        assert (thought, answer) == (reply.thought, reply.answer)


def parts(events):
    *pieces, result = events
    assert "".join(p.text for p in pieces if p.part == "answer") == result.answer
    assert "".join(p.text for p in pieces if p.part == "thought") == result.reasoning
    return "".join(piece.part[0] for piece in pieces), result


@pytest.fixture(scope="module")
def model(tmp_path_factory, tiny_model):
    """It thinks é in two bytes, closes its thought, and answers xyz."""
    chain = ("Ċ", "Ã", "©", "</think>", "x", "y", "z", "<|im_end|>")
    path = tmp_path_factory.mktemp("chain") / "m.gguf"
    return write_model(
        path, chain=chain, template=OPENING_TEMPLATE.replace("</think>\\n\\n", "</think>")
    )


@pytest.mark.parametrize(
    ("spec", "passes", "order", "reasoning"),
    [
        ("fixed:0", True, "aaa", ""),
        ("fixed:9", True, "taaa", "é"),
        ("escalate:0,9", True, "a", ""),
        ("escalate:0,9", False, "taaa", "é"),
        ("escalate:9,9", False, "ttaaa", "é\n\né"),
        ("continue:1,9", False, "taaa", "é"),
        ("fallback:50", True, "ta", "é"),
        ("fallback:4", True, "taaa", "é"),
        ("agree:0,0/9", False, "ta", "é"),
    ],
)
def test_an_answer_is_streamed_only_where_nothing_can_replace_it(
    model, spec, passes, order, reasoning
):
    with Thinker(model, spec, threads=1) as thinker:
        if spec.startswith("continue"):  # Its cut answer thinks on, which would hold all others.
            thinker._track_record.is_safe = lambda is_cut: not is_cut
        seen, result = parts(thinker.stream("?", lambda _: passes))
    assert (seen, result.answer, result.reasoning) == (order, "xyz", reasoning)


def test_an_answer_that_is_taken_back_is_an_error_and_later_ones_are_held(tmp_path, tiny_model):
    chain = ("Ċ", "x", "</think>", "y", "z", "<|im_end|>")
    with Thinker(write_model(tmp_path / "m.gguf", chain=chain), "fixed:0", threads=1) as thinker:
        events = thinker.stream("?")
        assert next(events) == Piece("answer", "x")
        with pytest.raises(ThinkBudgetError, match="took back an answer"):
            list(events)
        assert next(thinker.stream("?")) == Piece("answer", "yz")


@pytest.mark.parametrize(
    "spec", ["fixed:300", "escalate:0,64,300", "continue:64,300", "fallback:200", "sure:0.999/2000"]
)
def test_max_tokens_bounds_all_attempts_and_changes_nothing_that_fits(spec):
    check = None if spec.startswith("sure") else lambda _: False
    with Thinker("stub", spec) as thinker:
        for prompt in map(str, range(5)):
            free = thinker.ask(prompt, check, kind="number")
            roomy = thinker.ask(prompt, check, kind="number", max_tokens=free.tokens * 2)
            assert (roomy.answer, roomy.tokens) == (free.answer, free.tokens)
            for limit in (1, 7, free.tokens // 2, free.tokens - 1):
                _, cut = parts(thinker.stream(prompt, check, kind="number", max_tokens=limit))
                assert (cut.finish, 0 < cut.tokens <= limit) == ("cut_off", True)


def test_tasks_share_a_thinker_and_one_that_is_cancelled_leaves_no_job(tmp_path, tiny_model):
    async def main(thinker):
        endless = asyncio.create_task(thinker.ask_async("?"))
        results = await asyncio.gather(*(thinker.ask_async("?", max_tokens=n) for n in (1, 2, 3)))
        assert [result.thought for result in results] == ["a", "ab", "aba"]
        assert parts([e async for e in thinker.stream_async("?", max_tokens=4)])[0] == "tttt"
        assert thinker._engine._receivers
        endless.cancel()
        await asyncio.wait([endless])

    model = write_model(tmp_path / "m.gguf", context=40_000, chain=("Ċ", "a", "b", "a"))
    with Thinker(model, "fixed:30000", threads=1) as thinker:
        asyncio.run(main(thinker))
        events = thinker.stream("?")
        next(events)
        events.close()
        assert not thinker._engine._receivers
