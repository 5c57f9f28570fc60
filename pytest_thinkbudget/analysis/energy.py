"""How a figure in joules was come by, and what live passes measured."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean

from pytest_thinkbudget.analysis.rows import ratio
from pytest_thinkbudget.analysis.summary import LiveRow
from pytest_thinkbudget.energy.figures import Basis, least_direct, total_if_known
from pytest_thinkbudget.records.record import Record
from pytest_thinkbudget.records.run_info import LivePass

_BASIS_WORDS: dict[Basis, str] = {
    "simulated": "SIMULATED",
    "estimated": "estimated",
    "shared": "shared out",
    "measured": "measured",
}


def basis_label(basis: Basis | None, batch: float | None = None) -> str:
    if basis == "shared" and batch:
        return f"shared out over batches of {batch:.1f}"
    return _BASIS_WORDS[basis] if basis else "as recorded"


def joules_source(records: Sequence[Record]) -> tuple[Basis | None, float | None]:
    """The basis of these records' joules, and their mean batch."""
    metered = [record for record in records if record.joules is not None]
    basis = least_direct("simulated" if each.simulated else each.joules_basis for each in metered)
    batches = [record.batch for record in metered if record.batch]
    return basis, fmean(batches) if basis == "shared" and batches else None


def replayed_label(records: Sequence[Record]) -> str:
    label = f"replayed, {basis_label(*joules_source(records))}"
    return f"{label}, busy machine" if any(record.busy for record in records) else label


def live_rows(passes: Iterable[LivePass]) -> list[LiveRow]:
    # A resumed run may have added tasks, and passes over other tasks are not repeats.
    groups: dict[tuple[str, str, int], list[LivePass]] = defaultdict(list)
    for each in passes:
        groups[each.suite, each.policy, each.tasks].append(each)
    return [_live_row(group) for group in groups.values()]


def _live_row(passes: list[LivePass]) -> LiveRow:
    quiet = [each for each in passes if not each.busy]
    metered = [each for each in quiet if each.joules is not None]
    seconds, joules = [each.seconds for each in quiet], [each.joules or 0.0 for each in metered]
    pass_joules = [each.joules for each in passes]
    basis = least_direct(each.joules_basis for each in passes)
    return LiveRow(
        policy=passes[0].policy,
        suite=passes[0].suite,
        tasks=passes[0].tasks,
        passes=len(passes),
        busy_passes=len(passes) - len(quiet),
        accuracy=fmean(each.accuracy for each in passes),
        false_visible_commit=_mean([each.false_visible_commit for each in passes]),
        tokens=fmean(each.tokens for each in passes),
        think_tokens=_mean([each.think_tokens for each in passes]),
        seconds=_mean(seconds),
        seconds_spread=_spread(seconds),
        joules=_mean(joules),
        joules_spread=_spread(joules),
        joules_per_correct=ratio(_mean(joules), _mean([each.accuracy for each in metered])),
        joules_label=f"live, {basis_label(basis)}" if any(pass_joules) else None,
        pass_seconds=[each.seconds for each in passes],
        pass_joules=pass_joules,
        pass_busy=[each.busy for each in passes],
    )


def _mean(values: Sequence[float | None]) -> float | None:
    return ratio(total_if_known(values), len(values))


def _spread(values: Sequence[float]) -> float | None:
    return ratio(max(values) - min(values), fmean(values)) if len(values) > 1 else None
