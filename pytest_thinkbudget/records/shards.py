"""Joins the parts of one run that were made apart."""

from collections.abc import Iterable
from itertools import combinations
from pathlib import Path

import msgspec

from pytest_thinkbudget.engine.settings import REPLY_SETTINGS, ModelInfo, Sampling
from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.records.record import Record, RecordKey
from pytest_thinkbudget.records.run_info import RunInfo, SuiteInfo

# Two records of one reply may differ in time and energy, but in none of these.
_RESULT_FIELDS = ("hidden_pass", "visible_pass", "tokens", "think_tokens", "finish", "answer")


def add_record(records: dict[RecordKey, Record], record: Record) -> None:
    """Keeps the first of two equal records, so that overlapping shards count a task once."""
    first = records.setdefault(record.key, record)
    if first is record:
        return
    for name in _RESULT_FIELDS:
        if getattr(first, name) != getattr(record, name):
            raise ThinkBudgetError(
                f"task {record.task!r} of suite {record.suite!r} at budget {record.budget}, sample "
                f"{record.sample}, conflicts with an earlier record: `{name}` differs. Remove one, "
                "give repeats their own `sample`, or use `pytest-thinkbudget compare` for two runs."
            )


def merge_infos(infos: dict[Path, RunInfo], notes: list[str]) -> RunInfo:
    for (first_path, first), (second_path, second) in combinations(infos.items(), 2):
        if reason := difference(first, second):
            raise ThinkBudgetError(
                f"{first_path} and {second_path} are not shards of one run: {reason}. "
                "Report them separately, or use `pytest-thinkbudget compare`."
            )
    shards = list(infos.values())
    missing = [shard.missing_records for shard in shards]
    live = [shard.live for shard in shards if shard.live]
    if len(live) > 1:
        notes.append("Live passes are not merged. Each shard's own report shows them.")
    if len({shard.price for shard in shards}) > 1:
        notes.append(
            "The shards have different prices. The first one's is used, unless --price is given."
        )
    names = dict.fromkeys(name for shard in shards for name in shard.suites)
    return msgspec.structs.replace(
        shards[0],
        budgets=sorted({budget for shard in shards for budget in shard.budgets}),
        samples=min(shard.samples for shard in shards),
        policies=list(dict.fromkeys(spec for shard in shards for spec in shard.policies)),
        suites={
            name: _merge_suite([shard.suites[name] for shard in shards if name in shard.suites])
            for name in names
        },
        missing_records=None if None in missing else sum(filter(None, missing)),
        sessions=[session for shard in shards for session in shard.sessions],
        live=live[0] if len(live) == 1 else [],
    )


def changed_tasks(first: RunInfo, second: RunInfo) -> list[tuple[str, str]]:
    """The suites and ids of the tasks that both runs have, with another prompt or other tests."""
    return [
        (name, task)
        for name, suite in first.suites.items()
        if name in second.suites
        for task, digest in suite.task_hashes.items()
        if second.suites[name].task_hashes.get(task, digest) != digest
    ]


def model_difference(first: ModelInfo, second: ModelInfo) -> str | None:
    # A file may be renamed, so its hash decides where both have one.
    identity = "sha256" if first.sha256 and second.sha256 else "name"
    if change := _first_difference("model", first, second, (identity, "simulated")):
        return change
    for mode in sorted(first.sent.keys() & second.sent.keys()):
        ours, theirs = first.sent[mode], second.sent[mode]
        if _without_values(ours) != _without_values(theirs):
            return (
                f"with thinking {mode} its server is sent {ours} in one and {theirs} in the other"
            )
    return None


def _without_values(sent: dict[str, object]) -> dict[str, object]:
    """Those of sampling are settings, and are compared as such."""
    return {name: None if name in (*Sampling._fields, "seed") else x for name, x in sent.items()}


def difference(first: RunInfo, second: RunInfo) -> str | None:
    """Why two runs cannot be parts of one, if they cannot."""
    # `sure` would run every unprobed thought to its end, and seem to save less than it does.
    names = (*REPLY_SETTINGS, "probes")
    reason = _first_difference("settings", first.settings, second.settings, names)
    if reason := model_difference(first.model, second.model) or reason:
        return reason
    if changed := changed_tasks(first, second):
        suite, task = changed[0]
        return f"task {task!r} of suite {suite!r} has another prompt or other tests"
    return None


def _first_difference(part: str, first: object, second: object, names: Iterable[str]) -> str | None:
    for name in names:
        if (ours := getattr(first, name)) != (theirs := getattr(second, name)):
            return f"{part}.{name} is {ours!r:.80} in one and {theirs!r:.80} in the other"
    return None


def _merge_suite(parts: list[SuiteInfo]) -> SuiteInfo:
    ran = [part for part in parts if not part.skipped]
    hashes = {task: digest for part in parts for task, digest in part.task_hashes.items()}
    return msgspec.structs.replace((ran or parts)[0], task_hashes=hashes)
