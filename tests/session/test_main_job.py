"""`pytest --budget` on the stub, and pytest's own options around it."""

import json
import os
import pty
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from projects import CHECKOUT, IN_ORDER, SHORT_REPLIES, STARTER

from pytest_thinkbudget.session.progress import seconds_left


def test_the_main_job_records_each_task_and_prints_the_replays(project):
    (project.path / "empty").mkdir()
    run = project.run(CHECKOUT / "suites", "--budget", "1024", "--think-data=empty")
    assert {budget for _, budget, _ in run.records} == {0, 1024}
    assert len(run.lines) == len(run.records) >= 80
    assert all(record["simulated"] and record["joules"] > 0 for record in run.records.values())
    for words in ("SIMULATED", "escalate:0,1024", "not deployable", "unsolved", "why): gsm8k"):
        assert words in run.output
    row = next(row for row in run.summary["policies"] if row["policy"] == "fixed:1024")
    passes = [record["hidden_pass"] for key, record in run.records.items() if key[1] == 1024]
    assert row["accuracy"] == pytest.approx(sum(passes) / len(passes))
    assert (run.info["format"], run.info["missing_records"]) == (2, 0)
    assert (run.folder / "report.html").is_file()


def test_xdist_gives_the_same_records_from_one_engine(project):
    arguments = (STARTER, "--budget=64,256,unlimited", "--think-samples=2", "--think-limit=20")
    alone, shared = project.run(*arguments), project.run(*arguments, "-n", "2")
    assert sorted(shared.lines) == sorted(alone.lines)
    [ours], [theirs] = alone.info["sittings"], shared.info["sittings"]
    assert ours["generated_tokens"] == theirs["generated_tokens"]
    assert ours["generated_tokens"] < sum(record["tokens"] for record in alone.records.values())


def test_the_stub_gains_from_thinking_runs_away_and_fools_the_visible_test(project):
    records = project.run(STARTER, "--budget=unlimited", "--think-samples=3").records

    def solved(budget):
        return sum(record["hidden_pass"] for key, record in records.items() if key[1] == budget)

    assert solved("unlimited") > solved(0)
    assert any(r["finish"] == "cut_off" and not r["answer"] for r in records.values())
    assert any(r["visible_pass"] and not r["hidden_pass"] for r in records.values())
    assert len({record["think_tokens"] for record in records.values()}) > 20


def test_k_reaches_every_task_and_the_limit_counts_after_it(project):
    project.sums(count=150)
    run = project.run("-k", "14 and not 014", "--think-limit=first:3")
    assert sorted({task for task, _, _ in run.records}) == ["114", "140", "141"]
    assert "sums 3 of 150" in run.output
    assert list(project.run("test_sums.py::test_sums[149-budget1024]").records) == [
        ("149", 1024, 0)
    ]


def test_collect_only_shows_the_ids_and_starts_nothing(project):
    project.sums(count=101)
    run = project.run(
        "--collect-only", "-q", "--think-model=missing.gguf", "--think-limit=first:100"
    )
    assert "test_sums.py::test_sums[099-budget1024]" in run.output
    assert "[100-" not in run.output
    assert not run.folder.exists()


def test_an_unsolved_task_does_not_stop_x_or_come_back_with_lf_but_a_broken_test_does(project):
    body = """
    budgeted_model.ask(task.prompt)
    if task.id == "004" and budget and not os.path.exists("mended"):
        raise KeyError("broken")
    assert False
    """
    project.sums(body=body)
    first = project.run("-x", IN_ORDER, status=1)
    assert "1 failed, 9 unsolved" in first.output
    assert "3 of the selected tests have no record" in first.output
    project.write("mended", "")
    assert list(project.run("--lf").records) == [("004", 1024, 0)]


def test_junit_carries_the_figures_and_shows_unsolved_as_no_failure(project):
    project.sums(count=10)
    run = project.run("--junitxml=out.xml", "-n", "2")
    suite = ElementTree.parse(project.path / "out.xml").find("testsuite")
    unsolved = sum(not record["hidden_pass"] for record in run.records.values())
    assert (suite.get("failures"), suite.get("skipped")) == ("0", str(unsolved))
    case = suite.find("testcase[@name='test_sums[003-budget1024]']")
    properties = {each.get("name"): each.get("value") for each in case.iter("property")}
    assert properties["tokens"] == str(run.records["003", 1024, 0]["tokens"])
    assert (properties["simulated"], properties["visible_pass"]) == ("True", "null")


