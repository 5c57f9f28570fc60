"""Whole pytest runs, metered by a folder whose counters another process advances."""

import time

import fake_powercap
import pytest
from fake_powercap import WATTS

PHASES = ("prefill_joules", "thought_joules", "answer_joules")


@pytest.fixture(scope="module")
def rapl(tmp_path_factory):
    with fake_powercap.running(tmp_path_factory.mktemp("sys")) as powercap:
        yield f"--think-meter=rapl:{powercap}"


def energy_of(run):
    [session] = run.info["sittings"]
    return session["energy"]


@pytest.mark.parametrize("workers", ["0", "2"])
def test_the_total_is_true_and_the_shares_add_up_to_it(project, rapl, workers):
    body = """
    with energy_meter.measure() as block:
        time.sleep(0.1)
    if block.joules is None or block.joules <= 0:
        raise RuntimeError(f"the block has {block.joules} J")
    assert grade(task, budgeted_model.ask(task.prompt)).hidden_pass
    """
    project.sums(count=8, body=body)
    started = time.monotonic()
    run = project.run(rapl, "--budget=256", "-n", workers)
    energy = energy_of(run)
    assert 0.8 < energy["seconds"] < time.monotonic() - started
    assert energy["total_joules"] == pytest.approx(WATTS * energy["seconds"], rel=0.02)
    by_use = energy["joules_by_use"]
    assert by_use.keys() == {"loading", "replies", "blocks", "between"}
    assert sum(by_use.values()) == pytest.approx(energy["total_joules"])
    for idle in (energy["idle_before"], energy["idle_after"]):
        assert idle["watts"] == pytest.approx(WATTS, rel=0.2)
    assert "energy: rapl (package-0, dram)" in run.output
    assert len(run.records) == 16
    for record in run.records.values():
        assert record["joules_basis"] == "shared"
        assert record["batch"] > 1
        assert sum(record[phase] or 0 for phase in PHASES) == pytest.approx(record["joules"])


@pytest.mark.parametrize("workers", ["0", "2"])
def test_replies_made_alone_are_measured_and_no_joule_is_counted_twice(project, rapl, workers):
    project.sums(count=8)
    run = project.run(rapl, "--budget=0", "--think-parallel=1", "-n", workers)
    records = run.records.values()
    assert {(record["joules_basis"], record["batch"]) for record in records} == {("measured", None)}
    # Every record pays for the template's opening tokens, which the engine read only once.
    spent = energy_of(run)["joules_by_use"]["replies"]
    assert sum(record["answer_joules"] for record in records) < spent
    assert spent <= sum(record["joules"] for record in records) * (1 + 1e-9)


def test_grading_is_not_charged_to_replies(project, rapl):
    project.write(
        "test_slow.py",
        """
        import time, pytest
        from pytest_thinkbudget import Task

        def slow_check(answer):
            time.sleep(1)
            return True

        @pytest.mark.thinkbudget(tasks=[Task(id="a", prompt="Hello", hidden=slow_check)])
        def test_slow(task, budgeted_model, grade):
            assert grade(task, budgeted_model.ask(task.prompt)).hidden_pass
        """,
    )
    energy = energy_of(project.run(rapl, "--budget=0"))
    # The check's second, and the two idle checks' half seconds.
    assert energy["joules_by_use"]["between"] > 1.9 * WATTS


def test_the_engine_decodes_nothing_while_a_test_grades(project, rapl):
    project.write(
        "test_pause.py",
        """
        import os, time, pytest
        from pytest_thinkbudget import Task

        def watch_the_journal(answer):
            time.sleep(0.6)  # for finished replies that were waiting for the meter's tick
            before = os.path.getsize("run1/replies.jsonl")
            time.sleep(0.3)
            return os.path.getsize("run1/replies.jsonl") == before

        tasks = [Task(id=n, prompt=f"Hello {n}", hidden=watch_the_journal) for n in range(20000)]

        @pytest.mark.thinkbudget(tasks=tasks)
        def test_pause(task, budgeted_model, grade):
            budgeted_model.ask(task.prompt)
            pytest.exit(f"paused: {grade(task, 'text').hidden_pass}")
        """,
    )
    arguments = (rapl, "--budget=0", "--think-limit=all", "--think-answer-limit=1")
    run = project.run(*arguments, "--think-parallel=1", status=2)
    assert "paused: True" in run.output
    assert len((run.folder / "replies.jsonl").read_text().splitlines()) < 20000


def test_with_no_readable_meter_the_run_goes_on_and_says_why(project):
    project.sums(count=2)
    run = project.run("--think-meter=rapl:nowhere", "--budget=64")
    assert [record["joules"] for record in run.records.values()] == [None] * 4
    assert {row["joules_per_correct"] for row in run.summary["policies"]} == {None}
    assert energy_of(run)["total_joules"] is None
    assert "nowhere has no RAPL package zone" in run.text


def test_an_estimate_is_labelled_wherever_it_appears(project):
    project.sums(count=2)
    run = project.run("--think-meter=watts:65", "--budget=64")
    for record in run.records.values():
        assert record["joules_basis"] == "estimated"
        assert record["joules"] == pytest.approx(65 * record["seconds"])
    assert energy_of(run)["basis"] == "estimated"
    assert "energy: ESTIMATE (65 W" in run.output
    assert "estimate" in (run.folder / "report.html").read_text().lower()
