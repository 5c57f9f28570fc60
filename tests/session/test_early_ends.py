"""A run that ends early holds whole tasks, from the start of each suite."""

import json
import signal
from collections import Counter

import pytest
from projects import IN_ORDER, wait_for
from stand_in_servers import Vllm

TWO_SUITES = """
import pytest
from pytest_thinkbudget import Task

def tasks(runaway):
    lengths = [900 if n == runaway else 5 for n in range(40)]
    return [Task(id=n, prompt=f"think {k} ({n})", answer=5) for n, k in enumerate(lengths)]

@pytest.mark.thinkbudget(tasks=tasks(runaway=3))
def test_first(task, budgeted_model, grade):
    assert grade(task, budgeted_model.ask(task.prompt)).hidden_pass

@pytest.mark.thinkbudget(tasks=tasks(runaway=6))
def test_second(task, budgeted_model, grade):
    assert grade(task, budgeted_model.ask(task.prompt)).hidden_pass
"""


class SlowToThink(Vllm):
    """A long thought hangs until `is_slow` is cleared."""

    is_slow = True

    def next_fault(self, body):
        super().next_fault(body)
        return "stall" if self.is_slow and self.prompt_text(body).count("~") > 30 else None


@pytest.fixture
def server(project):
    project.write("test_two.py", TWO_SUITES)
    server = SlowToThink()
    yield server
    server.stop()


def records_by_task(run):
    return Counter((row["suite"], row["task"]) for row in map(json.loads, run.lines))


def first_tasks(first, second):
    counts = {"first": first, "second": second}
    return {(suite, str(n)): 2 for suite, count in counts.items() for n in range(count)}


@pytest.mark.parametrize("workers", ["0", "2"])
def test_the_clock_ends_a_run_at_each_suites_first_unfinished_task(project, server, workers):
    run = project.run(
        f"--think-model={server.url}", "--budget=64", IN_ORDER, "--think-time=12s", "-n", workers
    )
    assert records_by_task(run) == first_tasks(3, 6)
    assert '"first","39"' in (run.folder / "replies.jsonl").read_text(), "later ones did finish"
    assert "The time limit ended the run" in run.text
    assert [suite["tasks"] for suite in run.summary["suites"]] == [3, 6, 9]
    assert server.hung_up.wait(10)

    server.is_slow = False
    resumed = project.run(f"--think-resume={run.folder}")
    assert records_by_task(resumed) == first_tasks(40, 40)
    assert resumed.info["sittings"][1]["generated_tokens"] <= 2 * (64 + 8)


def test_ctrl_c_leaves_a_like_part_of_each_suite(project, server):
    process, folder = project.start(f"--think-model={server.url}", "--budget=64", IN_ORDER)
    records = folder / "records.jsonl"
    wait_for(lambda: records.exists() and records.read_text().count("\n") == 12)
    process.send_signal(signal.SIGINT)
    assert records_by_task(project.finish(process, folder)) == first_tasks(3, 3)


def test_slow_tests_stop_too_and_a_run_with_time_to_spare_is_whole(project):
    project.sums(count=200, body="budgeted_model.ask(task.prompt)\ntime.sleep(0.2)")
    run = project.run("--think-time=5s", "--think-limit=all", "--think-live=fixed:0")
    assert len(run.lines) % 2 == 0
    assert len(run.lines) < 30
    project.sums(count=2)
    assert project.run("--think-time=1h").info["missing_records"] == 0


def test_a_time_needs_its_unit(project):
    project.sums()
    assert "as in 90s, 20m or 1.5h" in project.run("--think-time=20", status=4).text
