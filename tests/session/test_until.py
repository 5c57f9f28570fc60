"""--think-until settled, on the stub."""

UNTIL = ("--budget=256", "--think-until=settled", "--think-margin=10")


def advice(run):
    return run.summary["suites"][0]["recommendation"]


def test_a_run_ends_by_itself_at_the_same_task_with_any_workers(project):
    project.sums(count=400)
    run = project.run(*UNTIL, "--think-require=advice settled")
    assert advice(run)["settled"]
    assert run.summary["incomplete"] is None
    assert 0 < run.summary["suites"][0]["tasks"] < 400
    assert project.run(*UNTIL, "-n", "2").records == run.records

    records = run.records
    again = project.run(f"--think-resume={run.folder}")
    assert (again.records, again.info["sittings"][1]["generated_tokens"]) == (records, 0)
    longer = project.run(f"--think-resume={run.folder}", "--think-until=end", "--think-limit=300")
    assert longer.summary["suites"][0]["tasks"] == 300


def test_a_resumed_run_first_gives_its_stored_tasks_a_new_budget(project):
    project.sums(count=400)
    folder = project.run("--budget=0", "--think-limit=150").folder
    [suite, _] = project.run(*UNTIL, f"--think-resume={folder}").summary["suites"]
    assert (suite["left_out"], suite["recommendation"]["settled"]) == (0, True)
    assert suite["tasks"] >= 150


def test_a_suite_that_is_too_short_says_so_early(project):
    project.sums(count=14)
    run = project.run("--budget=512,1024", "--think-until=settled", "--think-margin=1")
    assert "sums may not settle: after 10 tasks" in run.text
    assert (advice(run)["settled"], len(run.records)) == (False, 42)
