"""A policy for each part of a suite: replayed, live and served."""

import pytest
from endpoints import Endpoint
from projects import STARTER

from pytest_thinkbudget import ThinkBudgetError, Thinker, task_file
from pytest_thinkbudget.analysis.replay import SuiteReplay
from pytest_thinkbudget.policies import parse_policy
from pytest_thinkbudget.records.reading import load_run

SPLIT = "escalate:0,1024+sure:0.9/1024"


def test_it_is_live_and_served_what_it_is_replayed(project):
    run = project.run(STARTER, f"--think-live={SPLIT}")
    rows = {row["policy"]: row for row in run.summary["policies"]}
    assert rows["escalate:0,1024+sure:0.99/1024"]["by_default"]
    [live] = run.info["live"]
    assert live["tokens"] == pytest.approx(rows[SPLIT]["tokens"])
    assert live["accuracy"] == pytest.approx(rows[SPLIT]["accuracy"])

    tasks, replay = (
        task_file(STARTER).load(None).tasks,
        SuiteReplay(load_run([run.folder]).records, 1),
    )
    ids = [task.id for task in tasks]
    first, second, both = (replay.replay(parse_policy(s), ids) for s in (*SPLIT.split("+"), SPLIT))
    assert both.tokens.tolist() == [
        (first if task.visible else second).tokens[at] for at, task in enumerate(tasks)
    ]
    with Thinker.from_run(run.folder, policy=SPLIT) as thinker:
        assert [result.tokens for result in thinker.ask_all(tasks)] == both.tokens.tolist()
    with Endpoint(run.folder, f"--policy={SPLIT}") as endpoint:
        for task, tokens in zip(tasks, both.tokens, strict=True):
            if not task.visible:
                assert endpoint.ask(task.prompt).usage.completion_tokens == tokens


def test_it_is_no_default_where_all_tasks_are_alike(sums_run):
    assert not [row for row in sums_run.summary["policies"] if "+" in row["policy"]]


@pytest.mark.parametrize("spec", ["fixed:0+oracle:0,8", "fixed:0+fixed:8+fixed:16", "fixed:0+"])
def test_it_takes_two_deployable_policies(spec):
    with pytest.raises(ThinkBudgetError, match="Policy"):
        parse_policy(spec)
