"""One choice of a model and a policy, by `compare`."""

import json
from xml.etree import ElementTree

import pytest
from made_records import noisy_sweep, sweep, write_run

from pytest_thinkbudget.analysis import summarize
from pytest_thinkbudget.cli import main
from pytest_thinkbudget.engine.settings import ModelInfo
from pytest_thinkbudget.records.reading import load_run
from pytest_thinkbudget.records.run_info import SuiteInfo


@pytest.fixture
def compare(capsys):
    def run(*arguments):
        status = main(["compare", *map(str, arguments)])
        out, err = capsys.readouterr()
        return (
            status,
            json.loads(out) if "--format=json" in arguments else " ".join(out.split()),
            err,
        )

    return run


@pytest.fixture
def model(tmp_path):
    def write(name, right, each=None, tasks=40, info=None, **fields):
        """`each` is the joules and the seconds of a token."""
        records = []
        for budget, count in right.items():
            spent = each and each * (budget + 10)
            usual = {"visible_pass": None, "prompt_tokens": 100, "joules": spent, "seconds": spent}
            records += sweep({budget: count}, tasks, **usual | fields)
        named = ModelInfo(name=f"{name}.gguf", backend="llama.cpp")
        return write_run(tmp_path / name, records, model=named, **info or {})

    return write


@pytest.fixture
def three(model):
    """The large model needs the fewest tokens, and the middle one the fewest joules."""
    return [
        model("small", {0: 5, 100: 20}, 1),
        model("middle", {0: 20, 100: 40}, 2),
        model("large", {0: 40, 100: 40}, 30),
    ]


def test_the_choice_is_in_joules_and_not_in_tokens(compare, three, tmp_path):
    choice = compare(*three, "--format=json")[1]["choice"]
    assert [choice[key] for key in ("run", "model", "policy", "cost", "tasks")] == [
        "B",
        "middle.gguf",
        "fixed:100",
        "joules",
        40,
    ]
    assert (choice["recommendation"]["accuracy"], choice["recommendation"]["cost"]) == (
        1,
        pytest.approx(220),
    )
    frontier = [row["policy"] for row in choice["candidates"] if row["frontier"]]
    assert frontier == ["A fixed:0", "B fixed:0", "B fixed:100"]

    status, out, _ = compare(*three, f"--chart={tmp_path / 'new/chart.svg'}")
    assert (status, "s: C against A" in out, "the cost is joules" in out) == (0, True, True)
    assert f"Use {three[1]} (middle.gguf). Think for up to 100 tokens (B fixed:100)." in out
    chart = " ".join(ElementTree.parse(tmp_path / "new/chart.svg").getroot().itertext())
    assert all(words in chart for words in ("against joules", "C fixed:0", "large.gguf"))


def test_each_run_has_its_own_price(compare, model):
    runs = [model(name, {0: 40}, 1, info={"price": (n, 2 * n)}) for name, n in (("a", 3), ("b", 1))]
    choice = compare(*runs, "--format=json")[1]["choice"]
    assert (choice["cost"], choice["run"]) == ("dollars", "B")
    assert [row["dollars"] for row in choice["candidates"]] == pytest.approx([360e-6, 120e-6])
    assert compare(*runs, "--format=json", "--price=1,1", "--price=5,5")[1]["choice"]["run"] == "A"


def test_seconds_stand_in_where_a_run_has_no_joules(compare, model):
    out = compare(model("a", {0: 40}, 2), model("b", {0: 40}, 1, joules=None))[1]
    assert "Machine seconds are a share of the machine's time" in out
    assert "Answer without thinking (B fixed:0)." in out


@pytest.mark.parametrize(
    ("fields", "reason"), [({}, "not one currency"), ({"each": 1, "simulated": True}, "SIMULATED")]
)
def test_with_no_common_cost_there_is_no_choice(compare, model, tmp_path, fields, reason):
    runs = [model("a", {0: 30}, 1), model("b", {0: 40}, **fields)]
    status, out, _ = compare(*runs, "--fail-on-loss")
    assert (status, reason in out.partition("No recommendation.")[2]) == (0, True)
    status, _, err = compare(*runs, f"--chart={tmp_path / 'chart.svg'}")
    assert (status, reason in err, (tmp_path / "chart.svg").exists()) == (2, True, False)


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--cost=tokens", "not one currency"),
        ("--cost=dollars", "no price for A, B, C"),
        ("--price=1,2", "once for each of the 3 runs"),
        ("--chart=chart.png", "ends in .svg"),
    ],
)
def test_bad_options_are_refused(compare, three, option, cause):
    status, out, err = compare(*three, option)
    assert (status, out, cause in err) == (2, "", True)


def test_only_tasks_that_are_whole_and_alike_in_every_run_count(compare, model, tmp_path):
    def hashed(digest):
        return {"suites": {"s": SuiteInfo(task_hashes={"001": digest})}}

    runs = [
        model("a", {0: 10}, 1),
        model("b", {0: 10}, 1, tasks=35, info=hashed("x")),
        model("c", {0: 10}, 1, info=hashed("y")),
        write_run(tmp_path / "d", sweep({0: 10, 50: 10}, joules=1.0, visible_pass=None)[1:]),
    ]
    choice = compare(*runs, "--format=json")[1]["choice"]
    assert {(row["tasks"], row["accuracy"]) for row in choice["candidates"]} == {(33, 8 / 33)}


def test_runs_with_other_budgets_can_be_chosen_among_but_cannot_pass(compare, model):
    status, result, _ = compare(
        model("a", {50: 20}, 1), model("b", {100: 40}, 1), "--format=json", "--fail-on-loss"
    )
    assert (status, result["rows"], result["choice"]["policy"]) == (1, [], "fixed:100")


def test_a_loss_in_any_run_fails(compare, three):
    status, out, _ = compare(three[1], three[2], three[0], "--fail-on-loss")
    assert (status, "B shows no significant loss. C is significantly worse" in out) == (1, True)
    assert "allow for 4 comparisons" in out


def test_beside_a_useless_model_the_choice_is_the_runs_own(compare, model, tmp_path):
    own = write_run(tmp_path / "own", noisy_sweep([0, 100, 200], 60, joules=1.0))
    alone = summarize(load_run([own]), cost="joules").suites[0].recommendation
    choice = compare(own, model("useless", {0: 0}, 99, tasks=60), "--format=json")[1]["choice"]
    assert choice["policy"] == alone.policy
    found = [choice["recommendation"][name] for name in ("accuracy", "cost", "stability")]
    assert found == pytest.approx([alone.accuracy, alone.cost, alone.stability])
