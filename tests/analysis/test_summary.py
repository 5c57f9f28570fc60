"""Which tasks and policies a summary covers, and what it advises."""

import random

import pytest
from made_records import noisy_sweep, record, run_of, sweep

from pytest_thinkbudget.analysis import summarize
from pytest_thinkbudget.analysis.limits import ASSUMED_LIMITS, Limits
from pytest_thinkbudget.engine.settings import Settings
from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.policies import parse_policy
from pytest_thinkbudget.records.reading import Run
from pytest_thinkbudget.records.run_info import LivePass


def advice(records, *specs, **options):
    return summarize(Run(records), specs, **options).suites[0].recommendation


def test_policies_are_compared_on_the_same_tasks():
    summary = summarize(Run(sweep({0: 20, 100: 30})[:-3]))
    assert (summary.suites[0].tasks, summary.suites[0].left_out) == (37, 3)
    assert {row.tasks for row in summary.policies} == {37}


def test_a_budget_that_nobody_asked_about_costs_no_tasks():
    summary = summarize(Run(sweep({0: 20, 100: 30, 200: 30})[:-3]), ["escalate:0,100"])
    tasks = {row.policy: row.tasks for row in summary.rows("s")}
    assert tasks == {"fixed:0": 40, "fixed:100": 40, "escalate:0,100": 40}


@pytest.mark.parametrize(
    ("spec", "fields", "reason"),
    [
        ("escalate:0,100", {"visible_pass": None}, "no visible test"),
        ("fixed:7", {}, "no records at budget 7"),
        ("escalate:0,0", {}, "budget 0, sample 1"),
        ("converge:0,100", {}, "no behaviour signatures"),
        ("continue:100,200", {"think_tokens": None}, "do not count thinking tokens"),
    ],
)
def test_a_policy_that_does_not_apply_has_a_reason_and_no_figures(spec, fields, reason):
    summary = summarize(Run(sweep({0: 20, 100: 30, 200: 30}, **fields)), [spec])
    row = summary.row("s", spec)
    assert reason in row.not_applicable
    assert (row.tasks, row.accuracy, row.tokens) == (0, None, None)
    assert summary.row("s", "fixed:0").accuracy == 0.5


def test_the_pool_weighs_tasks_and_needs_every_suite():
    records = sweep({0: 10, 100: 10}, 10) + sweep({0: 0, 100: 30}, 30, suite="n", visible_pass=None)
    summary = summarize(Run(records))
    assert summary.row("all", "fixed:0").accuracy == 0.25
    assert summary.row("all", "escalate:0,100").accuracy is None


def test_a_suite_named_all_is_not_the_pool():
    summary = summarize(Run(sweep({0: 40}, suite="all") + sweep({0: 0})))
    assert summary.row("all (suite)", "fixed:0").accuracy == 1.0
    assert summary.row("all", "fixed:0").accuracy == 0.5


def test_the_order_of_records_changes_nothing():
    records = noisy_sweep([0, 100, 200], tasks=35, samples=2)
    assert summarize(Run(random.Random(0).sample(records, len(records)))) == summarize(Run(records))


def test_samples_default_to_those_that_every_budget_has():
    records = noisy_sweep([0, 100], 5, samples=3)
    assert summarize(Run(records)).samples == 3
    assert summarize(Run(records + noisy_sweep([200], 5, samples=2))).samples == 2
    assert summarize(run_of(records, samples=1)).samples == 1


def test_energy_figures():
    records = sweep({0: 20}, joules=2.0) + sweep({100: 40}, joules=22.0, joules_basis="estimated")
    row = summarize(Run(records)).row("s", "fixed:100")
    assert (row.joules, row.joules_per_token, row.joules_per_correct) == (22.0, 0.2, 22.0)
    assert (row.joules_per_correct_ratio, row.joules_label) == (5.5, "replayed, estimated")


def test_unknown_is_never_zero():
    nothing_right = summarize(Run(sweep({0: 0}, joules=2.0))).row("s", "fixed:0")
    assert (nothing_right.joules, nothing_right.joules_per_correct) == (2.0, None)
    summary = summarize(
        Run([record("a", joules=2.0, visible_pass=None), record("b", visible_pass=None)])
    )
    row = summary.row("s", "fixed:0")
    assert (row.joules, row.seconds, row.false_visible_commit) == (None, None, None)
    assert "1 of 2 replies have no joules" in summary.notes[0]


def test_the_frontier_leaves_out_the_beaten_and_the_oracle():
    summary = summarize(Run(sweep({0: 20, 100: 30, 200: 25})), ["oracle:0,100"])
    assert [row.policy for row in summary.rows("s") if row.frontier] == ["fixed:0", "fixed:100"]


