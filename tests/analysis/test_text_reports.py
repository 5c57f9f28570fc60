"""The terminal summary, Markdown and CSV."""

import ast
import csv
import io
import json
import subprocess

import pytest
from made_records import noisy_sweep, run_of, sweep

from pytest_thinkbudget.analysis import summarize
from pytest_thinkbudget.energy.figures import EnergyReport, Idle
from pytest_thinkbudget.engine.settings import ModelInfo, Settings
from pytest_thinkbudget.records.run_info import LivePass, SessionInfo, SuiteInfo
from pytest_thinkbudget.reports import terminal_lines
from pytest_thinkbudget.reports.data import csv_text, json_text
from pytest_thinkbudget.reports.snippets import deployment
from pytest_thinkbudget.reports.text import markdown


def terminal(summary):
    return " ".join(" ".join(terminal_lines(summary)).split())


def test_eight_suites_and_six_budgets_stay_readable():
    budgets = [0, 1024, 2048, 4096, 16384, "unlimited"]
    records = [
        each
        for seed in range(8)
        for each in noisy_sweep(budgets, 30, 2, seed, suite=f"suite_{seed}", joules=12345.6)
    ]
    lines = terminal_lines(summarize(run_of(records, samples=2)))
    assert max(map(len, lines)) <= 100
    assert sum(line.startswith("fixed:0 ") for line in lines) == 9
    assert len(lines) < 9 * 34  # recommendations included
    assert [line for line in lines if line.startswith("==")][-1] == "== Recommendation"


def test_a_long_spec_stays_whole_and_the_oracle_stands_apart():
    spec = "escalate:" + ",".join(["0"] * 30)
    summary = summarize(run_of(noisy_sweep([0], 3, samples=30)), [spec, "oracle:0"])
    lines = terminal_lines(summary)
    assert max(len(line) for line in lines if "Thinker(" not in line) <= 100  # code is not folded
    assert any(line.rstrip(" *") == spec for line in lines)
    assert lines[lines.index("not deployable:") + 1].startswith("oracle:0 ")


@pytest.mark.parametrize("render", [terminal, markdown, csv_text, json_text])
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
    assert all(line.isprintable() for line in terminal_lines(summary))
    page = markdown(summary)
    assert r"=1+1\|\<img src=x\>\\x1b\[2J\\n\# \[a\](b) @&#8288;all" in page
    assert "\n=" not in page
    assert next(csv.DictReader(io.StringIO(csv_text(summary))))["suite"].startswith("'=1+1")
    assert json.loads(json_text(summary))["policies"][0]["suite"] == name


def snippets(spec, right, **fields):
    summary = summarize(run_of(sweep({0: right, 100: 40}), **fields), [spec])
    return {each.language: each.code for each in deployment(summary, summary.suites[0])}


def test_the_server_command_survives_a_shell():
    words = '\nIt\'s "done"! $(echo no) `x` \\ é1\x07\n'
    found = snippets("fixed:100", 0, settings=Settings(cut_words=words))
    script = "llama-server() { printf '%s\\0' \"$@\"; }; " + found["bash"]
    output = subprocess.run(["bash", "-c", script], capture_output=True, check=True).stdout
    assert output.decode().split("\0")[-5:-1] == [
        "--reasoning-budget",
        "100",
        "--reasoning-budget-message",
        words,
    ]
    assert json.loads(found["json"])["thinking_token_budget"] == 100


def test_an_adaptive_policy_is_deployed_from_python_with_the_runs_settings():
    code = snippets("escalate:0,100", 30, settings=Settings(system="Be 'brief'.\n"))["python"]
    call = ast.parse(code).body[1].items[0].context_expr
    assert (call.args[1].value, call.keywords[0].value.value) == ("escalate:0,100", "Be 'brief'.\n")
    assert "check=my_check" in code


def test_the_python_advice_runs():
    code = snippets("escalate:0,100", 30, settings=Settings(answer_limit=200))["python"]
    names = {"prompt": "Say something.", "my_check": lambda answer: True}
    exec(code.replace("model.gguf", "stub"), names)
    assert names["answer"]


def test_a_prompted_thought_cannot_be_left_to_a_server():
    model = ModelInfo(name="m", backend="llama.cpp", family="prompted")
    assert list(snippets("fixed:100", 0, model=model)) == ["python"]
