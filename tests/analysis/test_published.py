"""Replaying the published recordings gives their authors' figures."""

import json

import pytest

from pytest_thinkbudget.cli import main


@pytest.fixture
def report(shared, capsys):
    def run(name, *arguments):
        assert main(["report", str(shared / f"recordings/qwen35-4b-{name}.jsonl"), *arguments]) == 0
        text = capsys.readouterr().out
        return json.loads(text) if "--format=json" in arguments else " ".join(text.split())

    return run


def rows(summary, suite):
    return {row["policy"]: row for row in summary["policies"] if row["suite"] == suite}


def test_greedy_recording(report):
    expected = {
        "fixed:0": (0.76, 0, 0.08),
        "fixed:256": (0.87, 246.19, 0.07),
        "fixed:512": (0.87, 403.95, 0.07),
        "fixed:1024": (0.91, 507.49, 0.06),
        "fixed:2048": (0.86, 595.55, 0.05),
        "fixed:unlimited": (0.84, 718.43, 0.05),
        "escalate:0,1024": (0.88, 113.22, 0.10),
        "escalate:256,512,1024": (0.89, 317.16, 0.08),
        "continue:256,512,1024": (0.89, 276.97, 0.08),
        "escalate:256,512,1024,2048": (0.89, 359.07, 0.08),
        "continue:256,512,1024,2048": (0.89, 298.34, 0.08),
        "escalate:0,256,512,1024": (0.87, 81.21, 0.11),
        "continue:0,256,512,1024": (0.87, 56.38, 0.11),
        "oracle:0,256,512,1024,2048": (0.93, 131.91),
    }
    found = rows(
        report("mbpp-greedy", "--format=json", *(f"--policy={s}" for s in expected)), "all"
    )
    for spec, figures in expected.items():
        row = found[spec]
        ours = (row["accuracy"], row["think_tokens"], row["false_visible_commit"])
        assert ours[: len(figures)] == pytest.approx(figures), spec


@pytest.mark.parametrize("arguments", [(), ("--policy=fixed:1024", "--policy=escalate:0,1024")])
def test_three_points_on_a_hundred_tasks_are_noise(report, arguments):
    sentence = "fixed:1024 against escalate:0,1024: 5 wins, 2 losses, p = 0.45: indistinguishable"
    assert sentence in report("mbpp-greedy", "-v", *arguments)


def test_sample_rotations(report):
    expected = {
        "fixed:1024": (0.891, 527, 602),
        "escalate:0,1024": (0.894, 116, 254),
        "escalate:0,1024,1024": (0.912, 158, 303),
        "escalate:1024,1024": (0.923, 584, 669),
    }
    specs = [f"--policy={spec}" for spec in [*expected, "agree:0,0/1024,1024"]]
    found = rows(report("mbpp-samples", "--format=json", *specs), "mbpp")
    for spec, figures in expected.items():
        row = found[spec]
        assert (
            round(row["accuracy"], 3),
            round(row["think_tokens"]),
            round(row["tokens"]),
        ) == figures
    assert "--think-model" in found["agree:0,0/1024,1024"]["not_applicable"]


def test_energy_recording(report):
    summary = report("energy", "--format=json")
    # GSM8K's cut-off replies hold 30.45% of its tokens, which the authors give as 31%.
    expected = {
        "gsm8k": ((98.0, 366, 43.2), (92.0, 3228, 416.6), (3, 30, 47, 46, 46)),
        "mmlu_pro": ((64.3, 870, 261.4), (57.1, 7184, 1622.6), (17, 69, 39, 31, 32)),
        "humaneval": ((85.0, 182, 34.7), (87.5, 2249, 435.5), (4, 73, 36, 32, 35)),
        "all": ((81.5, 509, 106.8), (77.4, 4477, 764.0), (24, 60, 122, 109, 113)),
    }
    suites = {suite["name"]: suite for suite in summary["suites"]}
    for name, (off, on, thinking) in expected.items():
        for spec, (accuracy, tokens, joules) in (("fixed:0", off), ("fixed:unlimited", on)):
            row = rows(summary, name)[spec]
            assert round(100 * row["accuracy"], 1) == accuracy
            assert round(row["tokens"]) == tokens
            assert round(row["joules_per_correct"], 1) == joules
        view = suites[name]["thinking"][-1]
        share = round(100 * view["cut_off_token_share"])
        right = (view["finished_right_off"], view["finished_right_on"])
        assert (view["cut_off"], share, view["finished"], *right) == thinking
    fallbacks = {
        1024: (81.5, 1311.79, 2.6),
        2048: (83.6, 1733.77, 3.4),
        4096: (83.6, 2386.08, 4.7),
        8192: (84.2, 3330.75, 6.5),
        16384: (84.2, 4658.88, 9.2),
    }
    for limit, figures in fallbacks.items():
        row = rows(summary, "all")[f"fallback:{limit}"]
        accuracy = round(100 * row["accuracy"], 1)
        assert (accuracy, round(row["tokens"], 2), round(row["tokens_ratio"], 1)) == figures
    assert "gsm8k: Answer without thinking (fixed:0). Against thinking freely" in report("energy")
