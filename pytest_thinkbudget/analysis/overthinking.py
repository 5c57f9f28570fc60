"""How much of the thinking came after the answer was settled."""

from collections.abc import Iterable

from pytest_thinkbudget.analysis.rows import ratio
from pytest_thinkbudget.records.record import Record, probed_thoughts


def settled_at(record: Record) -> int:
    """The thinking tokens before the probe from which on the answer never changed."""
    at = record.think_tokens or 0
    for probe in reversed(record.probes or ()):
        is_same = probe.extracted is not None and probe.extracted == record.extracted
        if not (is_same or (probe.hidden_pass and record.hidden_pass)):
            break
        at = probe.at
    return at


def share_after_settled(records: Iterable[Record]) -> float | None:
    """At least this much: an answer may have been settled before a probe could show it."""
    thoughts = probed_thoughts(records).values()
    thinking = sum(record.think_tokens or 0 for record in thoughts)
    return ratio(thinking - sum(map(settled_at, thoughts)), thinking)
