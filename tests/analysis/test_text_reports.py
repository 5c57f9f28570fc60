"""The terminal summary, Markdown and CSV."""

import csv
import io
import json

import pytest
from made_records import noisy_sweep, run_of, sweep
from msgspec.structs import replace

from pytest_thinkbudget.analysis import summarize
from pytest_thinkbudget.energy.figures import EnergyReport, Idle
from pytest_thinkbudget.policies import parse_policy
from pytest_thinkbudget.records.run_info import LivePass, SessionInfo, SuiteInfo
from pytest_thinkbudget.reports import terminal_lines
from pytest_thinkbudget.reports.files import csv_text, json_text
from pytest_thinkbudget.reports.page import render_page
from pytest_thinkbudget.reports.text import markdown


def terminal(summary):
    return " ".join(" ".join(terminal_lines(summary, verbose=True)).split())


def short(summary):
    return " ".join(" ".join(terminal_lines(summary)).split())


@pytest.mark.parametrize(("suites", "most_lines"), [(1, 40), (2, 80), (8, 80)])
def test_the_summary_is_short_and_ends_with_the_advice(tmp_path, suites, most_lines):
    budgets = [0, 1024, 2048, 4096, 16384, "unlimited"]
    fields = {"joules": 12345.6, "prompt_tokens": 100}
    records = [
        each
        for seed in range(suites)
        for each in noisy_sweep(budgets, 30, 2, seed, suite=f"suite_{seed}", **fields)
    ]
    skipped = {f"absent_{n}": SuiteInfo(skipped="offline " * 20) for n in range(7)}
    run = run_of(records, samples=2, suites=skipped)
    run.folders = [tmp_path]
    summary = summarize(run)
    lines, full = terminal_lines(summary), terminal_lines(summary, verbose=True)
    assert len(lines) <= most_lines < len(full)
    assert not [line for line in lines + full if len(line) > 100 and str(tmp_path) not in line]
    assert sum("absent_" in line for line in lines) == 1
    assert [line for line in lines if line.startswith("==")][-1] == "== Recommendation"
    assert all(f"({suite.recommended})." in short(summary) for suite in summary.suites[7:-1])


def test_one_suite_shows_its_budgets_a_draft_the_advice_and_the_oracle():
    summary = summarize(run_of(noisy_sweep([0, 100, 900], 60, 2), samples=2))
    table = terminal_lines(summary)[5:12]
    assert [line.split()[0] for line in table] == [
        *("fixed:0", "fixed:100", "fixed:900", "escalate:0,100", summary.suites[0].recommended),
        *("not", "oracle:0,100,900"),
    ]


@pytest.mark.parametrize("render", [short, markdown, lambda s: render_page(run_of([]), s)])
def test_the_advice_says_what_it_does_what_it_saves_and_how_sure_that_is(render):
    summary = summarize(run_of(sweep({0: 30, 400: 40, "unlimited": 38})), ["escalate:0,400"])
    for sentence in (
        "Answer without thinking, and if the visible test fails, try again with 400 tokens of "
        "thought (escalate:0,400).",
        # 10 + 410 / 4 tokens, against 910
        "Against thinking freely, it saves 88% of the tokens, and loses at most",
        "The tasks do not yet show that it loses at most the margin of 2 points.",
    ):
        assert sentence in render(summary)