def test_the_margin_decides_and_is_inclusive():
    records = sweep({0: 89, 100: 91}, tasks=100)
    assert advice(records, "fixed:100").outcome == "do_not_think"
    assert advice(records, "fixed:100", margin_points=1.9).policy == "fixed:100"


def test_the_cost_decides():
    records = sweep({0: 30}, tokens=500) + sweep({100: 30})
    assert advice(records, "fixed:100").policy == "fixed:100"
    assert advice(records, "fixed:100", cost="think_tokens").policy == "fixed:0"
    assert "not known" in advice(records, "fixed:100", cost="joules").reason


def test_a_policy_with_no_figure_for_the_cost_is_passed_over_aloud():
    result = advice(sweep({100: 0, 200: 40}, seconds=1.0), "continue:100,200", cost="seconds")
    assert result.policy == "fixed:200"
    assert "not known for continue:100,200" in result.reason


def test_few_tasks_need_a_clear_gap():
    assert advice(sweep({0: 8, 100: 10}, tasks=12), "fixed:100").outcome == "too_few_tasks"
    assert advice(sweep({0: 0, 100: 12}, tasks=12), "fixed:100").policy == "fixed:100"


def test_nothing_is_recommended_when_nothing_works():
    assert advice(sweep({0: 0, 100: 0})).outcome == "no_choice"


def test_separate_thoughts_keep_continue_from_being_recommended():
    records = sweep({100: 0, 200: 40}, finish="stop")
    summary = summarize(Run(records), ["continue:100,200"])
    assert "separate thought" in summary.row("s", "continue:100,200").caveat
    assert summarize(Run(sweep({100: 0, 200: 40})), ["continue:100,200"]).policies[2].caveat is None


def test_a_runs_own_policy_that_is_not_registered_here_becomes_a_note():
    summary = summarize(run_of(sweep({0: 20}), policies=["theirs:1"]))
    assert "--policies-from" in summary.notes[0]


def test_busy_passes_are_left_out_of_time_and_energy():
    same = {"policy": "fixed:0", "suite": "s", "tasks": 40, "accuracy": 0.5, "tokens": 10.0}
    same |= {"false_visible_commit": 0.0, "think_tokens": 0.0, "joules_basis": "measured"}
    passes = [
        LivePass(**same, seconds=seconds, joules=10 * seconds, busy=seconds > 5)
        for seconds in (0.9, 9.0, 1.1)
    ]
    (row,) = summarize(run_of(sweep({0: 20}), live=passes)).live
    assert (row.passes, row.busy_passes, row.seconds, row.joules_per_correct) == (3, 1, 1.0, 20.0)
    assert row.joules_spread == pytest.approx(0.2)


@pytest.mark.parametrize(
    "options", [{"samples": 0}, {"cost": "money"}, {"margin_points": float("nan")}]
)
def test_bad_options_are_refused(options):
    with pytest.raises(ThinkBudgetError, match="is not a"):
        summarize(Run(sweep({0: 1})), **options)


@pytest.mark.parametrize(
    ("spec", "tokens", "thinking"),
    [
        ("fixed:0", 50, 0),
        ("fixed:unlimited", 1050, 1000),
        ("escalate:0,100,200", 450, 300),
        ("continue:0,100,200", 350, 200),
        ("continue:100,100", 300, 200),
        ("fallback:300", 350, 300),
        ("oracle:0,100,200", 250, 200),
    ],
)
def test_the_most_that_a_task_can_cost(spec, tokens, thinking):
    records = [record(budget=100, joules=220.0), record(joules=90.0)]
    ceilings = Limits(records, Settings(answer_limit=50, thought_limit=1000)).ceilings
    found = ceilings(parse_policy(spec))
    assert (found["tokens"], found["think_tokens"], found["joules"]) == (
        tokens,
        thinking,
        2 * tokens,
    )


def test_cost_intervals_follow_the_runs_limits_or_say_what_they_assume():
    records = sweep({0: 80}, tasks=100)
    tight, usual, imported = (
        summarize(run)
        for run in (
            run_of(records, settings=Settings(answer_limit=20)),
            run_of(records),
            Run(records),
        )
    )
    assert tight.policies[0].tokens_interval[1] < 11
    assert usual.policies[0].tokens_interval[1] == pytest.approx(10 + 0.036 * 4086, rel=0.02)
    assert imported.policies == usual.policies
    assert (usual.notes, imported.notes) == ([], [ASSUMED_LIMITS])
