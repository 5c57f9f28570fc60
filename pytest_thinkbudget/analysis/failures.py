"""Why replies were not solved."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable

from pytest_thinkbudget.analysis.summary import Failure
from pytest_thinkbudget.records.record import Record

UNREADABLE = "unreadable"
_MOST_CHARACTERS = 80
_RAISED = re.compile(r"^(?!AssertionError)\w{0,40}(?:Error|Exception)\b", re.MULTILINE)


def count_failures(records: Iterable[Record]) -> list[Failure]:
    by_cause: dict[str, Counter[str]] = defaultdict(Counter)
    for record in records:
        if not record.hidden_pass:
            by_cause[_cause(record)][record.failure or ""] += 1
    failures = [
        Failure(cause=cause, replies=texts.total(), example=_example(texts))
        for cause, texts in by_cause.items()
    ]
    return sorted(failures, key=lambda failure: (-failure.replies, failure.cause))


def _cause(record: Record) -> str:
    if record.unreadable:
        return UNREADABLE
    if record.timed_out:
        return "timed out"
    if record.finish == "cut_off":
        return "cut off"
    if record.answer is not None and not record.answer.strip():
        return "empty"
    raised = _RAISED.search(record.failure or "")
    return f"raised {raised[0]}" if raised else "wrong"


def _example(texts: Counter[str]) -> str | None:
    commonest = min(filter(None, texts), key=lambda text: (-texts[text], text), default="")
    line = " ".join(commonest.split())
    return (line if len(line) <= _MOST_CHARACTERS else f"{line[:_MOST_CHARACTERS]}...") or None
