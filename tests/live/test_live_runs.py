"""A policy run for real commits and spends what its replay says."""

import pytest
from projects import SHORT_REPLIES, STARTER

from pytest_thinkbudget.grading.grader import Grader
from pytest_thinkbudget.live.deciding import Question, decide, script_for
from pytest_thinkbudget.live.passes import mirrored
from pytest_thinkbudget.policies import attempt_of, parse_policy, run_policy
from pytest_thinkbudget.policies.fitting import task_policies
from pytest_thinkbudget.records.reading import load_run
from pytest_thinkbudget.service.client import Engine
from pytest_thinkbudget.tasks.files import task_file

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
        arguments, tasks = [STARTER, "-n", "2"], task_file(STARTER).load(None).tasks
    else:
        specs = [spec.format(4, 24) for spec in SPECS]
        path = request.getfixturevalue("tiny_model")(model)
        arguments, namespace = [f"--think-model={path}", *SHORT_REPLIES], {}
        project.write("test_parity.py", PARITY_TASKS + TEST)
        exec(PARITY_TASKS, namespace)
        tasks = namespace["tasks"]
    run = project.run(*arguments, "--budget=0", *(f"--think-live={spec}" for spec in specs))

    replayed = {row["policy"]: row for row in run.summary["policies"] if row["suite"] != "all"}
    assert [live["policy"] for live in run.info["live"]] == specs
    for live in run.info["live"]:
        for figure in ("accuracy", "tokens", "think_tokens", "false_visible_commit"):
            assert live[figure] == pytest.approx(replayed[live["policy"]][figure]), live["policy"]
        assert live["seconds"] > 0

    stored = load_run([run.folder])
    attempts = {record.key[1:]: attempt_of(record) for record in stored.records}
    engine = Engine(stored.info.settings)
    with Grader(trusted=True) as grader:
        for spec in specs:
            policies = task_policies(parse_policy(spec), stored.records)
            questions = [Question(policies[t.id], t, script=script_for(t)) for t in tasks]
            for task, (live, _) in zip(tasks, decide(engine, grader, questions), strict=True):

                def fetch(budget, sample, *_, task=task):
                    return attempts[task.id, budget, sample]

                assert live.answer == run_policy(policies[task.id], fetch)[0].answer, spec
    engine.close()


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
