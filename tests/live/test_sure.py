"""Probes in a run's records, and the policies that go by them, replayed and live."""

import json

import pytest
from projects import STARTER

from pytest_thinkbudget import Task, ThinkBudgetError, Thinker

CONFIRMED = """
from pytest_thinkbudget import register_policy

class Twice:
    '''Stops when two probes in a row give one answer.'''
    def __init__(self, budget):
        self.spec, self.needs = f"twice:{budget}", (int(budget),)

    def decide(self, attempts):
        before = None
        while (now := attempts.probe(self.needs[0])).is_probe and now.extracted != before:
            before = now.extracted
        return now

register_policy("twice", Twice)
"""
# Any closing character will do for a random model, and its thoughts are short.
DENSE_PROBES = """
from pytest_thinkbudget.engine import probes

probes.THOUGHT_TOKENS_PER_PROBE_TOKEN, probes.LONGEST_WAIT_TOKENS = 0.3, 3
probes.ProbeForm.filling = lambda _, text: "7" if len(text) > 1 else None
"""


def rows(run, suite="sums"):
    return {row["policy"]: row for row in run.summary["policies"] if row["suite"] == suite}


def assert_live_equals_replay(run, passes):
    assert len(run.info["live"]) == passes
    for live in run.info["live"]:
        for figure in ("accuracy", "tokens", "think_tokens"):
            assert live[figure] == pytest.approx(rows(run)[live["policy"]][figure]), live["policy"]


def test_a_suite_is_probed_by_default_and_its_longest_budget_holds_the_probes(project):
    project.sums(count=40)
    run, plain = (
        project.run("--budget=256,2048"),
        project.run("--budget=256,2048", "--think-probes=false"),
    )
    assert {key[1] for key, record in run.records.items() if record["probes"] is not None} == {2048}
    assert {key: {**r, "probes": None} for key, r in run.records.items()} == plain.records
    assert rows(run)["sure:0.95/2048"]["tokens"] < rows(run)["fixed:2048"]["tokens"]
    assert not [spec for spec in rows(plain) if spec.startswith("sure")]
    spent, unprobed = (each.info["sittings"][0] for each in (run, plain))
    added = sum(spent[name] - unprobed[name] for name in ("read_tokens", "generated_tokens"))
    assert 0 < added <= unprobed["generated_tokens"] / 10


@pytest.mark.parametrize("workers", ["0", "2"])
def test_sure_and_a_users_own_policy_are_live_what_they_are_replayed(project, workers):
    project.sums(count=30)
    project.write("conftest.py", CONFIRMED)
    specs = ("sure:0.95/2048", "sure:0.8/512", "twice:2048", "sure:0.99/128,128,128")
    run = project.run("--think-samples=2", "-n", workers, *(f"--think-live={s}" for s in specs))
    assert_live_equals_replay(run, passes=4)
    sure = run.info["live"][0]
    assert sure["joules"] <= rows(run)[specs[0]]["joules"] < 1.1 * sure["joules"]


@pytest.mark.parametrize("architecture", ["llama", "qwen35"])
def test_the_same_holds_on_real_models(project, tiny_model, architecture):
    project.sums(count=10)
    project.write("sitecustomize.py", DENSE_PROBES)
    project.write("conftest.py", CONFIRMED)
    options = (f"--think-model={tiny_model(architecture)}", "--think-answer-limit=8", "--budget=0")
    live = ("--think-live=sure:0.6/60", "--think-live=twice:60", "--think-threads=1")
    run = project.run(*options, *live, env={"PYTHONPATH": str(project.path)})
    assert_live_equals_replay(run, passes=2)
    assert rows(run)["sure:0.6/60"]["think_tokens"] < rows(run)["fixed:60"]["think_tokens"]