def test_advice_to_escalate_owns_up_to_the_tasks_that_have_no_visible_test():
    records = sweep({0: 30, 400: 40})
    mixed = [replace(r, visible_pass=None) if r.task == records[0].task else r for r in records]
    whole, partly = (short(summarize(run_of(r), ["escalate:0,400"])) for r in (records, mixed))
    assert "makes every attempt" in partly
    assert "makes every attempt" not in whole


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ("fixed:unlimited", "Think freely"),
        ("escalate:64", "Think for up to 64 tokens"),
        (
            "escalate:0,0,1024,unlimited",
            "with no thought, then 1,024 tokens of thought, then no limit",
        ),
        ("continue:256,512,1024", "carry the thought on to 512 tokens of thought, then 1,024"),
        ("fallback:2048", "after 2,048 tokens start again without thinking"),
        ("agree:0,0/1024", "Answer 2 times without thinking, and unless they agree, try 1,024"),
        ("converge:8,16", "two answers in a row agree"),
        ("confident:0,8", "a learned rule doubts the answer"),
        ("sure:0.995/64", "99.5% sure"),
        ("oracle:0,8", "hidden tests"),
        ("random:0,8", "by chance"),
    ],
)
def test_every_policy_describes_itself(spec, words):
    assert words in parse_policy(spec).description


def test_a_long_spec_stays_whole_and_the_oracle_stands_apart():
    spec = "escalate:" + ",".join(["0"] * 30)
    summary = summarize(run_of(noisy_sweep([0], 3, samples=30)), [spec, "oracle:0"])
    lines = terminal_lines(summary)
    assert max(len(line) for line in lines) <= 100
    assert any(line.rstrip(" *") == spec for line in lines)
    assert lines[lines.index("not deployable:") + 1].startswith("oracle:0 ")


@pytest.mark.parametrize("render", [short, terminal, markdown, csv_text, json_text])
@pytest.mark.parametrize(
    ("fields", "label"),
    [
        ({"joules_basis": "estimated"}, "replayed, estimated"),
        ({"joules_basis": "shared", "batch": 8.0}, "replayed, shared out over batches of 8.0"),
        ({"simulated": True}, "replayed, SIMULATED"),
        ({"joules_basis": "measured", "busy": True}, "replayed, measured, busy machine"),
    ],
)
def test_joules_carry_their_label_in_every_format(render, fields, label):
    assert label in render(summarize(run_of(sweep({0: 20, 100: 30}, joules=3.0, **fields))))


def test_live_passes_the_real_spend_and_skipped_suites_are_shown():
    same = {"policy": "escalate:0,100", "suite": "s", "tasks": 40, "accuracy": 0.75, "tokens": 65.0}
    same |= {"false_visible_commit": 0.0, "think_tokens": 50.0, "joules_basis": "estimated"}
    energy = EnergyReport(
        meter="watts:20",
        basis="estimated",
        total_joules=80.0,
        idle_before=Idle(watts=4.0),
        busy=True,
    )
    run = run_of(
        sweep({0: 20, 100: 30}),
        live=[LivePass(**same, seconds=s, joules=20 * s, busy=s > 5) for s in (0.9, 9.0, 1.1)],
        sessions=[SessionInfo(started=""), SessionInfo(started="", seconds=4.0, energy=energy)],
        suites={"mbpp": SuiteInfo(skipped="offline")},
    )
    text = terminal(summarize(run))
    assert "live 40 75.0 50.0 65.0 1 20.0 26.7 replayed 40 75.0 50.0 65.0 - - -" in text
    for words in (
        "9 s and 180.0 J (BUSY, left out)",
        "20.0% in energy",
        "Joules are live, estimated",
        "Session 1 was stopped",
        "80.0 J (estimated; meter: watts:20)",
        "4 W before",
        "BUSY with other work",
        "mbpp: skipped: offline",
    ):
        assert words in text


def test_names_stay_text():
    name = "=1+1|<img src=x>\x1b[2J\n# [a](b) @all"
    summary = summarize(run_of(sweep({0: 20, 100: 30}, suite=name)))
    for verbose in (False, True):
        assert all(line.isprintable() for line in terminal_lines(summary, verbose=verbose))
    page = markdown(summary)
    assert r"=1+1\|\<img src=x\>\\x1b\[2J\\n\# \[a\](b) @&#8288;all" in page
    assert "\n=" not in page
    assert next(csv.DictReader(io.StringIO(csv_text(summary))))["suite"].startswith("'=1+1")
    assert json.loads(json_text(summary))["policies"][0]["suite"] == name
