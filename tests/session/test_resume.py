import json
import random
import time

import pytest
from projects import IN_ORDER, SHORT_REPLIES, wait_for

from pytest_thinkbudget.cli import main

SWEEP = ("--budget=64,256,unlimited", "--think-samples=2")


def test_a_run_killed_twenty_times_ends_with_the_records_of_an_unbroken_one(project):
    body = """
    time.sleep(float(os.environ.get("PAUSE", 0)))
    assert grade(task, budgeted_model.ask(task.prompt)).hidden_pass
    """
    project.sums(count=60, body=body)
    unbroken = project.run(*SWEEP)
    chance, folder = random.Random(0), project.path / "killed"
    folder.mkdir()

    def written():
        return sum(file.stat().st_size for file in folder.glob("*.json*") if file.name[0] != ".")

    for _ in range(20):
        before = written()
        process, _ = project.start(*SWEEP, f"--think-resume={folder}", env={"PAUSE": "0.01"})
        wait_for(lambda: written() != before)  # noqa: B023
        time.sleep(chance.uniform(0, 0.15))
        process.kill()
        assert project.finish(process, folder).status == -9
    assert sorted(project.run(f"--think-resume={folder}").lines) == sorted(unbroken.lines)


def test_lost_and_torn_lines_are_made_again_from_the_thoughts_that_are_left(project):
    project.sums(count=20)
    run = project.run(*SWEEP)
    expected = sorted(run.lines)
    records, replies = run.folder / "records.jsonl", run.folder / "replies.jsonl"
    records.write_bytes(records.read_bytes()[:3000])
    kept = random.Random(0).sample(replies.read_bytes().splitlines(keepends=True), 80)
    replies.write_bytes(b"".join(kept)[:-20])
    assert sorted(project.run(f"--think-resume={run.folder}", "-n", "2").lines) == expected


def test_a_run_is_extended_with_tasks_and_budgets_from_its_stored_thoughts(project, tiny_model):
    project.sums(count=8)
    model = (f"--think-model={tiny_model('qwen35')}", *SHORT_REPLIES)
    whole = project.run(*model, "--budget=3,12,40")
    folder = project.run(*model, "--budget=12", "--think-limit=5").folder
    extended = project.run(f"--think-resume={folder}", "--budget=3,40", "--think-limit=all")

    def replies(run):
        return {
            key: (r["tokens"], r["think_tokens"], r["answer"]) for key, r in run.records.items()
        }

    assert replies(extended) == replies(whole)
    generated = [each["generated_tokens"] for each in extended.info["sittings"]]
    assert sum(generated) == whole.info["sittings"][0]["generated_tokens"]


def test_finished_replies_are_not_decoded_again(project, tiny_model):
    project.sums()
    run = project.run(f"--think-model={tiny_model('llama')}", "--budget=8", *SHORT_REPLIES)
    expected = run.records
    (run.folder / "records.jsonl").write_text("")
    resumed = project.run(f"--think-resume={run.folder}")
    assert resumed.records == expected
    assert resumed.info["sittings"][1]["generated_tokens"] == 0


@pytest.mark.parametrize(
    ("arguments", "edit", "named"),
    [
        (["--think-temperature=0.9"], ("", ""), "temperature"),
        (["--think-system=Be brief."], ("", ""), "system"),
        (["--think-model=run1/records.jsonl"], ("", ""), "model"),
        ([], ("answer=n + 1", "answer=n + 2"), "task '000'"),
        ([], ("ask(task.prompt)", "ask(task.prompt + '!')"), "asks another prompt"),
    ],
)
def test_a_change_is_refused_by_name(project, arguments, edit, named):
    test = project.sums()
    first = project.run("--think-limit=first:3")
    lines = first.lines
    test.write_text(test.read_text().replace(*edit))
    resume = (f"--think-resume={first.folder}", "--think-limit=first:6", *arguments)
    run = project.finish(*project.start(*resume))
    assert run.status != 0
    assert named in run.text.partition("cannot be resumed")[2]
    assert run.lines == lines


def test_a_part_of_an_unfinished_run_does_not_make_it_whole(project):
    project.sums(body='assert task.id != "002"\nbudgeted_model.ask(task.prompt)')
    folder = project.run("-x", IN_ORDER, status=1).folder
    assert project.run(f"--think-resume={folder}", "-k", "005").info["missing_records"] == 6


def test_recorded_replies_are_graded_afresh(project):
    project.sums(count=2)
    rows = [
        {"task": "000", "answer": "<think>2</think>1", "finish": "stop", "hidden_pass": False},
        {"task": "001", "answer": "2", "finish": "cut_off", "think_tokens": 9, "hidden_pass": True},
    ]
    common = {"suite": "sums", "budget": 0, "tokens": 9}
    project.write("old.jsonl", "".join(json.dumps(common | row) + "\n" for row in rows))
    run = project.run("--think-model=old.jsonl", "--budget=0")
    seen = [(r["answer"], r["hidden_pass"], r["joules"]) for r in run.records.values()]
    assert seen == [("1", True, None), ("", False, None)]
    assert "no replies at budget 1024" in project.run("--think-model=old.jsonl", status=4).text


def test_deleted_tasks_do_not_count_and_come_back_for_nothing(project):
    project.sums(count=30)
    whole = project.run("--budget=64")
    records = whole.records
    project.sums(count=15)
    fresh, resumed = project.run("--budget=64"), project.run(f"--think-resume={whole.folder}")
    assert resumed.summary["policies"] == fresh.summary["policies"]
    assert len((whole.folder / "deleted.jsonl").read_text().splitlines()) == 30
    project.sums(count=30)
    again = project.run(f"--think-resume={whole.folder}")
    assert again.records == records
    assert again.info["sittings"][-1]["generated_tokens"] == 0


def test_a_report_written_anew_keeps_the_runs_gates(project):
    project.sums()
    run = project.run("--budget=0", "--think-require=fixed:0 tokens<1", status=1)
    assert main(["report", str(run.folder), f"--out={run.folder}"]) == 0
    assert "NOT MET" in (run.folder / "summary.md").read_text()
