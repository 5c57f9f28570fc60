"""What a run's records say: the types behind summary.json and every report.

Shares are from 0 to 1, counts and costs are means per task, intervals are 95% over tasks, and a
figure that is unknown is None.
"""

from typing import Literal

import msgspec

from pytest_thinkbudget.analysis.costs import Price
from pytest_thinkbudget.budgets import Budget
from pytest_thinkbudget.defaults import DEFAULT_MARGIN_POINTS
from pytest_thinkbudget.energy.figures import Basis
from pytest_thinkbudget.engine.settings import Switches
from pytest_thinkbudget.records.run_info import SessionInfo

POOLED = "all"  # the suite that pools the others

Interval = tuple[float, float]
Finding = Literal["better", "worse", "indistinguishable"]


class Comparison(msgspec.Struct, frozen=True, kw_only=True):
    """The accuracy of one thing against another's, task by task."""

    against: str
    wins: int
    losses: int
    difference: float
    difference_interval: Interval
    p: float  # exact and two-sided, for this pair alone
    p_adjusted: float  # allowing for all the comparisons made; the verdict rests on this one
    verdict: Finding


class PolicyRow(msgspec.Struct, kw_only=True):
    """One policy, replayed on one suite. If it does not apply, it has a reason and no figures."""

    policy: str
    suite: str
    tasks: int = 0
    kind: str = "custom"  # the word that starts a built-in policy's spec
    description: str = ""  # what it does, in plain words
    relies_on: str | None = None  # "visible", "agreement" or "probes"
    deployable: bool = True
    by_default: bool = False  # no user, gate or live run asked for it
    not_applicable: str | None = None
    caveat: str | None = None  # why the replay flatters it; such a policy is never recommended
    accuracy: float | None = None
    accuracy_interval: Interval | None = None
    think_tokens: float | None = None
    think_tokens_interval: Interval | None = None
    tokens: float | None = None  # generated
    tokens_interval: Interval | None = None
    tokens_ratio: float | None = None  # to thinking off
    prompt_tokens: float | None = None
    prompt_tokens_interval: Interval | None = None
    weighted_tokens: float | None = None
    weighted_tokens_interval: Interval | None = None
    dollars: float | None = None
    dollars_interval: Interval | None = None
    cut_off: float | None = None  # tasks whose committed reply was ended by a length limit
    unreadable: float | None = None  # unsolved because no answer could be read from that reply
    false_visible_commit: float | None = None
    false_visible_commit_interval: Interval | None = None
    seconds: float | None = None
    seconds_interval: Interval | None = None
    seconds_label: str | None = None
    latency: float | None = None  # seconds of waiting, for all of a task's attempts in turn
    latency_interval: Interval | None = None
    latency_p50: float | None = None  # these two are over every task and rotation
    latency_p95: float | None = None
    joules: float | None = None
    joules_interval: Interval | None = None
    joules_per_token: float | None = None
    joules_per_correct: float | None = None
    joules_per_correct_interval: Interval | None = None
    joules_per_correct_ratio: float | None = None  # to thinking off
    joules_label: str | None = None  # how the joules were come by, such as "replayed, estimated"
    simulated: bool = False
    saving: float | None = None  # these two are as in Recommendation, for each of its candidates
    possible_loss: float | None = None
    frontier: bool = False  # no deployable policy is as good on both accuracy and cost, and better
    versus_best_fixed: Comparison | None = None  # None for that budget, and if not deployable

    @property
    def may_be_recommended(self) -> bool:
        return self.deployable and not self.caveat


class Recommendation(msgspec.Struct, frozen=True, kw_only=True):
    """The advice, and its promise against the baseline.

    Its accuracy and cost are cross-validated: a task is scored under the policy that others chose.
    """

    outcome: Literal["use", "do_not_think", "too_few_tasks", "no_choice"]
    policy: str | None = None  # None only if the outcome is "no_choice"
    baseline: str | None = None  # what the user runs today
    saving: float | None = None  # as a share of the baseline's cost; below 0 if it is dearer
    possible_loss: float | None = None  # the 95% upper bound of the accuracy lost against it
    settled: bool = False
    more_tasks: int | None = None  # about how many would settle it, if more tasks can
    unreadable_matters: bool = False  # answers that could not be read could change the choice
    reason: str | None = None  # why there is no policy, or which ones had to be passed over
    most_accurate: str | None = None
    accuracy: float | None = None
    accuracy_interval: Interval | None = None
    cost: float | None = None
    stability: float | None = None  # the share of tasks for which the others chose this policy
    versus_cheapest: Comparison | None = None  # None if the policy is itself the cheapest


