"""Probes in the replay and in the reports."""

import csv
import io
import json
import math

from hypothesis import given
from hypothesis import strategies as st
from made_records import probe, probed_sweep, record, run_of
from msgspec.structs import replace

from pytest_thinkbudget.analysis import parse_gate, summarize
from pytest_thinkbudget.analysis.replay import SuiteReplay
from pytest_thinkbudget.cli import main
from pytest_thinkbudget.policies import parse_policy
from pytest_thinkbudget.policies.base import described
from pytest_thinkbudget.reports import terminal_lines
from pytest_thinkbudget.reports.files import csv_text
from pytest_thinkbudget.reports.page import render_page
from pytest_thinkbudget.reports.text import markdown

policies = st.builds(
    "sure:{}/{}".format, st.sampled_from([0, 0.5, 0.9, 0.99, 1]), st.sampled_from([100, 300])
).map(parse_policy)


@st.composite
def thoughts(draw):
    """One thought's records at budgets 100 and 300."""
    length = draw(st.integers(1, 300))
    probes = tuple(
        probe(
            at,
            draw(st.booleans()),
            draw(st.sampled_from([0.3, 0.7, 0.95, 0.999, 1.0])),
            draw(st.sampled_from(["7", "8", None])),
            tokens=draw(st.integers(1, 20)),
        )
        for at in sorted(draw(st.sets(st.integers(0, length), max_size=6)))
    )
    return [
        record(
            budget=budget,
            right=draw(st.booleans()),
            think_tokens=min(length, budget),
            finish="stop" if length < budget else "forced",
            prompt_tokens=33,
            probes=probes if budget == 300 else None,
        )
        for budget in (100, 300)
    ]


@given(thoughts(), policies)
def test_the_bill_is_that_of_a_plain_loop(records, policy):
    (reply,) = (each for each in records if each.budget in policy.needs)
    probing, end = 0, (reply.tokens, reply.think_tokens, reply.hidden_pass)
    for each in records[-1].probes:
        if each.at >= reply.budget:
            break
        probing += each.tokens
        if each.extracted and math.exp(each.mean_logprob) >= policy.at_least:
            end = (each.at, each.at, each.hidden_pass)
            break
    found = SuiteReplay(records, 1).replay(policy, ["t"])
    assert (found.tokens[0] - probing, found.think_tokens[0], found.correct[0]) == end


@given(thoughts(), policies, st.data())
def test_a_probes_hidden_result_never_changes_a_choice(records, policy, data):
    probes = [replace(each, hidden_pass=data.draw(st.booleans())) for each in records[-1].probes]
    changed = [records[0], replace(records[1], probes=tuple(probes))]
    before, after = SuiteReplay(records, 1), SuiteReplay(changed, 1)
    assert list(before.stops(policy)) == [("t", 0)]
    assert after.stops(policy) == before.stops(policy)
    assert after.replay(policy, ["t"]).tokens == before.replay(policy, ["t"]).tokens


def test_on_real_long_thoughts_it_saves_two_fifths_for_about_a_point(shared, capsys):
    recording = shared / "recordings/qwen3-8b-maths-probes.jsonl"
    assert main(["report", str(recording), "--margin=3", "--format=json"]) == 0
    summary = json.loads(capsys.readouterr().out)
    longest = next(row for row in summary["policies"] if row["policy"] == "fixed:16384")
    advice = summary["suites"][0]["recommendation"]
    assert advice["policy"].startswith("sure:")
    assert advice["cost"] <= 0.6 * longest["tokens"]
    assert advice["accuracy"] >= longest["accuracy"] - 0.0125


def thresholds_shown(summary):
    return [line.split()[0] for line in terminal_lines(summary) if line.startswith("sure:")]


def test_the_terminal_shows_the_best_threshold_and_the_files_all():
    summary = summarize(run_of(probed_sweep()))
    assert summary.suites[0].recommended == "sure:0.98/1000"
    assert set(thresholds_shown(summary)) == {"sure:0.98/1000"}
    assert markdown(summary).count("| sure:") == 2 * 8


def test_the_best_threshold_is_named_though_another_policy_is_recommended():
    records = [replace(each, hidden_pass=True) for each in probed_sweep()]
    summary = summarize(run_of(records))
    assert summary.suites[0].recommended == "fixed:0"
    assert summary.suites[0].best_sure == "sure:0.98/1000"


def test_thresholds_that_were_asked_for_always_show():
    gated = summarize(run_of(probed_sweep()), gates=[parse_gate("sure:0.9/1000 accuracy>=0")])
    assert set(thresholds_shown(gated)) == {"sure:0.9/1000", "sure:0.98/1000"}
    specs = ["sure:0.9/1000", "sure:0.98/1000", "sure:0.999/1000"]
    assert set(thresholds_shown(summarize(run_of(probed_sweep(), policies=specs)))) == set(specs)


def test_every_format_says_how_much_thinking_came_after_the_answer():
    run = run_of(probed_sweep())
    summary = summarize(run)
    terminal = " ".join(terminal_lines(summary, verbose=True))
    for text in (terminal, markdown(summary), render_page(run, summary)):
        assert "60.0% of the thinking came after the answer was settled" in text
    assert next(csv.DictReader(io.StringIO(csv_text(summary))))["thought_after_settled"] == "0.6"


def test_a_policy_of_ones_own_never_gets_a_probe_with_no_answer():
    probes = (probe(20, False, 1.0, None), probe(40, True, 1.0, "7"))
    records = [record("t", 100, False, probes=probes, visible_pass=None)]

    class Own:
        spec, needs = "own", (100,)

        def decide(self, attempts):
            return attempts.probe(100, 0.9)

    assert SuiteReplay(records, 1).replay(described(Own()), ["t"]).correct.tolist() == [1.0]
