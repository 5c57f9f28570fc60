"""The promise against the baseline: when it is settled, and what is said when it is not."""

import json
import random
import subprocess

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_records import info, noisy_sweep, record, run_of, sweep
from msgspec.structs import replace

from pytest_thinkbudget.analysis import parse_gate, summarize
from pytest_thinkbudget.analysis.betting import count_gaps, most_lost
from pytest_thinkbudget.analysis.promise import BASELINE, Contest, Tally
from pytest_thinkbudget.analysis.summarizing import advice_so_far
from pytest_thinkbudget.cli import main
from pytest_thinkbudget.engine.settings import ModelInfo
from pytest_thinkbudget.records.reading import Run, load_run
from pytest_thinkbudget.records.run_info import SuiteInfo
from pytest_thinkbudget.reports import terminal_lines
from pytest_thinkbudget.reports.page import render_page
from pytest_thinkbudget.reports.text import markdown


def looks(generator, accuracies, costs, tasks, noise):
    """The tally after each task. `noise` is the share of replies whose luck is their own."""
    shape = (tasks, len(accuracies))
    own = generator.random(shape) < noise
    correct = np.where(own, generator.random(shape), generator.random((tasks, 1))) < accuracies
    gaps = correct[:, [BASELINE]] * 1.0 - correct
    counts = np.cumsum(gaps[:, :, None] == [-1, 0, 1], axis=0, dtype=float)
    return [Tally(each, np.array(costs) * done) for done, each in enumerate(counts, 1)]


def ever_settled(contest, tallies):
    choices = ((tally, contest.advice(tally)) for tally in tallies)
    return next((at for tally, at in choices if contest.is_settled(tally, at)), None)


@pytest.mark.parametrize("families", [1, 4, 20])
@pytest.mark.parametrize("noise", [0, 0.3])
def test_a_promise_is_seldom_false_at_any_look(families, noise):
    """Twenty candidates each lose just over the margin."""
    generator = np.random.default_rng(families)
    contest = Contest(np.arange(1, 21).reshape(families, -1).tolist(), 0.1)
    runs = [looks(generator, [0.8] + [0.699] * 20, [9] + [1] * 20, 120, noise) for _ in range(30)]
    assert sum(bool(ever_settled(contest, tallies[19::2])) for tallies in runs) <= 1


def test_a_bound_holds_over_all_looks():
    gaps = np.random.default_rng(0).choice([-1, 0, 1], (400, 1000), p=[0.05, 0.85, 0.1])
    lowest = np.min([most_lost(count_gaps(gaps[:n], 1), 0.05) for n in range(10, 400, 10)], axis=0)
    assert 0 < np.mean(lowest < 0.05) <= 0.05


@pytest.mark.parametrize("costs", [[4, 1, 2], [1, 2, 4]])
def test_among_equals_a_dearer_budget_is_seldom_settled(costs):
    generator, contest = np.random.default_rng(0), Contest([[2, 1]], 0.02)
    runs = [looks(generator, [0.7] * 3, costs, 150, 1) for _ in range(40)]
    settled = [ever_settled(contest, tallies[4::5]) for tallies in runs]
    assert sum(at is not None and costs[at] > 1 for at in settled) <= 2


def test_policies_that_never_differ_take_no_fewer_tasks_than_any_method_must():
    tally = Tally.of(np.zeros((10, 2)), np.tile([2.0, 1.0], (10, 1)), 1)
    assert 149 <= Contest([[1]], 0.02).tasks_to_settle(tally, 1) <= 220


@settings(max_examples=10)
@given(st.integers(0, 100), st.randoms())
def test_the_order_and_names_of_tasks_do_not_change_the_advice(seed, chance):
    records = noisy_sweep([0, 100, 200], 35, seed=seed)
    names = {f"{at:03}": f"{new:03}" for at, new in enumerate(chance.sample(range(35), 35))}
    others = chance.sample([replace(each, task=names[each.task]) for each in records], len(records))
    assert markdown(summarize(Run(others))) == markdown(summarize(Run(records)))


@pytest.fixture(scope="module")
def maths(shared):
    return load_run([shared / "recordings" / "qwen3-8b-maths-probes.jsonl"])


