"""Prompt tokens, dollars and waits, and accuracy by tag."""

import json

import pytest
from made_records import probed_sweep, record, run_of, sweep, write_run
from msgspec.structs import replace

from pytest_thinkbudget.analysis import parse_gate, summarize
from pytest_thinkbudget.analysis.costs import COSTS
from pytest_thinkbudget.cli import main
from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.records.reading import Run
from pytest_thinkbudget.reports import terminal_lines
from pytest_thinkbudget.reports.files import csv_text, json_text
from pytest_thinkbudget.reports.page import render_page
from pytest_thinkbudget.reports.text import markdown

# Half of the drafts fail, so escalating reads each long prompt one and a half times.
LONG_PROMPTS = sweep({0: 20, 100: 40}, prompt_tokens=4000, seconds=0.2, latency=1.0, joules=3.0)
ESCALATE = "escalate:0,100"


def terminal(summary):
    return " ".join(" ".join(terminal_lines(summary, verbose=True)).split())


def test_long_prompts_make_a_second_attempt_dear():
    weighted = summarize(run_of(LONG_PROMPTS), cost="weighted_tokens")
    row = weighted.row("s", ESCALATE)
    assert (row.tokens, row.prompt_tokens, row.weighted_tokens) == (65, 6000, 1565)
    assert (weighted.suites[0].recommended, row.frontier) == ("fixed:100", False)
    assert weighted.suites[0].recommendation.cost == pytest.approx(1110)
    assert "a prompt token as a quarter of a generated one" in terminal(weighted)
    assert " 6,000 " in terminal(weighted)
    assert summarize(run_of(LONG_PROMPTS), cost="tokens").suites[0].recommended == ESCALATE


def test_the_default_cost_counts_prompts():
    assert summarize(Run(LONG_PROMPTS)).cost == "weighted_tokens"


def test_a_thought_that_goes_on_reads_its_prompt_once():
    carried = summarize(run_of(sweep({100: 0, 200: 40}, prompt_tokens=50)), ["continue:100,200"])
    assert carried.row("s", "continue:100,200").prompt_tokens == 50
    probed = summarize(run_of(probed_sweep(prompt_tokens=50)))
    assert {row.prompt_tokens for row in probed.policies if row.kind == "sure"} == {50}


def test_without_every_prompt_count_the_cost_is_generated_tokens():
    none = summarize(run_of(sweep({0: 20, 100: 40})), cost="weighted_tokens", price=(1, 1))
    row = none.row("s", "fixed:0")
    assert (none.cost, none.notes) == ("tokens", [])
    assert {row.prompt_tokens, row.weighted_tokens, row.dollars, row.latency_p50} == {None}
    records = [replace(LONG_PROMPTS[0], prompt_tokens=None), *LONG_PROMPTS[1:]]
    some = summarize(run_of(records), cost="weighted_tokens")
    assert some.cost == "tokens"
    assert "1 of 80 replies have no count of prompt tokens" in some.notes[0]


def test_dollars_follow_the_runs_price_or_the_commands(tmp_path, capsys):
    folder = write_run(tmp_path / "run", LONG_PROMPTS, price=(1.0, 2.0), cost="dollars")

    def report(*options):
        assert main(["report", str(folder), "--format=json", *options]) == 0
        summary = json.loads(capsys.readouterr().out)
        row = next(row for row in summary["policies"] if row["policy"] == ESCALATE)
        return row["dollars"], summary["suites"][0]["recommendation"]["policy"]

    assert report() == (pytest.approx(0.00613), "fixed:100")
    assert report("--price=0,2") == (pytest.approx(0.00013), ESCALATE)


def test_the_size_of_a_price_changes_no_choice():
    def choices(**options):
        summary = summarize(run_of(sweep({0: 20, 100: 40, 101: 40})), **options)
        advice = summary.suites[0].recommendation
        return advice.policy, advice.settled, [row.frontier for row in summary.policies]

    assert choices(cost="dollars", price=(0, 0.000001)) == choices(cost="tokens")