def test_timeout_counts_a_tests_own_time_and_not_its_wait_for_the_engine(project):
    body = """
    import psutil, threading
    if task.id == "000":
        [engine] = psutil.Process().children()
        engine.suspend()
        threading.Timer(3, engine.resume).start()
    budgeted_model.ask(task.prompt)
    if task.id == "001":
        time.sleep(60)
    """
    project.sums(count=2, body=body)
    run = project.finish(*project.start(IN_ORDER, "--timeout=2", "--budget=0"))
    assert (run.status, list(run.records)) == (1, [("000", 0, 0)])
    assert "Timeout" in run.output


def test_a_record_sums_a_tests_calls_and_the_meter_agrees(project):
    body = """
    first = budgeted_model.ask(task.prompt)
    with energy_meter.measure() as block:
        second = budgeted_model.ask(f"Is this right? {first.answer}")
    seen = [first.tokens + second.tokens, energy_meter.joules, block.joules, second.cost.joules]
    open(f"{task.id}-{budget}", "w").write(str(seen))
    assert grade(task, first).hidden_pass
    """
    project.sums(count=3, body=body)
    for (task, budget, _), record in project.run().records.items():
        tokens, joules, block, second = json.loads((project.path / f"{task}-{budget}").read_text())
        assert (record["calls"], record["tokens"], record["joules"]) == (2, tokens, joules)
        assert second <= block < joules


def test_a_test_that_wraps_the_prompt_is_decoded_ahead_without_waste(project):
    project.sums(count=30, body='budgeted_model.ask(f"Be brief. {task.prompt} Go.")')
    run = project.run("--think-probes=false")
    [session] = run.info["sittings"]
    assert session["generated_tokens"] == sum(record["tokens"] for record in run.records.values())


def test_a_tests_own_parameters_make_a_suite_each(project):
    project.write(
        "test_words.py",
        """
        import pytest
        from pytest_thinkbudget import Task

        @pytest.mark.parametrize("tone", ["Please", "Now"])
        @pytest.mark.thinkbudget(tasks=[Task(id="é", prompt="2 + 2?", answer=4)])
        def test_words(tone, task, budgeted_model):
            assert "4" in budgeted_model.ask(f"{tone}: {task.prompt}").answer
        """,
    )
    run = project.run()
    assert {json.loads(line)["suite"] for line in run.lines} == {"words[Please]", "words[Now]"}


def test_a_reply_cut_off_in_its_thought_is_unsolved_whatever_the_test_asserts(project):
    project.sums(count=1, body='assert "sorry" not in budgeted_model.ask(task.prompt).answer')
    records = project.run("--budget=unlimited", "--think-thought-limit=5").records
    assert [record["hidden_pass"] for record in records.values()] == [True, False]


def test_skipped_tests_are_not_missing_records(project):
    body = 'budget or pytest.skip("not off")\nbudgeted_model.ask(task.prompt)'
    project.sums(count=2, body=body)
    assert sorted(project.run().records) == [("000", 1024, 0), ("001", 1024, 0)]


def test_a_task_file_needs_no_python_and_runs_once_beside_a_test_that_loads_it(project):
    project.write(
        "support.tasks.csv", "id,prompt,answer\na,What is 2+2?,4\nb,Capital of Peru?,Lima\n"
    )
    run = project.run("support.tasks.csv", "--budget", "512", "-v")
    assert "support.tasks.csv::test_support[a-budget512]" in run.output
    shutil.copytree(CHECKOUT / "fixtures", project.path / "fixtures")
    (project.path / "suites").mkdir()
    shutil.copy(CHECKOUT / "suites" / "test_starter.py", project.path / "suites")
    assert len(project.run("--think-limit=2").lines) == 8


def test_ini_keys_apply_and_the_command_line_wins(project):
    project.sums()
    ini = "[pytest]\nthink_budget = 16,32\nthink_limit = 2\nthink_policy = escalate:0,64\n"
    project.write("pytest.ini", ini + "think_answer_limit = 99\n")
    run = project.run("--think-limit=first:1")
    assert sorted(run.records) == [("000", budget, 0) for budget in (0, 16, 32, 64)]
    assert run.info["settings"]["answer_limit"] == 99


