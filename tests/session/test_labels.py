import json

from pytest_thinkbudget import Thinker

TICKETS = "id,prompt,answer\n" + "".join(
    f"{at},Ticket {at}?,{queue}\n" for at, queue in enumerate(["late_parcel", "refund"] * 3)
)


def test_the_commonest_confusion_is_named(project):
    project.write("tickets.tasks.csv", TICKETS)
    answers = ["[Refund]", "refund", "Refund.", "Queue: refund", "Late parcel", "late-parcel"]
    replies = [
        {"suite": "tickets", "task": str(at), "budget": 0, "tokens": 3, "answer": answer}
        | {"finish": "stop", "hidden_pass": False}
        for at, answer in enumerate(answers)
    ]
    project.write("replies.jsonl", "".join(f"{json.dumps(each)}\n" for each in replies))
    run = project.run("--think-model=replies.jsonl", "--budget=0")
    assert "2 labels" in run.text
    assert "2 late_parcel taken for refund" in run.text
    assert "1 refund taken for late_parcel" in run.text


def test_a_served_answer_is_read_with_the_runs_labels(project):
    project.write("tickets.tasks.csv", TICKETS)
    run = project.run("--budget=64")
    with Thinker.from_run(run.folder, policy="sure:0.9/64") as thinker:
        question = thinker._request("Ticket 9?", None, {}, streams=False).question
    assert question.read("<Late Parcel>") == "late_parcel"
