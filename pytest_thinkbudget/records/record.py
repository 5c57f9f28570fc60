"""One line of records.jsonl: one suite, task, budget and sample."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import asdict

from pytest_thinkbudget.budgets import Budget
from pytest_thinkbudget.energy.figures import Amounts, Basis, add_costs, total_if_known
from pytest_thinkbudget.engine.jobs import Finish, Probe, Reply
from pytest_thinkbudget.grading.verdict import Verdict


class Slot(NamedTuple):
    """Which of a task's replies."""

    budget: Budget
    sample: int


class RecordKey(NamedTuple):
    suite: str
    task: str
    budget: Budget
    sample: int

    @property
    def of_task(self) -> tuple[str, str]:
        return self.suite, self.task

    @property
    def slot(self) -> Slot:
        return Slot(self.budget, self.sample)


class GradedProbe(Probe, frozen=True, kw_only=True):
    hidden_pass: bool


class Record(Amounts, frozen=True, kw_only=True):
    suite: str
    task: str
    budget: Budget
    sample: int = 0
    tokens: int
    think_tokens: int | None = None
    finish: Finish
    visible_pass: bool | None = None
    hidden_pass: bool
    answer: str | None = None
    simulated: bool = False
    calls: int = 1  # replies that the test asked for; counts and costs are their sums
    flags: tuple[str, ...] = ()
    spilled_tokens: int = 0  # of think_tokens, those after the thought was first closed
    timed_out: bool = False
    failure: str | None = None
    unreadable: bool | None = None  # counts as unsolved, though the model may have been right
    mistake: str | None = None
    extracted: str | None = None
    behaviour: tuple[str | None, ...] | None = None
    mean_logprob: float | None = None
    min_logprob: float | None = None
    entropy: float | None = None
    prompt_tokens: int | None = None
    prompt_hash: str | None = None  # of the test's first prompt
    joules_basis: Basis | None = None
    batch: float | None = None
    busy: bool = False
    tags: tuple[str, ...] = ()
    probes: tuple[GradedProbe, ...] | None = None  # on the record of a thought's longest budget

    @property
    def is_false_pass(self) -> bool:
        return self.visible_pass is True and not self.hidden_pass

    @property
    def key(self) -> RecordKey:
        return RecordKey(self.suite, self.task, self.budget, self.sample)


def probed_thoughts(records: Iterable[Record]) -> dict[tuple[str, str, int], Record]:
    """The record that holds each thought's probes, by suite, task and sample."""
    probed = [record for record in records if record.probes is not None]
    probed.sort(key=lambda record: record.budget.tokens)  # A run may have been extended.
    return {(record.suite, record.task, record.sample): record for record in probed}


MAX_EXTRACTED_CHARACTERS = 200
_COUNTS = ("tokens", "think_tokens", "spilled_tokens", "prompt_tokens")


def build_record(
    key: RecordKey,
    replies: Sequence[Reply],
    judged: Reply,
    verdict: Verdict,
    prompt_hash: str | None = None,
    probes: tuple[GradedProbe, ...] | None = None,
    tags: tuple[str, ...] = (),
) -> Record:
    """Counts and costs are sums over `replies`; the rest describes the `judged` one."""
    cost = add_costs([reply.cost for reply in replies]) if len(replies) > 1 else replies[0].cost
    fields = {
        **asdict(judged),
        **asdict(cost),
        **vars(verdict),
        **key._asdict(),
        **{name: total_if_known([getattr(each, name) for each in replies]) for name in _COUNTS},
        "flags": tuple(dict.fromkeys(flag for reply in replies for flag in reply.flags)),
        "unreadable": verdict.unreadable and judged.finish != "cut_off",  # which is its own cause
        "extracted": verdict.extracted and _shortened(verdict.extracted),
        "calls": len(replies),
        "prompt_hash": prompt_hash,
        "probes": probes,
        "tags": tags,
        "joules_basis": cost.basis,
    }
    return msgspec.convert(fields, Record)


def _shortened(text: str) -> str:
    """Short enough for a record, and still equal only for equal texts."""
    if len(text) <= MAX_EXTRACTED_CHARACTERS:
        return text
    digest = hashlib.sha256(ascii(text).encode()).hexdigest()[:12]
    return f"{text[:MAX_EXTRACTED_CHARACTERS]}... #{digest}"


def reply_of(record: Record, answer: str) -> Reply:
    fields = {**asdict(record), "basis": record.joules_basis, "answer": answer}
    # Other tools keep only what was read from a probe, and that cannot be graded afresh.
    lacks_text = any(each.extracted and not each.answer for each in record.probes or ())
    fields["probes"] = None if lacks_text else msgspec.to_builtins(record.probes)
    return msgspec.convert({**fields, "cost": fields}, Reply)
