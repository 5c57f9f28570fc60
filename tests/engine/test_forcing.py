"""What forcing makes of each way that a model can end its thought."""

import pytest
from engines import END, Scripted, answer_all, drain, job_of, sweep
from hypothesis import given
from hypothesis import strategies as st

from pytest_thinkbudget.engine.runners import open_runner
from pytest_thinkbudget.engine.settings import Settings

TEMPLATE = "{{ messages[-1].content }}|<think>{% if not enable_thinking %}</think>{% endif %}"
MARKERS = ("<think>", "</think>")


def saying(whole, after_cut=f"cut answer{END}", controls=MARKERS):
    def speak(text):
        if "[cut]" in text:
            return after_cut[len(text.partition("[cut]</think>\n\n")[2]) :]
        return whole[len(text.partition("|<think>")[2]) :]

    return Scripted(TEMPLATE, speak, controls)


def test_a_thought_fits_if_its_closer_does():
    replies = sweep(saying(f"abc</think>yes{END}"), [3, 4])
    assert (replies[3].finish, replies[3].think_tokens, replies[3].tokens) == ("forced", 3, 14)
    assert (replies[4].finish, replies[4].think_tokens, replies[4].tokens) == ("stop", 4, 8)


def test_a_thought_that_never_ends_is_all_thinking_and_has_no_answer():
    reply = sweep(saying("4" * 99), ["unlimited"], thought_limit=20)["unlimited"]
    assert (reply.finish, reply.think_tokens, reply.tokens, reply.answer) == ("cut_off", 20, 20, "")


def test_a_turn_that_ends_inside_the_thought_has_no_answer():
    reply = sweep(saying(f"it is 4{END}"), [50])[50]
    assert (reply.answer, reply.think_tokens, reply.flags) == ("", 8, ("unclosed",))


@pytest.mark.parametrize("answer_limit", [1, 2, 5])
def test_an_answer_is_cut_at_its_limit_wherever_the_thought_ended(answer_limit):
    reply = sweep(saying("abc</think>0123456789"), [50], answer_limit=answer_limit)[50]
    assert (reply.answer, reply.finish) == ("0123456789"[:answer_limit], "cut_off")


@pytest.mark.parametrize("controls", [MARKERS, ()])
@pytest.mark.parametrize(
    ("after_cut", "extra", "flag"),
    [
        ("or 3</think>4", "or 3</think>", "spilled"),
        ("<think>3</think>4", "<think>3</think>", "reopened"),
        ("4<think>or 3", "or 3" + END, "reopened"),
    ],
)
def test_thinking_past_the_cut_is_charged_flagged_and_not_graded(after_cut, extra, flag, controls):
    model = saying("abcdef", after_cut + END, controls)
    reply = sweep(model, [3])[3]
    assert (reply.answer, reply.flags) == ("4", (flag,))
    assert reply.think_tokens == 3 + len(model.tokenize(extra))


def test_a_marker_may_end_in_the_middle_of_a_token():
    model = saying(f"abc</think>42{END}", controls=(">4",))
    assert sweep(model, [50])[50].answer == "42"


def test_a_budget_that_does_not_fit_the_context_fails_alone():
    replies = sweep(saying("x" * 999), [10, 500, "unlimited"], context=400, answer_limit=30)
    assert replies[10].answer == "cut answer"
    assert "too long for the context at budget 500" in replies[500]
    assert replies["unlimited"].flags == ("context_full",)


def test_a_cancelled_job_stops_and_frees_its_sequences():
    source = open_runner(Settings(parallel=1))
    source.queue.add(7, job_of(prompt="first", budgets=(0, 2, 4, 8, 16)))
    source.step()
    source.cancel(7)
    assert list(drain(source, [job_of(prompt="second", budgets=(8,))])) == [("second", 8)]


budget_sets = st.sets(st.integers(0, 700) | st.just("unlimited"), min_size=1, max_size=6)


@given(budget_sets, st.integers(1, 5), st.integers(0, 2), st.integers(1, 40))
def test_a_sweep_equals_separate_runs_in_every_field(budgets, parallel, sample, answer_limit):
    settings = {"thought_limit": 700, "answer_limit": answer_limit * 5}
    prompts = [f"question {answer_limit} {number}" for number in range(4)]
    together = [job_of(prompt=p, sample=sample, budgets=tuple(budgets)) for p in prompts]
    apart = [job_of(prompt=p, sample=sample, budgets=(b,)) for p in prompts for b in budgets]
    swept = answer_all(together, parallel=parallel, **settings)
    assert swept == answer_all(apart, parallel=1, **settings)


@given(st.integers(1, 600), st.integers(1, 600), st.integers(0, 50))
def test_a_thought_carried_on_gives_the_reply_and_cost_of_an_unbroken_one(first, second, number):
    def reply(budget, earlier=None):
        [made] = answer_all(
            [job_of(prompt=f"q{number}", budgets=(budget,), earlier=earlier)]
        ).values()
        return made

    assert reply(second, earlier=reply(first)) == reply(second)


def test_a_sweep_thinks_once():
    source = open_runner(Settings())
    replies = drain(source, [job_of(prompt="question 1", budgets=(8, 16, 32))]).values()
    assert [reply.think_tokens for reply in replies] == [8, 16, 32]
    answers = sum(reply.tokens - reply.think_tokens for reply in replies)
    assert source.tokens.generated == 32 + answers
