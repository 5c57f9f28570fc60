"""The data of the task-by-budget grid, as assets/grid.js reads it."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from markupsafe import Markup

from pytest_thinkbudget import codec
from pytest_thinkbudget.analysis.summarizing import suite_replays, summary_name
from pytest_thinkbudget.analysis.summary import Summary
from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.policies import parse_policy
from pytest_thinkbudget.records.journal import JOURNAL_NAME, Entry, read_entries
from pytest_thinkbudget.records.reading import Run
from pytest_thinkbudget.records.record import GradedProbe, Record, probed_thoughts
from pytest_thinkbudget.reports.page import transcripts
from pytest_thinkbudget.reports.page.transcripts import Transcript, TranscriptKey

Stop = tuple[str, int | None]  # a policy, and the place of the probe that it commits, if any


@dataclass(frozen=True)
class Grid:
    json: Markup
    notes: list[str]


def build_grid(run: Run, summary: Summary) -> Grid:
    found: dict[TranscriptKey, Transcript] = defaultdict(Transcript)
    for record in run.records:
        found[record.suite, record.task, record.sample].add_record(record)
    found = dict(sorted(found.items()))
    notes: list[str] = []
    transcripts.fill(_ranked(found), _entries(run, notes))
    if left_out := sum(len(each.records) for each in found.values() if each.left_out):
        notes.append(
            f"The texts of {left_out:,} of the {len(run.records):,} records are left out, though "
            f"every outcome is here. The page holds {transcripts.MAX_PAGE_CHARACTERS:,} characters "
            f"of text, and {transcripts.MAX_TRANSCRIPT_CHARACTERS:,} for one task and sample. "
            "Tasks on which the budgets disagree come first, then unsolved ones. Find "
            "searches only the prompts that are here. "
            f"All texts are in the run's records.jsonl and {JOURNAL_NAME}."
        )
    data = codec.encode(_data(found, stops(run, summary))).decode()
    # Without a "<", nothing in the data can end its script element or open a comment.
    return Grid(Markup(data.replace("<", "\\u003c")), notes)


def _ranked(found: dict[TranscriptKey, Transcript]) -> dict[TranscriptKey, Transcript]:
    """The most telling first. The suites take turns, so that a large one leaves room."""
    turns: Counter[tuple[int, int, str]] = Counter()
    ranks = {}
    for key, transcript in found.items():
        suite, _, sample = key
        passes = {record.hidden_pass for record in transcript.records.values()}
        interest = [{True, False}, {False}, {True}].index(passes)  # mixed, unsolved, solved
        turns[interest, sample, suite] += 1
        ranks[key] = (interest, sample, turns[interest, sample, suite])
    return {key: found[key] for key in sorted(ranks, key=ranks.__getitem__)}


def _entries(run: Run, notes: list[str]) -> Iterator[Entry]:
    if not any((folder / JOURNAL_NAME).exists() for folder in run.folders):
        notes.append(
            f"These records came without a journal ({JOURNAL_NAME}), so the page has no prompts "
            "and no thoughts."
        )
    for folder in run.folders:
        try:
            yield from read_entries(folder)
        except ThinkBudgetError as error:  # the figures do not rest on the journal
            notes.append(f"Some prompts and thoughts are missing. {error}")


class _Texts(dict[str, int]):
    """Numbers each distinct text, so that the page holds it once."""

    def number(self, text: str | None) -> int | None:
        return None if text is None else self.setdefault(text, len(self))


def _data(
    found: dict[TranscriptKey, Transcript], stopped: dict[TranscriptKey, Stop]
) -> dict[str, object]:
    budgets = sorted({budget for each in found.values() for budget in each.records})
    columns = {budget: column for column, budget in enumerate(budgets)}
    texts = _Texts()
    tasks: dict[tuple[str, str], list[object]] = defaultdict(list)
    thoughts: dict[tuple[str, str], dict[int, object]] = defaultdict(dict)
    tags: dict[tuple[str, str], set[str]] = defaultdict(set)
    for (suite, task, sample), transcript in found.items():
        for key, record in probed_thoughts(transcript.records.values()).items():
            if not transcript.left_out:
                probes = [
                    (each.at, each.hidden_pass, probability(each), texts.number(each.extracted))
                    for each in record.probes or ()
                ]
                thoughts[suite, task][sample] = (columns[record.budget], probes, stopped.get(key))
        for record in transcript.records.values():
            tags[suite, task].update(record.tags)
            tasks[suite, task].append(_reply(record, columns[record.budget], transcript, texts))
    return {
        "budgets": budgets,
        "tasks": [
            (summary_name(suite), task, sorted(tags[suite, task]), replies, thoughts[suite, task])
            for (suite, task), replies in tasks.items()
        ],
        "texts": list(texts),
    }


def _reply(record: Record, column: int, transcript: Transcript, texts: _Texts) -> list[object]:
    """A list, since field names would double the size of a large run's page."""
    figures: list[object] = [
        column,
        record.sample,
        record.hidden_pass,
        record.visible_pass,
        record.finish,
        record.timed_out,
        record.unreadable,
        record.tokens,
        record.think_tokens,
        record.calls,
        record.flags,
    ]
    if transcript.left_out:
        return figures
    calls = [
        (
            texts.number(call.prompt),
            texts.number(transcript.thoughts[call.thought]),
            call.thought_length,
            call.ending,
            texts.number(call.answer),
        )
        for call in transcript.calls(record)
    ]
    return [*figures, calls, *map(texts.number, (record.answer, record.failure, record.extracted))]


def stops(run: Run, summary: Summary) -> dict[TranscriptKey, Stop]:
    """Where each suite's best `sure` policy stops each thought, in replay."""
    policies = {
        each.name: parse_policy(each.best_sure) for each in summary.suites if each.best_sure
    }
    needed = [
        record
        for record in run.records
        if (policy := policies.get(summary_name(record.suite)))
        if record.probes is not None or record.budget in policy.needs
    ]
    found = {}
    for suite, replay in suite_replays(needed, summary.samples).items():
        policy = policies[summary_name(suite)]
        for (task, sample), place in replay.stops(policy).items():
            found[suite, task, sample] = (policy.spec, place)
    return found


def probability(probe: GradedProbe) -> float | None:
    """Rounded down, so that a probe below a threshold never looks as if it had reached it."""
    if probe.mean_logprob is None:
        return None
    return math.floor(math.exp(probe.mean_logprob) * 10_000) / 10_000