def test_most_real_suites_of_100_settle_at_5_points(maths):
    chance, tasks, advice = random.Random(0), sorted({each.task for each in maths.records}), []
    for _ in range(30):
        drawn = {task: chance.randrange(3) for task in chance.sample(tasks, 100)}
        records = [replace(r, sample=0) for r in maths.records if drawn.get(r.task) == r.sample]
        advice.append(advice_so_far(Run(records, info(margin_points=5)), ()))
    assert sum(each.settled for each in advice) >= 21
    assert np.mean([each.saving for each in advice]) > 1 / 3


def test_a_second_thought_for_the_unsure_gains_on_a_whole_one(maths):
    summary = summarize(maths)
    whole, again = (
        summary.row("maths", s) for s in ("fixed:16384", "sure:0.999/16384,16384,16384")
    )
    assert (round(again.accuracy, 3), round(whole.accuracy, 3)) == (0.943, 0.935)
    assert again.tokens < 5200 < whole.tokens


@pytest.mark.parametrize(
    ("right", "baseline", "policy", "settled", "said"),
    [
        ({0: 240, 100: 240}, None, "fixed:0", True, "saves 91% of the tokens, and loses at most"),
        ({0: 200, 100: 240}, None, "fixed:100", True, "every cheaper policy is less accurate"),
        ({0: 200, 100: 240}, "fixed:0", "fixed:100", True, "not thinking, it takes 11.0 times"),
        (
            {0: 233, 100: 240},
            "fixed:0",
            "fixed:100",
            False,
            "not yet show that it is more accurate",
        ),
        ({0: 240, 100: 240}, "fixed:0", "fixed:0", True, "no other policy gains more"),
        ({0: 236, 100: 240}, None, "fixed:0", False, "not yet show that it loses at most"),
    ],
)
def test_what_settles_each_kind_of_advice(right, baseline, policy, settled, said):
    summary = summarize(Run(sweep(right, 300, visible_pass=None)), baseline=baseline)
    advice = summary.suites[0].recommendation
    assert (advice.policy, advice.settled) == (policy, settled)
    assert advice.baseline == (baseline or "fixed:100")
    assert said in words(summary)


@pytest.mark.parametrize(
    ("gate", "tasks", "passed"),
    [
        ("advice settled", 300, True),
        ("s advice settled", 40, False),
        ("advice saving>=90%", 40, True),
        ("fixed:0 possible_loss<=2%", 300, True),
        ("fixed:0 possible_loss<=2%", 40, False),
    ],
)
def test_a_gate_can_require_the_promise(gate, tasks, passed):
    run = Run(sweep({0: 30, 100: 30}, tasks, visible_pass=None))
    assert summarize(run, gates=[parse_gate(gate)]).gates[0].passed is passed


def summary_of(right, tasks=40, folders=(), **fields):
    records = sweep(right, tasks, visible_pass=None)
    return summarize(Run(records, info(**fields), list(folders)), ["fixed:0"])


def words(summary):
    return " ".join(" ".join(terminal_lines(summary, verbose=True)).split())


def test_one_win_settles_nothing(shared, capsys):
    main(["report", str(shared / "cases/runs/onewin.jsonl"), "--format=json"])
    advice = json.loads(capsys.readouterr().out)["suites"][0]["recommendation"]
    assert (advice["policy"], advice["settled"]) == ("fixed:1024", False)


@pytest.mark.parametrize("right", [{0: 30, 100: 32}, {0: 30, 100: 30}])
def test_the_tasks_asked_for_settle_it_if_the_gap_holds(right):
    advice = summary_of(right).suites[0].recommendation
    times = 1 + -(-advice.more_tasks // 40)
    larger = summary_of({budget: times * count for budget, count in right.items()}, 40 * times)
    assert (advice.settled, larger.suites[0].recommendation.settled) == (False, True)


@pytest.mark.parametrize("margin", [0, 2, 100])
def test_one_task_still_gives_a_best_bet(margin):
    summary = summary_of({0: 1, 100: 1}, 1, margin_points=margin)
    assert summary.suites[0].recommended == "fixed:0"
    assert "nan" not in words(summary)


@pytest.mark.parametrize(
    ("total", "backend", "said", "limit"),
    [
        (1000, "llama.cpp", "About 74 more tasks would tell.", 114),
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