@pytest.mark.parametrize(
    "body",
    [
        "reply = budgeted_model.ask(task.prompt)\ngrade(task, reply)\nassert reply.answer",
        "budgeted_model.ask(task.prompt)\ngrade(task, budgeted_model.ask('Sure?'))",
        "grade(task, budgeted_model.ask(f'Take {budget} tokens. {task.prompt}'))",
    ],
)
def test_probes_do_not_speak_for_a_test_that_could_judge_them_otherwise(project, body):
    project.sums(body=body)
    run = project.run("--budget=2048", "--think-policy=sure:0.9/512")
    assert " probed" in rows(run)["sure:0.9/512"]["not_applicable"]


def test_an_unprobed_run_says_why_sure_is_not_live_and_cannot_be_half_probed(project):
    project.sums()
    run = project.run("--think-probes=false", "--think-live=sure:0.9/1024")
    assert "sure:0.9/1024 does not apply: no thought was probed" in run.text
    refused = project.run(f"--think-resume={run.folder}", "--think-probes=true", status=4)
    assert "settings.probes" in refused.text


def test_recorded_probes_are_graded_afresh_if_they_have_their_text(project):
    project.sums(count=20)
    first = project.run("--budget=2048")
    again = project.run("--budget=2048", f"--think-model={first.folder}/records.jsonl")
    assert [r["probes"] for r in again.records.values()] == [
        r["probes"] for r in first.records.values()
    ]
    bare = first.records
    for probe in (probe for record in bare.values() for probe in record["probes"] or ()):
        probe.pop("answer", None)
    project.write("bare.jsonl", "\n".join(map(json.dumps, bare.values())))
    regraded = project.run("--budget=2048", "--think-model=bare.jsonl").records
    assert not any(record["probes"] for record in regraded.values())


def test_a_gate_may_name_sure_and_code_is_not_probed(project):
    project.sums(count=30)
    project.run("--think-require=sure:0.9/2048 accuracy>=0.5")
    mixed = project.run(STARTER, "--think-live=sure:0.9/1024")
    code = [record for record in mixed.records.values() if record["visible_pass"] is not None]
    assert {record["probes"] for record in code} == {None}
    assert rows(mixed, "starter")["sure:0.9/1024"]["tokens"] == mixed.info["live"][0]["tokens"]


def test_the_thinker_stops_when_sure_and_needs_the_kind_of_answer():
    tasks = [Task(id=n, prompt=f"What is {n} + 1?", answer=n + 1) for n in range(30)]
    with Thinker("stub", "sure:0.95/4096") as sure, Thinker("stub", "fixed:4096") as fixed:
        stopped, whole = sure.ask_all(tasks), fixed.ask_all(tasks)
        with pytest.raises(ThinkBudgetError, match="Give its `kind`"):
            sure.ask("Write an essay.")
    early = [(a, b) for a, b in zip(stopped, whole, strict=True) if "boxed" in a.answer]
    assert len(early) > 5
    for ours, theirs in early:
        assert theirs.thought.startswith(ours.thought)
        assert ours.think_tokens < ours.tokens
        assert ours.answer == f"The answer is \\boxed{{{ours.extracted}}}"


def test_sure_gives_a_bare_value_where_the_model_does(project):
    labels = ["billing", "privacy", "login"]
    rows = "".join(f"Ticket {n}. Give only the label.,{labels[n % 3]}\n" for n in range(30))
    project.write("t.tasks.csv", f"prompt,answer\n{rows}")
    run = project.run("--budget=4096")
    assert run.summary["suites"][0]["bare_answers"]
    with Thinker.from_run(run.folder, policy="sure:0.8/4096") as thinker:
        streams = [list(thinker.stream(f"Ticket {n}. Give only the label.")) for n in range(30)]
    early = [pieces for pieces in streams if pieces[-1].think_tokens < 4096]
    early = [pieces for pieces in early if pieces[-1].finish == "forced"]
    assert sum(pieces[-1].answer in labels for pieces in early) > 5
    for *pieces, result in early:
        assert "The answer is" not in result.answer
        assert "".join(each.text for each in pieces if each.part == "answer") == result.answer
