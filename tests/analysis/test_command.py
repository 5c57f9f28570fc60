"""The pytest-thinkbudget command."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from made_records import noisy_sweep, sweep, write_run

from pytest_thinkbudget.cli import main
from pytest_thinkbudget.records.run_info import SuiteInfo


@pytest.fixture
def command(capsys):
    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def folder(tmp_path):
    return write_run(tmp_path / "run", noisy_sweep([0, 1024], tasks=40))


def test_a_gate_sets_the_exit_status_and_leaves_the_document_whole(command, folder):
    status, out, err = command("report", folder, "--format=json", "--require=fixed:0 accuracy>=1")
    assert (status, json.loads(out)["model"]) == (1, "m")
    assert err.startswith("NOT MET: fixed:0 accuracy>=1")
    assert command("report", folder, "--require=fixed:0 tokens<=10")[0] == 0


def test_bad_input_gives_one_line(command, tmp_path):
    status, out, err = command("report", tmp_path / "absent")
    assert (status, out, err.count("\n")) == (2, "", 1)


def test_html(command, folder):
    assert command("report", folder, "--format=html")[1].lower().startswith("<!doctype html")


def test_a_saved_rule_scores_its_own_tasks_only_out_of_fold(command, folder):
    _, out, _ = command(
        "report", folder, "--format=json", f"--out={folder}", "--policy=confident:0,1024"
    )
    assert (folder / "summary.json").read_text() == out
    assert {"summary.md", "report.html"} <= {path.name for path in folder.iterdir()}
    saved = f"confident:0,1024@{folder / 'confident-s-0-1024.json'}"
    _, out, _ = command(
        "report", folder, "--format=json", f"--policy={saved}", "--policy=confident:0,1024"
    )
    rows = {row["policy"]: (row["accuracy"], row["tokens"]) for row in json.loads(out)["policies"]}
    assert rows[saved] == rows["confident:0,1024"]
    assert (
        "made for 0,1024"
        in command("report", folder, "--policy", saved.replace("0,1024", "0,9"))[2]
    )


def test_the_manuals_own_policy_works(folder, tmp_path):
    manual = (Path(__file__).parents[2] / "docs/policies.md").read_text(encoding="utf-8")
    (tmp_path / "conftest.py").write_text(re.search(r"(?s)```python\n(.*?)```", manual)[1])
    arguments = [
        "report",
        "run",
        "--policies-from=conftest.py",
        "--policy=brief:1024",
        "--format=csv",
    ]
    program = Path(sys.executable).with_name("pytest-thinkbudget")
    done = subprocess.run([program, *arguments], cwd=tmp_path, capture_output=True, text=True)
    assert "\nbrief:1024,s,40," in done.stdout, done.stderr


def test_init(command, tmp_path):
    assert "test_starter.py" in command("init", tmp_path)[1]
    assert (tmp_path / "suites/test_starter.py").is_file()
    assert "Nothing was written" in command("init", tmp_path)[1]


@pytest.mark.parametrize(("right", "status"), [(28, 0), (20, 1), (40, 0)])
def test_compare_fails_only_on_a_significant_loss(command, tmp_path, right, status):
    a, b = (write_run(tmp_path / n, sweep({0: r})) for n, r in (("a", 30), ("b", right)))
    assert command("compare", a, b, "--fail-on-loss")[0] == status
    assert command("compare", a, b)[0] == 0
    (row,) = json.loads(command("compare", a, b, "--format=json")[1])["rows"]
    assert row["lost"] == [f"{task:03}" for task in range(right, 30)]
    assert row["gained"] == [f"{task:03}" for task in range(30, right)]


def test_compare_lists_what_flipped_and_pools_suites(command, tmp_path):
    a = write_run(tmp_path / "a", sweep({0: 30}) + sweep({0: 9}, suite="u"))
    b = write_run(tmp_path / "b", sweep({0: 28}) + sweep({0: 9}, suite="u"))
    out = command("compare", a, b, "--format=markdown")[1]
    assert "At fixed:0, B lost: 028, 029" in out
    assert "### all" in out


@pytest.mark.parametrize(
    ("records", "fields", "cause"),
    [
        (sweep({0: 30, 100: 30}, 35), {}, "B lacks 5 of A's tasks"),
        (sweep({0: 30}), {}, "B lacks 40 of A's tasks"),
        (sweep({0: 30, 100: 30}), {"missing_records": None}, "B is incomplete"),
        (
            sweep({0: 30, 100: 30}),
            {"suites": {"s": SuiteInfo(task_hashes={"001": "new"})}},
            "another prompt",
        ),
    ],
)
def test_compare_cannot_pass_on_part_of_a_run(command, tmp_path, records, fields, cause):
    hashes = {"s": SuiteInfo(task_hashes={"001": "old"})}
    a = write_run(tmp_path / "a", sweep({0: 30, 100: 30}), suites=hashes)
    status, _, err = command(
        "compare", a, write_run(tmp_path / "b", records, **fields), "--fail-on-loss"
    )
    assert status == 1
    assert cause in err


def test_compare_needs_something_in_common(command, folder, tmp_path):
    status, _, err = command("compare", folder, write_run(tmp_path / "b", sweep({0: 1}, suite="u")))
    assert (status, "no suite, task and budget in common" in err) == (2, True)


def test_any_number_of_budgets_gets_its_reports(command, tmp_path):
    folder = write_run(tmp_path / "run", noisy_sweep(range(0, 700, 10), tasks=4))
    status, out, _ = command("report", folder, "--format=json", f"--out={folder}")
    (oracle, _) = (row for row in json.loads(out)["policies"] if row["kind"] == "oracle")
    assert (status, oracle["tasks"], oracle["policy"].count(",")) == (0, 4, 69)
    assert (folder / "report.html").is_file()


def test_an_unmet_gate_heads_every_report(command, folder):
    gates = ["--require=fixed:0 tokens<=10", "--require=fixed:0 accuracy>=1"]
    command("report", folder, f"--out={folder}", *gates)
    results = json.loads((folder / "summary.json").read_text())["gates"]
    assert [(each["suite"], each["passed"]) for each in results] == [("s", True), ("s", False)]
    assert (folder / "summary.md").read_text().startswith("NOT MET: fixed:0 accuracy")
    assert '"warning">NOT MET: fixed:0 accuracy&gt;=1' in (folder / "report.html").read_text()
