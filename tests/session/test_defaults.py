"""What a run measures when nobody says, and how it gets on with a project's own names."""

import json
from collections import Counter
from xml.etree import ElementTree

import pytest

from pytest_thinkbudget.records.reading import load_run


def tasks_of(run):
    return {task for task, _, _ in run.records}


def test_all_of_a_users_tasks_run_and_a_limit_is_a_nested_sample_of_ids(project):
    project.sums(count=150)
    assert len(tasks_of(project.run("--budget=0"))) == 150
    small, large, first = (
        tasks_of(project.run("--budget=0", f"--think-limit={limit}"))
        for limit in (20, 60, "first:3")
    )
    assert (len(small), len(large), first) == (20, 60, {"000", "001", "002"})
    assert small < large
    assert 10 < sum(task < "075" for task in large) < 50
    test = project.path / "test_sums.py"
    test.write_text(test.read_text().replace("range(150)", "reversed(range(150))"))
    assert tasks_of(project.run("--budget=0", "--think-limit=20")) == small


@pytest.mark.parametrize("workers", ["0", "2"])
def test_tags_reach_the_records_and_k_and_a_limit_keeps_their_shares(project, workers):
    tags = ["billing"] * 60 + ["legal, urgent"] * 30 + [""] * 10
    rows = [f'What is {n} + 1?,{n + 1},"{tag}"' for n, tag in enumerate(tags)]
    project.write("a.tasks.csv", "\n".join(["prompt,answer,tags", *rows]))

    def tags_of(*options):
        records = project.run("--budget=0", "-n", workers, *options).records.values()
        return Counter(tuple(record.get("tags") or ()) for record in records)

    assert tags_of("--think-limit=10") == {("billing",): 6, ("legal", "urgent"): 3, (): 1}
    assert tags_of("-k", "urgent") == {("legal", "urgent"): 30}


def test_only_a_data_file_named_like_a_task_file_is_refused(project):
    project.write("test_own.py", "def test_own(): assert 1 + 1 == 2")
    project.write("app.tasks.rst", "The app's background tasks")
    project.run()
    assert "app.tasks.rst" in project.run("app.tasks.rst", status=2).text
    project.write("old.tasks.xls", "")
    assert "old.tasks.xls" in project.run(status=2).text


def test_the_cost_dollars_is_refused_before_the_run_without_a_price(project):
    project.sums()
    assert "needs a price" in project.run("--think-cost=dollars", status=4).text


def test_recorded_replies_run_the_tasks_that_they_cover(project):
    project.sums(count=150)
    row = {"suite": "sums", "budget": 0, "tokens": 3, "finish": "stop", "hidden_pass": True}
    rows = [row | {"task": task, "answer": "8"} for task in ("007", "140")]
    project.write("old.jsonl", "\n".join(map(json.dumps, rows)))
    assert tasks_of(project.run("--budget=0", "--think-model=old.jsonl")) == {"007", "140"}
    project.write("old.jsonl", json.dumps(rows[0] | {"suite": "other"}))
    assert "(it has other)" in project.run("--budget=0", "--think-model=old.jsonl", status=4).text


def test_an_answer_that_quotes_the_closer_is_graded_whole_afresh(project):
    project.write("a.tasks.json", json.dumps([{"prompt": "Which tag?", "answer": "x </think> y"}]))
    first = project.run("--budget=4096", "--think-samples=4")
    again = project.run(
        "--budget=4096", "--think-samples=4", f"--think-model={first.folder}/records.jsonl"
    )
    assert [r["answer"] for r in again.records.values()] == [
        r["answer"] for r in first.records.values()
    ]


def test_every_sample_is_drawn_alike_unless_the_temperature_is_0(project):
    def thoughts(*options):
        records = project.run("--budget=4096", "--think-samples=2", *options).records
        return [[r["tokens"] for key, r in records.items() if key[1:] == (4096, n)] for n in (0, 1)]

    project.sums()
    sampled, greedy = thoughts(), thoughts("--think-temperature=0")
    assert greedy[0] == greedy[1] != sampled[0] != sampled[1]
    assert thoughts() == sampled
    assert thoughts("--think-seed=1")[0] != sampled[0]


@pytest.mark.parametrize("selection", [(), ("-k", "000 or 001")])
def test_a_resumed_run_never_mixes_old_verdicts_with_new(project, selection):
    project.sums(count=20, body="budgeted_model.ask(task.prompt)\nassert False")
    folder = project.run("--budget=256").folder
    project.sums(count=20, body="budgeted_model.ask(task.prompt)")
    run = project.run(
        f"--think-resume={folder}", "--budget=1024", *selection, status=len(selection) // 2
    )
    assert len(run.records) == (6 if selection else 60)
    assert all(record["hidden_pass"] for record in run.records.values())
    assert ("36 records of tests that were not selected" in run.text) == bool(selection)
    whole = project.run(f"--think-resume={folder}")
    assert whole.records == project.run("--budget=256,1024").records


def test_a_failed_subtest_is_an_unsolved_task(project):
    project.write(
        "test_sub.py",
        """
        import pytest
        from pytest_thinkbudget import Task

        @pytest.mark.thinkbudget(tasks=[Task(id=n, prompt="?", kind="text") for n in (0, 1)])
        def test_sub(task, budgeted_model, subtests):
            budgeted_model.ask(task.prompt)
            for value in ("0", "0"):
                with subtests.test("is the first", value=value):
                    assert task.id == value
        """,
    )
    records = project.run("--budget=0").records
    assert {task: r["hidden_pass"] for (task, _, _), r in records.items()} == {
        "0": True,
        "1": False,
    }


@pytest.mark.parametrize("workers", ["0", "1"])
def test_an_unmet_gate_shows_in_every_file(project, workers):
    project.sums()
    gates = ("--think-require=fixed:0 tokens<=1", "--think-require=fixed:0 tokens>=1")
    run = project.run(*gates, "--junitxml=out.xml", "-n", workers, status=1)
    assert [gate["passed"] for gate in run.summary["gates"]] == [False, True]
    for name in ("summary.md", "report.html"):
        assert "NOT MET" in (run.folder / name).read_text()
    suite = ElementTree.parse(project.path / "out.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("14", "1")
    assert "NOT MET: fixed:0 tokens<=1" in suite.find("testcase/failure").text


@pytest.mark.parametrize("workers", ["0", "1"])
def test_a_project_keeps_its_own_budget_option_and_grade_fixture(project, workers):
    project.write(
        "conftest.py",
        """
        import pytest

        def pytest_addoption(parser):
            parser.addoption("--budget", default="ours")

        @pytest.fixture
        def grade():
            return "A"
        """,
    )
    project.write(
        "test_own.py", "def test_own(request): assert request.config.option.budget == '$5'"
    )
    project.write("a.tasks.csv", "prompt,answer\nWhat is 2 + 2?,4\n")
    run = project.run("--budget=$5", "--think-budget=64", "-n", workers)
    assert load_run([run.folder]).info.budgets == [0, 64]
    assert len(run.records) == 2
