"""Looks at the replies themselves: what was cut off, and what deserves a warning."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from pytest_thinkbudget.analysis.rows import ratio
from pytest_thinkbudget.analysis.summary import Failure, ThinkingView
from pytest_thinkbudget.budgets import OFF, Budget
from pytest_thinkbudget.records.record import Record, probed_thoughts


def answers_are_bare(records: Iterable[Record]) -> bool:
    """Whether most finished replies are the value alone, as a prompt may ask."""

    def letters(text: str) -> str:
        return re.sub(r"[\W_]", "", text).casefold()

    is_bare = [
        letters(each.answer[:1000]) == letters(each.extracted or "")
        for each in records
        if each.answer and each.finish == "stop" and each.visible_pass is None
    ]
    return 2 * sum(is_bare) > len(is_bare)


def thinking_views(records: Sequence[Record]) -> list[ThinkingView]:
    by_budget: dict[Budget, list[Record]] = defaultdict(list)
    for record in records:
        by_budget[record.budget].append(record)
    off = {
        (each.suite, each.task, each.sample): each.hidden_pass for each in by_budget.get(OFF, ())
    }
    views = []
    for budget in sorted(by_budget):
        replies = by_budget[budget]
        cut = [reply.tokens for reply in replies if reply.finish == "cut_off"]
        finished = [reply for reply in replies if reply.finish == "stop"]
        right_off = [off.get((reply.suite, reply.task, reply.sample)) for reply in finished]
        paired = bool(off) and None not in right_off
        views.append(
            ThinkingView(
                budget=budget,
                replies=len(replies),
                cut_off=len(cut),
                cut_off_token_share=ratio(sum(cut), sum(reply.tokens for reply in replies)),
                finished=len(finished),
                finished_right_off=right_off.count(True) if paired else None,
                finished_right_on=sum(reply.hidden_pass for reply in finished),
            )
        )
    return views


def thoughts_are_separate(records: Sequence[Record]) -> bool:
    """Whether each budget had a thought of its own, as in recordings made by other tools.

    Of one thought, every budget that it ends within shows the same length.
    """
    lengths: dict[tuple[str, int], set[int | None]] = defaultdict(set)
    for record in records:
        if record.budget.thinks and record.finish == "stop":
            lengths[record.task, record.sample].add(record.think_tokens)
    return 10 * sum(len(seen) > 1 for seen in lengths.values()) > len(lengths)


def record_notes(records: Sequence[Record]) -> Iterable[str]:
    total = len(records)
    counts = {
        "were made on a busy machine, so their joules and seconds may be too high": sum(
            record.busy for record in records
        ),
        "ran out of time in grading, and count as unsolved": sum(
            record.timed_out and not record.hidden_pass for record in records
        ),
        "pass the hidden tests but fail the visible one, which those should include": sum(
            record.hidden_pass and record.visible_pass is False for record in records
        ),
    }
    if (unmetered := sum(record.joules is None for record in records)) < total:
        counts["have no joules, so a policy that uses one of them shows none"] = unmetered
    for flag, count in sorted(Counter(flag for each in records for flag in each.flags).items()):
        counts[f"are flagged {flag}"] = count
    notes = [f"{count} of {total} replies {what}." for what, count in counts.items() if count]
    return [*notes, *_look_alikes({record.suite for record in records})]


def _look_alikes(suites: set[str]) -> list[str]:
    spellings: dict[str, list[str]] = defaultdict(list)
    for suite in sorted(suites):
        spellings[unicodedata.normalize("NFKC", suite).casefold().strip(" .")].append(suite)
    return [
        f"Suites {' and '.join(map(ascii, names))} are counted apart. If they are one suite, "
        "spell it one way in the records."
        for names in spellings.values()
        if len(names) > 1
    ]


def final_answer_at(record: Record) -> int:
    """The thinking tokens before the probe from which on the answer never changed."""
    at = record.think_tokens or 0
    for probe in reversed(record.probes or ()):
        is_same = probe.extracted is not None and probe.extracted == record.extracted
        if not (is_same or (probe.hidden_pass and record.hidden_pass)):
            break
        at = probe.at
    return at


def share_after_final_answer(records: Iterable[Record]) -> float | None:
    """At least this much: an answer may have been settled before a probe could show it."""
    thoughts = probed_thoughts(records).values()
    thinking = sum(record.think_tokens or 0 for record in thoughts)
    return ratio(thinking - sum(map(final_answer_at, thoughts)), thinking)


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
    return f"raised {raised[0]}" if raised else record.mistake or "wrong"


def _example(texts: Counter[str]) -> str | None:
    commonest = min(filter(None, texts), key=lambda text: (-texts[text], text), default="")
    line = " ".join(commonest.split())
    return (line if len(line) <= _MOST_CHARACTERS else f"{line[:_MOST_CHARACTERS]}...") or None
