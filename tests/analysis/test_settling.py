"""When a recommendation is settled, and what it says when it is not."""

import json
import subprocess

import numpy as np
import pytest
from made_records import info, record, run_of, sweep

from pytest_thinkbudget.analysis import parse_gate, summarize
from pytest_thinkbudget.analysis.recommend import _choose
from pytest_thinkbudget.analysis.settling import Choice
from pytest_thinkbudget.cli import main
from pytest_thinkbudget.engine.settings import ModelInfo
from pytest_thinkbudget.records.reading import Run
from pytest_thinkbudget.records.run_info import SuiteInfo
from pytest_thinkbudget.reports import terminal_lines
from pytest_thinkbudget.reports.page import render_page
from pytest_thinkbudget.reports.text import markdown


def simulate(accuracies, tasks, noise, suites=200, samples=1, step=2.0):
    """The choice and its evidence in each suite. Each policy costs `step` times the one before.

    `noise` is the share of replies whose luck is their own, and not their task's.
    """
    generator = np.random.default_rng(tasks)
    shape = (samples, tasks, len(accuracies))
    for _ in range(suites):
        own = generator.random(shape) < noise
        luck = np.where(own, generator.random(shape), generator.random((tasks, 1)))
        correct = (luck < accuracies).mean(axis=0)
        costs = generator.gamma(4, 25, shape[1:]) * step ** np.arange(len(accuracies))
        chosen, best = (_choose(correct.mean(0), costs.mean(0), margin) for margin in (0.02, 0))
        none = 0 * correct
        yield chosen, Choice(correct, costs, none, none, chosen, best, 0.02, samples).evidence()


def settled_on(columns, *arguments, **options):
    choices = simulate(*arguments, **options)
    return np.mean([chosen in columns and found.rival is None for chosen, found in choices])


@pytest.mark.parametrize("tasks", [30, 100, 300])
@pytest.mark.parametrize(("policies", "noise", "step"), [(2, 1, 2), (6, 0.2, 2), (2, 0, 1.1)])
def test_among_equals_a_costlier_policy_is_seldom_settled(tasks, policies, noise, step):
    assert settled_on(range(1, policies), [0.7] * policies, tasks, noise, step=step) <= 0.05


@pytest.mark.parametrize("tasks", [30, 100, 300])
@pytest.mark.parametrize(("worse", "noise"), [(1, 0), (1, 1), (5, 0.2)])
def test_a_policy_ten_points_worse_is_seldom_settled(tasks, worse, noise):
    assert settled_on(range(worse), [0.7] * worse + [0.8], tasks, noise) <= 0.05


@pytest.mark.parametrize(
    ("accuracies", "tasks", "right"),
    [([0.6, 0.8], 100, 1), ([0.7, 0.8], 300, 1), ([0.8] * 2, 300, 0)],
)
def test_the_right_choice_is_usually_settled(accuracies, tasks, right):
    assert settled_on([right], accuracies, tasks, 0.1) >= 0.8


def test_the_possible_loss_covers_the_true_one():
    truth = [0.72, 0.75, 0.78, 0.8]
    covered = [0.8 - truth[at] <= found.possible_loss for at, found in simulate(truth, 60, 0.3)]
    assert np.mean(covered) >= 0.95


def summary_of(right, tasks=40, folders=(), **fields):
    records = sweep(right, tasks, visible_pass=None)
    return summarize(Run(records, info(**fields), list(folders)), ["fixed:0"])


def words(summary):
    return " ".join(" ".join(terminal_lines(summary, verbose=True)).split())


def test_one_win_settles_nothing(shared, capsys):
    main(["report", str(shared / "cases/runs/onewin.jsonl"), "--format=json"])
    advice = json.loads(capsys.readouterr().out)["suites"][0]["recommendation"]
    assert (advice["policy"], advice["settled"], advice["rival"]) == (
        "fixed:1024",
        False,
        "fixed:0",
    )


