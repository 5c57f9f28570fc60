"""Records and run folders made to order, for the tests of everything that reads them."""

import math
import random

from pytest_thinkbudget import codec
from pytest_thinkbudget.analysis.replay import SuiteReplay
from pytest_thinkbudget.budgets import as_budget
from pytest_thinkbudget.engine.settings import ModelInfo, Settings
from pytest_thinkbudget.records.reading import Run
from pytest_thinkbudget.records.record import GradedProbe, Record
from pytest_thinkbudget.records.run_info import RunInfo


def record(task="t", budget=0, right=True, **fields):
    thinking = fields.pop("think_tokens", 900 if budget == "unlimited" else budget)
    usual = {
        "suite": "s",
        "tokens": (thinking or 0) + 10,
        "finish": "stop" if budget in (0, "unlimited") else "forced",
        "visible_pass": right,
        "answer": "an answer",
    }
    return Record(
        task=str(task),
        budget=as_budget(budget),
        hidden_pass=right,
        think_tokens=thinking,
        **usual | fields,
    )


def sweep(right_by_budget, tasks=40, **fields):
    """At each budget, the given number of the first tasks are right."""
    return [
        record(f"{task:03}", budget, task < right, **fields)
        for budget, right in right_by_budget.items()
        for task in range(tasks)
    ]


def noisy_sweep(budgets, tasks, samples=1, seed=0, **fields):
    """Thinking helps, some answers pass only the visible test, and wrong ones look unsure."""
    chance = random.Random(seed)
    records = []
    for task in range(tasks):
        for budget in budgets:
            for sample in range(samples):
                right = chance.random() < (0.6 if budget == 0 else 0.9)
                signals = {
                    "visible_pass": right or chance.random() < 0.5,
                    "behaviour": ("right" if right else str(chance.random()),),
                    "mean_logprob": chance.gauss(-0.2 if right else -0.8, 0.1),
                }
                records.append(
                    record(f"{task:03}", budget, right, sample=sample, **signals | fields)
                )
    return records


def probe(at, right, chance, extracted="7", **fields):
    figures = {"tokens": 5, "mean_logprob": math.log(chance)} | fields
    return GradedProbe(at=at, hidden_pass=right, extracted=extracted, **figures)


def probed_sweep(tasks=40, extracted="7", start=None, **fields):
    """Each thought of 1,000 tokens is wrong and fairly sure at 100, and right from 400 on."""
    probes = (
        probe(100, False, 0.96, "wrong", answer=start),
        probe(400, True, 0.985, extracted),
        probe(800, True, 1.0, extracted),
    )
    fields = {"visible_pass": None, "extracted": extracted} | fields
    return sweep({0: tasks // 4}, tasks, **fields) + sweep(
        {1000: tasks}, tasks, probes=probes, **fields
    )


def decide(policy, records, samples=1, rotation=0):
    """What the policy commits on the one task of these records, and its bill."""
    return SuiteReplay(records, samples)._run(policy, records[0].task, rotation)


def info(**fields):
    usual = {
        "model": ModelInfo(name="m", backend="llama.cpp", sha256="1"),
        "settings": Settings(),
        "missing_records": 0,
    }
    budgets = [as_budget(each) for each in fields.pop("budgets", ())]
    return RunInfo(**usual | fields, budgets=budgets)


def run_of(records, **fields):
    return Run(records, info(**fields))


def write_records(path, records):
    path.write_bytes(b"".join(codec.encode(each) + b"\n" for each in records))
    return path


def write_run(folder, records, **fields):
    folder.mkdir()
    write_records(folder / "records.jsonl", records)
    (folder / "run.json").write_bytes(codec.encode(info(**fields)))
    return folder