def test_dollars_need_a_price():
    with pytest.raises(ThinkBudgetError, match=r"--price 0\.15,0\.60"):
        summarize(run_of(LONG_PROMPTS), cost="dollars")
    (gate,) = summarize(run_of(LONG_PROMPTS), gates=[parse_gate("fixed:0 dollars<1")]).gates
    assert (gate.passed, "--think-price" in gate.line) == (False, True)


def test_percentiles_are_of_single_waits_and_pool_as_such():
    records = [
        record(task, sample=sample, suite=suite, latency=slow if sample == 3 else 1.0)
        for suite, slow in (("s", 9.0), ("u", 1.0))
        for task in range(10)
        for sample in range(4)
    ]
    summary = summarize(run_of(records, samples=4))
    for suite, mean in (("s", 3), ("all", 2)):
        row = summary.row(suite, "fixed:0")
        assert (row.latency, row.latency_p50, row.latency_p95) == (mean, 1, 9)


def test_the_random_control_has_a_mean_wait_and_no_percentiles():
    row = summarize(run_of(LONG_PROMPTS)).row("s", "random:0,100")
    assert (row.latency, row.latency_p50, row.latency_p95) == (1.5, None, None)


@pytest.mark.parametrize(
    ("figure", "passed", "detail"),
    [
        ("prompt_tokens<=6000", True, "6000 on"),
        ("weighted_tokens<1500", False, "1565 on"),
        ("tokens<=65", True, "65 on"),
        ("dollars<0.006", False, "0.00613 on 40 tasks, estimated"),
        ("latency_p50<=1.5", True, "own wait"),
        ("latency_p95<2", False, "2 on"),
        ("seconds<0.5", True, "0.3 on 40 tasks, a share of the machine's time, not a wait"),
    ],
)
def test_gates_on_costs(figure, passed, detail):
    gates = [parse_gate(f"{ESCALATE} {figure}")]
    (gate,) = summarize(run_of(LONG_PROMPTS), price=(1, 2), gates=gates).gates
    assert (gate.passed, detail in gate.line) == (passed, True)


@pytest.mark.parametrize("cost", COSTS)
def test_the_table_has_the_chosen_cost(cost):
    run = run_of(LONG_PROMPTS)
    summary = summarize(run, cost=cost, price=(1, 2))
    lines = terminal_lines(summary, verbose=True)
    figure = getattr(summary.row("s", ESCALATE), cost)
    assert f"{figure:,g}" in next(line for line in lines if line.startswith(ESCALATE)).split()
    assert max(map(len, lines)) <= 100
    assert f"Accuracy against {COSTS[cost].words}" in render_page(run, summary)


@pytest.mark.parametrize("render", [terminal, markdown, csv_text, json_text])
def test_seconds_are_labelled_in_every_format(render):
    assert "a share of the machine's time" in render(summarize(run_of(LONG_PROMPTS)))


def tagged(tags_of):
    return [replace(each, tags=tags_of(int(each.task))) for each in sweep({0: 20, 100: 36})]


def test_a_task_counts_under_each_tag_and_once_in_the_total():
    records = tagged(lambda task: ("low", "low") * (task < 30) + ("mid",) * (10 <= task < 38))
    summary = summarize(run_of(records))
    found = [(row.tag, row.tasks, row.accuracy) for row in summary.suites[0].tags]
    assert found == [
        ("low", 30, {ESCALATE: 1, "fixed:0": 20 / 30, "fixed:100": 1}),
        ("mid", 28, {ESCALATE: 26 / 28, "fixed:0": 10 / 28, "fixed:100": 26 / 28}),
        (None, 2, {ESCALATE: 0, "fixed:0": 0, "fixed:100": 0}),
    ]
    assert "(total) 40 90.0 (77-96) 50.0 (35-65) 90.0 (77-96)" in terminal(summary)
    assert summarize(run_of(sweep({0: 20}))).suites[0].tags == []


def test_the_terminal_shows_a_few_tags_and_they_stay_text():
    summary = summarize(run_of(tagged(lambda task: (f"<b>|\x1b[2J{task % 10}",))))
    lines = terminal_lines(summary, verbose=True)
    assert sum(line.startswith("<b>|\\x1b[2J") for line in lines) == 6
    assert "summary.json has 4 more tags" in terminal(summary)
    assert markdown(summary).count(r"\<b\>\|") == 10
