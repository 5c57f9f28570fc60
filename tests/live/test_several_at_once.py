"""A policy may ask for several attempts at once."""

import pytest

from pytest_thinkbudget import Piece, Thinker
from pytest_thinkbudget.policies import specs

VOTE = """
from pytest_thinkbudget import register_policy

class Vote:
    spec, needs = "vote", (0, 0, 128)

    def __init__(self, arguments):
        pass

    def decide(self, attempts):
        votes = attempts.ask_all(self.needs)
        values = [each.extracted for each in votes]
        return max(votes, key=lambda each: values.count(each.extracted))

register_policy("vote", Vote)
"""


@pytest.fixture
def thinker(monkeypatch):
    monkeypatch.setattr(specs, "_registered", {})
    exec(VOTE, {})
    with Thinker("stub", "vote") as opened:
        yield opened


def test_it_runs_live_as_it_replays_and_waits_for_the_slowest(project):
    project.sums(count=12)
    project.write("conftest.py", VOTE)
    run = project.run("--budget=128", "--think-live=vote")
    [live] = run.summary["live"]
    [row] = [r for r in run.summary["policies"] if (r["policy"], r["suite"]) == ("vote", "sums")]
    assert (live["accuracy"], live["tokens"]) == pytest.approx((row["accuracy"], row["tokens"]))
    tasks = {task for task, _, _ in run.records}
    slots = [(0, 0), (0, 1), (128, 0)]
    waits = [max(run.records[task, *slot]["latency"] for slot in slots) for task in tasks]
    assert row["latency"] == pytest.approx(sum(waits) / 12)


def test_they_reach_the_engine_together(thinker, monkeypatch):
    batches, submit = [], thinker._engine.submit
    monkeypatch.setattr(
        thinker._engine, "submit", lambda jobs, to: batches.append(len(jobs)) or submit(jobs, to)
    )
    *pieces, result = thinker.stream("What is 1 + 1?", kind="number")
    assert (batches, result.attempts) == ([3], 3)
    assert all(isinstance(piece, Piece) for piece in pieces)
    for part, whole in (("thought", result.reasoning), ("answer", result.answer)):
        assert "".join(piece.text for piece in pieces if piece.part == part) == whole


@pytest.mark.parametrize("max_tokens", [3, 10, 100])
def test_they_share_the_callers_limit(thinker, max_tokens):
    assert thinker.ask("What is 1 + 1?", max_tokens=max_tokens).tokens <= max_tokens
