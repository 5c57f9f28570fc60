"""Each policy's rule and bill, on replies made to order."""

from dataclasses import dataclass

import pytest
from made_records import decide, noisy_sweep, record, run_of

from pytest_thinkbudget.analysis import summarize
from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.policies import Attempt, answers_agree, parse_policy, register_policy, specs
from pytest_thinkbudget.policies.attempts import attempt_of, needed_attempts


def play(spec, *records):
    committed, bill = decide(parse_policy(spec), list(records))
    return (committed.budget, committed.sample), bill


def test_escalate_stops_at_the_first_visible_pass():
    slot, bill = play("escalate:0,100,200", record(right=False), record(budget=100))
    assert (slot, bill.tokens, bill.think_tokens, bill.joules) == ((100, 0), 120, 100, None)


def test_a_last_attempt_with_no_answer_gives_way():
    runaway = record(budget="unlimited", right=False, finish="cut_off", tokens=900, answer=None)
    slot, bill = play("escalate:0,unlimited", record(right=False), runaway)
    assert (slot, bill.tokens) == ((0, 0), 910)


def test_continue_pays_for_prompt_and_thought_once():
    split = {"prefill_joules": 1.0, "answer_joules": 2.0}
    first = record(budget=100, right=False, joules=13.0, thought_joules=10.0, seconds=1.3, **split)
    second = record(budget=300, joules=33.0, thought_joules=30.0, seconds=3.3, **split)
    _, bill = play("continue:100,300", first, second)
    assert (bill.tokens, bill.think_tokens, bill.joules) == (320, 300, 35.0)
    assert bill.seconds == pytest.approx(3.5)


def test_continue_pays_for_thinking_that_spilled_past_a_cut():
    spilled = record(budget=100, right=False, think_tokens=150)
    assert play("continue:100,300", spilled, record(budget=300))[1].think_tokens == 350


def test_continue_has_no_joules_without_the_split():
    replies = record(budget=100, right=False, joules=13.0), record(budget=300, joules=33.0)
    assert play("continue:100,300", *replies)[1].joules is None


@pytest.mark.parametrize(
    ("limit", "slot", "tokens"), [(911, ("unlimited", 0), 910), (910, (0, 0), 920)]
)
def test_fallback_needs_a_reply_under_its_limit(limit, slot, tokens):
    committed, bill = play(f"fallback:{limit}", record(), record(budget="unlimited"))
    assert (committed, bill.tokens) == (slot, tokens)


def test_a_fallback_costs_the_same_whether_the_reply_was_stopped_or_ran_on():
    off = record(joules=2.0)
    whole = record(budget="unlimited", joules=92.0, prefill_joules=1.0)
    stopped = record(
        budget="unlimited", tokens=500, think_tokens=500, finish="cut_off", joules=51.0
    )
    for reply in (whole, stopped):
        _, bill = play("fallback:500", off, reply)
        assert (bill.tokens, bill.think_tokens, bill.joules) == (510, 500, pytest.approx(53.0))


@pytest.mark.parametrize(
    ("first", "second", "agree"),
    [
        ({"behaviour": ("a", None, "c")}, {"behaviour": ("a", "b", None)}, True),
        ({"behaviour": ("a", "b")}, {"behaviour": ("a", "x")}, False),
        ({"behaviour": ("a", None)}, {"behaviour": (None, "b"), "answer": "other"}, False),
        ({"behaviour": (None,)}, {"behaviour": (None,)}, True),  # the very same code
        ({"extracted": "12"}, {"extracted": "12", "answer": "other"}, True),
        ({"extracted": "12"}, {}, False),
        ({}, {}, False),
    ],
)
def test_agreement(first, second, agree):
    assert answers_agree(attempt_of(record(**first)), attempt_of(record(**second))) is agree


def test_agree_commits_the_first_of_two_like_drafts():
    slot, bill = play("agree:0,0/100", record(behaviour=("a",)), record(sample=1, behaviour=("a",)))
    assert (slot, bill.tokens) == ((0, 0), 20)


def test_agree_makes_no_second_draft_after_a_failure():
    slot, bill = play("agree:0,0/100", record(right=False), record(budget=100))
    assert (slot, bill.tokens) == ((100, 0), 120)


