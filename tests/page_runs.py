"""Small run folders for the tests of report.html."""

import random

from made_records import write_records

from pytest_thinkbudget import codec
from pytest_thinkbudget.analysis.summarizing import summarize
from pytest_thinkbudget.budgets import as_budget
from pytest_thinkbudget.engine.jobs import Job, Reply
from pytest_thinkbudget.engine.settings import ModelInfo, Settings
from pytest_thinkbudget.records.journal import Entry, Journal, ThoughtKey
from pytest_thinkbudget.records.reading import load_run
from pytest_thinkbudget.records.record import Record
from pytest_thinkbudget.records.run_info import RunInfo
from pytest_thinkbudget.reports.page import write_page


def record(task="1", budget=0, solved=True, **fields):
    usual = {"suite": "sums", "tokens": 50, "finish": "stop", "answer": "42"}
    return Record(task=task, budget=as_budget(budget), **usual | {"hidden_pass": solved} | fields)


def entry(record, thought="", prompt="What is it?", **fields):
    job = Job(suite=record.suite, task=record.task, sample=record.sample, prompt=prompt, budgets=())
    copied = ("answer", "finish", "tokens", "think_tokens")
    reply = Reply(thought=thought, **{name: getattr(record, name) for name in copied} | fields)
    return Entry(key=ThoughtKey.of(job), budget=record.budget, prompt=prompt, reply=reply)


def sweep(suite="sums", tasks=40, budgets=(0, 256, 1024), **fields):
    """Seeded records with a visible test, on which more thought does better."""
    chance = random.Random(suite)
    records = []
    for task in range(tasks):
        difficulty = chance.random()
        for step, budget in enumerate(budgets, 1):
            solved = difficulty < 0.9 * step / len(budgets)
            tokens = budget + chance.randint(40, 90)
            figures = {"tokens": tokens, "think_tokens": budget, "joules": tokens / 8}
            figures |= {"suite": suite, "visible_pass": solved or task % 4 == 0}
            records.append(record(f"{task:03}", budget, solved, **figures | fields))
    return records


def write_run(folder, records, entries=None, **info):
    usual = {"model": ModelInfo(name="tiny", backend="llama.cpp"), "settings": Settings()}
    folder.mkdir(exist_ok=True)
    (folder / "run.json").write_bytes(
        codec.encode(RunInfo(**usual | {"missing_records": 0} | info))
    )
    write_records(folder / "records.jsonl", records)
    if entries is not None:
        journal = Journal(folder)
        for each in entries:
            journal.add(each)
        journal.close()
    return folder


def write_report(folder, source=None, specs=(), **options):
    run = load_run([source or folder])
    summary = summarize(run, specs, **options)
    write_page(folder, run, summary)
    return summary
