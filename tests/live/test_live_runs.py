"""A policy run for real commits and spends what its replay says."""

import json

import pytest
from projects import SHORT_REPLIES, STARTER
from stand_in_servers import Vllm

from pytest_thinkbudget.session.live import mirrored

SPECS = (
    "fixed:{1}",
    "escalate:0,{0},{1}",
    "continue:0,{0},{1},unlimited",
    "fallback:{1}",
    "agree:0,0/{1},{1}",
    "converge:{0},{1},unlimited",
    "confident:0,{1}",
)

# A random model fails every assert, so these checks go by the answer's length.
PARITY_TASKS = """
import json

import pytest
from pytest_thinkbudget import Task

tasks = [
    Task(id=n, prompt=f"question {n}", kind="text",
         visible=lambda text: len(text) % 2 == 0, hidden=lambda text: len(text) % 3 != 0)
    for n in range(24)
]
"""
TEST = """
@pytest.mark.thinkbudget(tasks=tasks)
def test_parity(task, budgeted_model, grade):
    assert grade(task, budgeted_model.ask(task.prompt)).hidden_pass
"""


@pytest.mark.parametrize("model", ["stub", "qwen35"])
def test_each_policy_live_equals_its_replay(project, request, model):
    if model == "stub":
        specs = [spec.format(128, 512) for spec in SPECS]
        arguments = [STARTER, "-n", "2"]
    else:
        specs = [spec.format(4, 24) for spec in SPECS]
        path = request.getfixturevalue("tiny_model")(model)
        arguments = [f"--think-model={path}", *SHORT_REPLIES]
        project.write("test_parity.py", PARITY_TASKS + TEST)
    run = project.run(*arguments, "--budget=0", *(f"--think-live={spec}" for spec in specs))

    replayed = {row["policy"]: row for row in run.summary["policies"] if row["suite"] != "all"}
    assert [live["policy"] for live in run.info["live"]] == specs
    for live in run.info["live"]:
        for figure in ("accuracy", "tokens", "think_tokens", "false_visible_commit"):
            assert live[figure] == pytest.approx(replayed[live["policy"]][figure]), live["policy"]
        assert live["seconds"] > 0


def test_passes_are_mirrored_and_each_follows_an_idle_check(project):
    project.sums()
    live = ("--think-live=fixed:0", "--think-live=fixed:64", "--think-live-passes=2")
    passes = project.run(*live).info["live"]
    assert [each["policy"] for each in passes] == ["fixed:0", "fixed:64", "fixed:64", "fixed:0"]
    assert passes[0]["joules"] == passes[3]["joules"] < passes[1]["joules"]
    assert "".join(mirrored("abc", 3)) == "abccbaabc"


def test_a_policy_from_conftest_gets_replay_and_a_live_run(project):
    project.sums(count=12)
    project.write(
        "conftest.py",
        """
        from pytest_thinkbudget import register_policy

        class Odd:
            def __init__(self, budget):
                self.spec, self.needs = f"odd:{budget}", (0, int(budget))

            def decide(self, attempts):
                draft = attempts.ask(0)
                return draft if int(draft.extracted) % 2 else attempts.ask(self.needs[1])

        register_policy("odd", Odd)
        """,
    )
    run = project.run("--think-live=odd:300", "-n", "2")
    row = next(row for row in run.summary["policies"] if row["policy"] == "odd:300")
    assert run.info["live"][0]["tokens"] == pytest.approx(row["tokens"])
    assert row["think_tokens"] > 0


BODIES = """
import json

import pytest
from pytest_thinkbudget import Task

tasks = [
    Task(id=n, prompt=f"What is {n} + 1?", answer=n + 1, visible=lambda text: "0" not in text)
    for n in range(12)
]
mark = pytest.mark.thinkbudget(tasks=tasks)

@pytest.fixture(scope="module")
def tone():
    return "Please"

@mark
def test_template(task, budgeted_model, grade, tone):
    assert grade(task, budgeted_model.ask(f"{tone}, question {task.id}: {task.prompt}")).hidden_pass

@mark
def test_asserts(task, budgeted_model, subtests):
    answer = budgeted_model.ask(task.prompt).answer
    with subtests.test("has a one"):
        assert "1" in answer

@mark
def test_twice(task, budgeted_model, grade):
    draft = budgeted_model.ask(task.prompt)
    assert grade(task, budgeted_model.ask(f"{task.prompt} Check: {draft.answer}")).hidden_pass

@mark
def test_told(task, budget, budgeted_model, grade):
    assert grade(task, budgeted_model.ask(f"Use {budget} tokens. {task.prompt}")).hidden_pass
"""


def assert_live_equals_replay(run, passes):
    replayed = {(row["suite"], row["policy"]): row for row in run.summary["policies"]}
    assert len(run.info["live"]) == passes
    for live in run.info["live"]:
        for figure in ("tasks", "accuracy", "tokens", "false_visible_commit"):
            where = (live["suite"], live["policy"])
            assert live[figure] == pytest.approx(replayed[where][figure]), (where, figure)


@pytest.mark.parametrize("workers", ["0", "2"])
def test_a_live_run_is_the_users_own_test(project, workers):
    project.write("test_bodies.py", BODIES)
    specs = ("fixed:64", "escalate:0,64", "continue:64,128", "fallback:200")
    live = [f"--think-live={spec}" for spec in specs]
    run = project.run("--budget=0", "--think-samples=2", "-n", workers, *live)
    assert_live_equals_replay(run, passes=3 * 4 + 2)  # `asserts` has no visible test
    assert 0 < run.info["live"][4]["accuracy"] < 1


def test_code_with_no_visible_test_runs_live(project):
    rows = [
        {"prompt": "Write f.", "hidden": "assert f(1) == 2"},
        {"prompt": "Write g.", "visible": "assert g(1) == 2", "hidden": "assert g(2) == 3"},
    ]
    project.write("code.tasks.json", json.dumps(rows))
    assert_live_equals_replay(project.run("--think-live=escalate:0,1024"), passes=1)


def test_live_replies_are_made_in_batches(project, tmp_path):
    project.write("test_bodies.py", BODIES)
    server = Vllm()
    server.seconds_per_event = 0.02
    project.write(
        "conftest.py",
        """
        def pytest_runtest_logfinish():
            open("sweep", "w").write(str(__import__("time").monotonic()))
        """,
    )
    run = project.run(
        f"--think-model={server.url}", "--budget=0", "-ktwice", "--think-live=fixed:0"
    )
    server.stop()
    ended = float((tmp_path / "sweep").read_text())
    assert len([at for at in server.arrivals if at > ended]) == 24
    assert server.most_in_flight > 1
    assert_live_equals_replay(run, passes=1)


def test_a_test_that_breaks_or_changes_its_prompt_live_fails_the_run(project):
    body = "budgeted_model.ask(f'{time.time()} {task.prompt}')"
    project.sums(count=2, body=body)
    assert "asked another prompt" in project.run("--think-live=fixed:0", status=1).text
    project.sums(count=1, body="budgeted_model.ask(task.prompt)\nopen(f'{budget}', 'x')")
    run = project.run("--think-live=fixed:0", "-n", "1", status=1)
    assert "FileExistsError" in run.text.partition("The live run failed")[2]
    assert run.info["live"] == []