def test_agree_prefers_a_draft_that_passes_to_an_attempt_that_fails():
    replies = record(right=False), record(sample=1), record(budget=100, right=False)
    slot, bill = play("agree:0,0/100", *replies)
    assert (slot, bill.tokens) == ((0, 1), 130)


def test_without_a_visible_test_an_attempt_that_sides_with_a_draft_is_enough():
    replies = [
        record(budget=budget, sample=sample, extracted=answer, visible_pass=None)
        for budget, sample, answer in [(0, 0, "1"), (0, 1, "2"), (100, 0, "2")]
    ]
    assert play("agree:0,0/100,200", *replies)[0] == (100, 0)


def test_converge_stops_when_two_checkpoints_agree():
    answers = {100: "1", 200: "2", 300: "2"}
    replies = [record(budget=b, extracted=a, visible_pass=None) for b, a in answers.items()]
    slot, bill = play("converge:100,200,300,400", *replies)
    assert (slot, bill.tokens, bill.think_tokens) == ((300, 0), 330, 300)


def test_converge_stops_when_the_thought_has_ended():
    assert play("converge:100,200", record(budget=100, finish="stop"))[0] == (100, 0)


def test_a_repeated_budget_needs_another_sample():
    policy = parse_policy("agree:0,0/1024,1024")
    assert needed_attempts(policy, 1) == {(0, 0), (0, 1), (1024, 0), (1024, 1)}
    assert needed_attempts(policy, 3) == {(b, s) for b in (0, 1024) for s in range(3)}


def test_an_attempt_tells_nothing_of_the_hidden_tests():
    assert not {"hidden_pass", "failure", "timed_out"} & set(Attempt.__struct_fields__)


@pytest.mark.parametrize("spec", ["oracle:0,100", "random:0,100"])
def test_baselines_cannot_run(spec):
    assert not parse_policy(spec).deployable
    with pytest.raises(ThinkBudgetError, match="not deployable"):
        play(spec, record())


def test_confident_learns_from_log_probabilities():
    records = noisy_sweep([0, 100], tasks=200)
    summary = summarize(run_of(records), ["confident:0,100", "escalate:0,100"])
    learned, plain = summary.row("s", "confident:0,100"), summary.row("s", "escalate:0,100")
    assert learned.accuracy > plain.accuracy + 0.1
    assert learned.tokens < summary.row("s", "fixed:100").tokens


def test_confident_cannot_learn_noise():
    records = noisy_sweep([0, 100], tasks=60, mean_logprob=None, behaviour=None, visible_pass=None)
    summary = summarize(run_of(records), ["confident:0,100"])
    assert summary.row("s", "confident:0,100").accuracy <= summary.row("s", "fixed:100").accuracy


def test_the_policies_for_a_live_run_commit_what_the_replay_does():
    records = noisy_sweep([0, 100], tasks=30)
    policy = parse_policy("confident:0,100").fitted_to(records[::-1], 1)
    tokens = [
        decide(policy.for_task("s", task), [r for r in records if r.task == task])[1].tokens
        for task in {each.task for each in records}
    ]
    replayed = summarize(run_of(records), ["confident:0,100"]).row("s", "confident:0,100")
    assert sum(tokens) / 30 == pytest.approx(replayed.tokens)


@dataclass
class Scripted:
    decide: object
    spec: str = "mine"
    needs: tuple = (0,)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (Scripted(lambda attempts: attempts.ask(100)), "more often than its `needs`"),
        (Scripted(lambda attempts: [attempts.ask(0), attempts.ask(0)]), "more often"),
        (Scripted(lambda attempts: None), "must return one of the attempts"),
        (Scripted(lambda attempts: attempts.extend(attempts.ask(0), 0)), "larger budget"),
        (Scripted(None), "a method `decide"),
        (Scripted(print, spec="other"), "a `spec`"),
        (Scripted(print, needs=("0",)), "`needs`"),
    ],
)
def test_a_faulty_policy_is_told_what_is_wrong(monkeypatch, policy, message):
    monkeypatch.setattr(specs, "_registered", {})
    register_policy("mine", lambda arguments: policy)
    with pytest.raises(ThinkBudgetError, match=message):
        play("mine", record())


def test_a_built_in_name_cannot_be_taken():
    with pytest.raises(ThinkBudgetError, match="cannot name a policy"):
        register_policy("fixed", print)