def test_runs_land_in_reports_and_never_in_one_folder(project):
    project.sums(count=1)
    for _ in range(2):
        subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=project.path, check=True)
    assert len(list(project.path.glob("reports/*-stub*/records.jsonl"))) == 2


@pytest.mark.parametrize(
    ("gate", "status"),
    [("fixed:256 accuracy>=0.1", 0), ("fixed:0 tokens<=1", 1), ("other fixed:0 accuracy>=0", 1)],
)
def test_a_gate_decides_the_exit_status_and_gets_the_budget_that_it_needs(project, gate, status):
    project.sums()
    assert ("NOT MET" in project.run("--think-require", gate, status=status).output) == bool(status)


def test_a_gate_fails_when_nothing_ran(project):
    (project.path / "empty").mkdir()
    suite = CHECKOUT / "suites" / "test_mbpp.py"
    run = project.run(suite, "--think-data=empty", "--think-require=fixed:0 accuracy>=0", status=1)
    assert "NOT MET" in run.output


def test_an_unrelated_suite_is_left_alone_and_pays_for_no_import(project):
    project.write(
        "test_other.py",
        """
        import sys, pytest

        @pytest.fixture
        def grade(): return "A"

        @pytest.mark.parametrize("task, budget", [(1, 2)])
        def test_other(task, budget, grade):
            assert not {"msgspec", "numpy", "pytest_thinkbudget.errors"} & set(sys.modules)
        """,
    )
    for arguments in ([], ["-n", "1"]):
        command = [sys.executable, "-m", "pytest", *arguments]
        subprocess.run(command, cwd=project.path, check=True)
    assert not (project.path / "reports").exists()


@pytest.mark.parametrize("architecture", ["llama", "qwen35"])
def test_a_gguf_file_runs_through_the_plugin(project, tiny_model, architecture):
    project.sums()
    model = f"--think-model={tiny_model(architecture)}"
    run = project.run(model, "--budget=4,16,unlimited", "--think-meter=none", *SHORT_REPLIES)
    assert len(run.records) == 24
    assert "SIMULATED" not in run.output
    assert all(not r["simulated"] and r["joules"] is None for r in run.records.values())
    assert len(run.info["model"]["sha256"]) == 64


def test_progress_shows_on_a_terminal_while_a_test_waits(project):
    body = """
    import psutil, threading
    [engine] = psutil.Process().children()
    engine.suspend()
    threading.Timer(3.5, engine.resume).start()
    budgeted_model.ask(task.prompt)
    """
    project.sums(count=1, body=body)
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "pytest", "--budget=0"]
    environment = {**os.environ, "TERM": "xterm"}
    subprocess.run(command, cwd=project.path, stderr=theirs, env=environment, check=True)
    assert b"0 of 1 replies" in os.read(ours, 65536)


def test_time_left_rests_on_a_guess_at_first_and_on_the_pace_later():
    assert seconds_left(60, done=0, owed=45, guessed_times=9) == 540
    assert seconds_left(60, done=5000, owed=5000, guessed_times=9) == pytest.approx(60, rel=0.12)


@pytest.mark.parametrize(
    "prompt",
    [
        'f"Think for {budget} tokens. {task.prompt}"',
        'f"At {budgeted_model.budget}: {task.prompt.upper()}"',
        'f"Think hard. {task.prompt}" if budget else f"Be quick. {task.prompt}"',
        'f"Be brief. {task.prompt}"',
    ],
)
def test_a_prompt_is_decoded_only_at_the_budgets_that_ask_it_and_thinks_once(project, prompt):
    project.sums(count=20, body=f"budgeted_model.ask({prompt})")
    run = project.run("--budget=32,64,128", "--think-probes=false")
    entries = list(map(json.loads, (run.folder / "replies.jsonl").read_text().splitlines()))
    assert len(entries) == len(run.records) == 80
    thoughts = {}
    for entry in entries:
        thoughts[entry["prompt"]] = max(
            thoughts.get(entry["prompt"], 0), entry["reply"]["think_tokens"]
        )
    answers = sum(record["tokens"] - record["think_tokens"] for record in run.records.values())
    assert run.info["sittings"][0]["generated_tokens"] <= sum(thoughts.values()) + answers
