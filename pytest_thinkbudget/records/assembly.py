"""Between replies and records. Fields pass by their names, so none is listed here again."""

from collections.abc import Sequence

import msgspec
from msgspec.structs import asdict

from pytest_thinkbudget.energy.figures import add_costs, total_if_known
from pytest_thinkbudget.engine.jobs import Reply
from pytest_thinkbudget.grading.verdict import Verdict
from pytest_thinkbudget.records.record import GradedProbe, Record, RecordKey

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
        **dict(zip(("suite", "task", "budget", "sample"), key, strict=True)),
        **{name: total_if_known([getattr(each, name) for each in replies]) for name in _COUNTS},
        "flags": tuple(dict.fromkeys(flag for reply in replies for flag in reply.flags)),
        "unreadable": verdict.unreadable and judged.finish != "cut_off",  # which is its own cause
        "calls": len(replies),
        "prompt_hash": prompt_hash,
        "probes": probes,
        "tags": tags,
        "joules_basis": cost.basis,
    }
    return msgspec.convert(fields, Record)


def reply_of(record: Record, answer: str) -> Reply:
    fields = {**asdict(record), "basis": record.joules_basis, "answer": answer}
    # Other tools keep only what was read from a probe, and that cannot be graded afresh.
    lacks_text = any(each.extracted and not each.answer for each in record.probes or ())
    fields["probes"] = None if lacks_text else msgspec.to_builtins(record.probes)
    return msgspec.convert({**fields, "cost": fields}, Reply)