@pytest.mark.parametrize("right", [{0: 30, 100: 32}, {0: 30, 100: 30}])
def test_the_tasks_asked_for_settle_it_if_the_gap_holds(right):
    advice = summary_of(right).suites[0].recommendation
    times = 1 + -(-advice.more_tasks // 40)
    larger = summary_of({budget: times * count for budget, count in right.items()}, 40 * times)
    assert (advice.settled, larger.suites[0].recommendation.settled) == (False, True)


def test_a_wide_margin_is_not_overruled_by_a_gap_that_may_lie_within_it():
    advice = summary_of({0: 70, 100: 82}, 100, margin_points=10).suites[0].recommendation
    assert (advice.policy, advice.settled) == ("fixed:100", False)


@pytest.mark.parametrize("margin", [0, 2, 100])
def test_one_task_still_gives_a_best_bet(margin):
    summary = summary_of({0: 1, 100: 1}, 1, margin_points=margin)
    assert summary.suites[0].recommended == "fixed:0"
    assert "nan" not in words(summary)


@pytest.mark.parametrize(
    ("total", "backend", "said", "limit"),
    [
        (1000, "llama.cpp", "About 120 more tasks would tell.", 160),
        (50, "llama.cpp", "the suite has only 10 more", 50),
        (40, "llama.cpp", "the suite has no more", None),
        (1000, "recorded", "not one run that can be resumed", None),
    ],
)
def test_more_tasks_are_offered_only_where_they_exist(tmp_path, total, backend, said, limit):
    folder = tmp_path / "it's $(a) run"
    fields = {"suites": {"s": SuiteInfo(total_tasks=total)}}
    fields["model"] = ModelInfo(name="m", backend=backend)
    summary = summary_of({0: 30, 100: 32}, folders=[folder], **fields)
    assert "s: Think for up to 100 tokens (fixed:100)." in words(summary)
    assert "Not settled." in words(summary)
    assert "Its rival is fixed:0" in words(summary)
    assert said in words(summary)
    options = "".join(
        line for line in terminal_lines(summary, verbose=True) if "--think-resume" in line
    )
    read = subprocess.check_output(["bash", "-c", f"printf '%s\\n' {options}"], text=True)
    assert read.strip() == (f"--think-resume={folder}\n--think-limit\n{limit}" if limit else "")


def with_unreadable(budget, count, right):
    return [
        record(task, each, task < right[each], visible_pass=None, **fields)
        for task in range(200)
        for each in right
        for fields in [{"unreadable": each == budget and task >= 200 - count, "answer": str(each)}]
    ]


@pytest.mark.parametrize(
    ("budget", "count", "right", "settled"),
    [
        (100, 100, {0: 100, 100: 60}, False),  # thinking may be the better
        (0, 100, {0: 80, 100: 180}, False),  # or not thinking may be as good
        (0, 5, {0: 80, 100: 180}, True),
        (100, 20, {0: 80, 100: 180}, True),
    ],
)
def test_nothing_is_priced_while_unreadable_answers_could_change_it(budget, count, right, settled):
    assert summarize(Run(with_unreadable(budget, 0, right))).suites[0].recommendation.settled
    summary = summarize(Run(with_unreadable(budget, count, right)))
    assert summary.suites[0].recommendation.settled is settled
    assert ("could not be read might change this" in words(summary)) is not settled


def test_unreadable_answers_are_counted_apart_and_can_be_gated():
    run = run_of(with_unreadable(0, 30, {0: 150, 100: 200}))
    summary = summarize(run, gates=[parse_gate("fixed:0 unreadable<=10%")])
    assert (summary.row("s", "fixed:0").unreadable, summary.gates[0].passed) == (0.15, False)
    for text in (words(summary), markdown(summary), render_page(run, summary)):
        assert "30 unreadable, 20 wrong" in text
        assert "able %" in text


def test_failures_are_grouped_by_cause():
    failures = ["assert f(1)\nNameError: <b>"] * 3 + ["assert f(2)\nAssertionError", "read 5"]
    records = [record(at, right=False, failure=text) for at, text in enumerate(failures)]
    records += [record("a", right=False, finish="cut_off"), record("b", right=False, answer=" ")]
    summary = summarize(Run([*records, record("c", right=False, unreadable=True), record("d")]))
    assert (
        '3 raised NameError (as in "assert f(1) NameError: <b>"), 2 wrong, 1 cut off, '
        "1 unreadable, 1 other." in words(summary)
    )


def test_a_verdict_stands_beside_the_p_that_it_rests_on():
    summary = summarize(Run(sweep({0: 29} | dict.fromkeys(range(1, 13), 40))), ["fixed:0"])
    result = summary.row("s", "fixed:0").versus_best_fixed
    assert (result.p < 0.001, result.verdict) == (True, "indistinguishable")
    assert "0.076 indistinguishable" in markdown(summary)
    assert "0.001" not in markdown(summary) + words(summary)