class ThinkingView(msgspec.Struct, frozen=True, kw_only=True):
    """Where one budget's tokens went, and whether a thought that finished was any help."""

    budget: Budget
    replies: int
    cut_off: int
    cut_off_token_share: float | None
    finished: int  # replies that ended by themselves; the next two count among these
    finished_right_off: int | None  # None without thinking-off records
    finished_right_on: int


class Failure(msgspec.Struct, frozen=True, kw_only=True):
    """The unsolved replies that have one cause, over all budgets and samples."""

    cause: str
    replies: int
    example: str | None  # the commonest thing that their records say


class TagRow(msgspec.Struct, frozen=True, kw_only=True):
    """The tasks that have one tag. Both figures are by policy."""

    tag: str | None  # None for the tasks that have no tag
    tasks: int
    accuracy: dict[str, float]
    accuracy_interval: dict[str, Interval]


class SuiteSummary(msgspec.Struct, kw_only=True):
    name: str
    tasks: int = 0  # those on which the policies are compared
    left_out: int = 0  # tasks that lack a needed record
    total_tasks: int | None = None  # in the whole suite
    skipped: str | None = None
    checked: bool = False  # some task has a visible test
    all_checked: bool = False
    bare_answers: bool = False  # its finished replies are the value alone, with no words around it
    kinds: list[str] = []  # of its tasks' answers, the commonest first, where the run noted them
    best_fixed: str | None = None
    best_sure: str | None = None  # the threshold that stands for those that nobody asked for
    recommendation: Recommendation | None = None  # None for the pooled suite, or a skipped one
    thinking: list[ThinkingView] = []
    thought_after_settled: float | None = None  # the share of probed thinking; None without probes
    failures: list[Failure] = []  # the commonest first
    tags: list[TagRow] = []  # the largest first

    @property
    def title(self) -> str:
        return "all suites pooled" if self.name == POOLED else self.name

    @property
    def recommended(self) -> str | None:
        return self.recommendation.policy if self.recommendation else None


class LiveRow(msgspec.Struct, frozen=True, kw_only=True):
    """A policy run for real. Time and energy are means over the passes that were not busy."""

    policy: str
    suite: str
    tasks: int
    passes: int
    busy_passes: int
    accuracy: float
    false_visible_commit: float | None
    tokens: float
    think_tokens: float | None
    seconds: float | None
    seconds_spread: float | None  # highest less lowest, over the mean; None for one pass
    joules: float | None
    joules_spread: float | None
    joules_per_correct: float | None
    joules_label: str | None
    pass_seconds: list[float]  # these three list every pass, busy or not, in the order run
    pass_joules: list[float | None]
    pass_busy: list[bool]


class GateResult(msgspec.Struct, frozen=True):
    gate: str
    suite: str | None  # None if no suite has the gate's name
    passed: bool
    line: str


class Summary(msgspec.Struct, kw_only=True):
    model: str | None = None
    folder: str | None = None  # where the run can be resumed, if it can
    plain_switches: dict[str, Switches] = {}  # as in the model's own description
    settings: dict[str, object] = {}  # those that shape replies and are not at their default
    simulated: bool = False
    cost: str = "tokens"  # the figure of a row that the frontier and the advice go by
    price: Price | None = None
    margin_points: float = DEFAULT_MARGIN_POINTS
    samples: int = 1
    records: int = 0
    incomplete: str | None = None  # why the run cannot be taken as whole
    joules_basis: Basis | None = None  # None also where imported records do not say
    batch: float | None = None  # mean sequences in flight, where joules were shared out
    busy_records: int = 0
    gates: list[GateResult] = []
    notes: list[str] = []
    policies: list[PolicyRow] = []
    suites: list[SuiteSummary] = []  # the pooled suite comes last
    live: list[LiveRow] = []
    sessions: list[SessionInfo] = msgspec.field(default_factory=list, name="sittings")

    def rows(self, suite: str) -> list[PolicyRow]:
        return [row for row in self.policies if row.suite == suite]

    def row(self, suite: str, policy: str | None) -> PolicyRow | None:
        return next((row for row in self.rows(suite) if row.policy == policy), None)

    def shown_suites(self) -> list[SuiteSummary]:
        """The suites worth showing: a pool of one suite only repeats it."""
        ran = sum(suite.tasks > 0 for suite in self.suites if suite.name != POOLED)
        return [suite for suite in self.suites if suite.name != POOLED or ran > 1]
