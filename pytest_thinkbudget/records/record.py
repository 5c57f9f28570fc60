"""One line of records.jsonl: one suite, task, budget and sample."""

from collections.abc import Iterable

from pytest_thinkbudget.budgets import Budget, budget_size
from pytest_thinkbudget.energy.figures import Amounts, Basis
from pytest_thinkbudget.engine.jobs import Finish, Probe

RecordKey = tuple[str, str, Budget, int]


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
        return (self.suite, self.task, self.budget, self.sample)


def probed_thoughts(records: Iterable[Record]) -> dict[tuple[str, str, int], Record]:
    """The record that holds each thought's probes, by suite, task and sample."""
    probed = [record for record in records if record.probes is not None]
    probed.sort(key=lambda record: budget_size(record.budget))  # A run may have been extended.
    return {(record.suite, record.task, record.sample): record for record in probed}
