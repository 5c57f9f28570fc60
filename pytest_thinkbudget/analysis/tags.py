"""Accuracy by tag. A task counts under each of its tags, and once in its suite's own figures."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from pytest_thinkbudget.analysis.intervals import Floats, share_interval
from pytest_thinkbudget.analysis.summary import TagRow
from pytest_thinkbudget.records.record import Record


def tag_rows(
    records: Iterable[Record], tasks: Sequence[str], correct: Mapping[str, Floats]
) -> list[TagRow]:
    """`correct` has, for each policy, a value for each of `tasks`."""
    places = {task: at for at, task in enumerate(tasks)}
    tagged: dict[str, set[int]] = defaultdict(set)
    for record in records:
        for tag in record.tags:
            tagged[tag].add(places[record.task])
    groups: list[tuple[str | None, set[int]]] = [
        *sorted(tagged.items(), key=lambda item: (-len(item[1]), item[0]))
    ]
    if tagged and (untagged := set(places.values()).difference(*tagged.values())):
        groups.append((None, untagged))
    rows = []
    for name, members in groups:
        values = {spec: each[sorted(members)] for spec, each in correct.items()}
        rows.append(
            TagRow(
                tag=name,
                tasks=len(members),
                accuracy={spec: float(each.mean()) for spec, each in values.items()},
                accuracy_interval={spec: share_interval(each) for spec, each in values.items()},
            )
        )
    return rows
