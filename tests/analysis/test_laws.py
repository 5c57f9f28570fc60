"""What holds for any records."""

import msgspec
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from made_records import decide, record

from pytest_thinkbudget.analysis.replay import SuiteReplay
from pytest_thinkbudget.budgets import as_budget, join_budgets
from pytest_thinkbudget.policies import parse_policy

BUDGETS = [0, 50, 200, "unlimited"]
SAMPLES = 6  # as many as any spec below can ask for
TASKS = ["a", "b", "c", "d"]

ladders = st.lists(st.sampled_from(BUDGETS), min_size=2, max_size=3)
rising = ladders.map(lambda budgets: join_budgets(sorted(budgets, key=as_budget)))
steps = ladders.map(join_budgets)
deployable_specs = st.one_of(
    st.sampled_from(["fixed:50", "fallback:100", "converge:0,50,200,unlimited"]),
    steps.map("escalate:{}".format),
    steps.map("confident:{}".format),
    rising.map("continue:{}".format),
    st.builds("agree:{}/{}".format, steps, steps),
)


@st.composite
def sweeps(draw):
    chance = draw(st.randoms(use_true_random=True))
    records = []
    for task in TASKS:
        for sample in range(SAMPLES):
            length = chance.randint(1, 300)
            for budget in BUDGETS:
                thinking, answer = min(length, as_budget(budget)), chance.randint(0, 5)
                visible = answer > 0 and chance.random() < 0.6
                ended = "stop" if thinking in (0, length) else "forced"
                reply = record(
                    task,
                    budget,
                    visible and chance.random() < 0.7,
                    sample=sample,
                    think_tokens=thinking,
                    tokens=thinking + answer,
                    finish=ended if answer else "cut_off",
                    visible_pass=visible,
                    behaviour=(chance.choice(["x", "y", None]),),
                    entropy=chance.random(),
                )
                records.append(reply)
    return records


def replay(spec, records, samples):
    return SuiteReplay(records, samples).replay(parse_policy(spec), TASKS)


@given(sweeps(), deployable_specs, st.integers(1, 3))
def test_no_policy_beats_the_oracle_over_its_own_attempts(records, spec, samples):
    oracle = replay(f"oracle:{join_budgets(parse_policy(spec).needs)}", records, samples)
    assert np.all(replay(spec, records, samples).correct <= oracle.correct)


@given(sweeps(), deployable_specs, st.sampled_from(TASKS))
def test_a_tasks_hidden_results_never_change_its_choice(records, spec, task):
    def choice(records):
        policy = parse_policy(spec).fitted_to(records, 2).for_task("s", task)
        committed, bill = decide(policy, [r for r in records if r.task == task], 2, 1)
        return committed, bill.tried

    # `confident` rightly learns from other tasks' results. No other policy sees any.
    flipped = [
        msgspec.structs.replace(each, hidden_pass=not each.hidden_pass, failure="x", timed_out=True)
        if each.task == task or not spec.startswith("confident")
        else each
        for each in records
    ]
    assert choice(flipped) == choice(records)


@given(sweeps(), rising, st.integers(1, 3))
def test_continue_chooses_as_escalate_does_and_never_costs_more(records, budgets, samples):
    carried = replay(f"continue:{budgets}", records, samples)
    fresh = replay(f"escalate:{budgets}", records, samples)
    assert np.array_equal(carried.correct, fresh.correct)
    assert np.all(carried.tokens <= fresh.tokens)
    assert np.all(carried.think_tokens <= fresh.think_tokens)


@given(sweeps(), steps, st.integers(1, 3))
def test_random_climbs_as_often_as_escalate(records, budgets, samples):
    control, policy = (replay(f"{n}:{budgets}", records, samples) for n in ("random", "escalate"))
    assert np.isclose(control.attempts.mean(), policy.attempts.mean())
