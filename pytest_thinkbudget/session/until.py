"""Watches each suite's advice as its tasks end, for --think-until settled.

When it looks depends only on the number of tasks, so a run ends at the same task with any workers.
"""

from collections import defaultdict
from collections.abc import Callable

from pytest_thinkbudget.analysis import parse_gate
from pytest_thinkbudget.analysis.summarizing import advice_so_far
from pytest_thinkbudget.analysis.summary import Recommendation
from pytest_thinkbudget.records.folder import RunFolder
from pytest_thinkbudget.records.reading import Run
from pytest_thinkbudget.records.run_info import RunInfo
from pytest_thinkbudget.reports.advice import loss_words
from pytest_thinkbudget.session.plan import Options, Plan

# Each look replays the whole suite. So on a long one they are a 32nd of its length apart.
LOOKS_PER_DOUBLING = 32
# Tasks that are decoded ahead: enough for a batch, but few more than the advice looks to need.
LEAST_AHEAD, FIRST_AHEAD, MOST_AHEAD = 8, 32, 128
TASKS_BEFORE_WARNING = 10


class UntilSettled:
    def __init__(
        self,
        options: Options,
        plan: Plan,
        folder: RunFolder,
        info: RunInfo,
        say: Callable[[str], None],
    ) -> None:
        self.bounds: dict[str, str] = {}  # for the progress line
        self._folder, self._info, self._say = folder, info, say
        self._also = [*options.live, *filter(None, (parse_gate(g).spec for g in options.gates))]
        self._planned: dict[str, int] = defaultdict(int)
        self._next_look: dict[str, int] = defaultdict(lambda: 1)
        self._wanted: dict[str, int] = defaultdict(lambda: FIRST_AHEAD)
        self._warned: set[str] = set()
        begun = {key.of_task for key in folder.records}
        for task in plan.tasks:
            self._planned[task.suite] += 1
            if (task.suite, task.task) in begun:  # It may lack a budget, and is finished first.
                self._next_look[task.suite] = self._wanted[task.suite] = self._planned[task.suite]

    def wanted_tasks(self, suite: str, done: int) -> int:
        """How many of the suite's tasks are worth decoding, now that these are done."""
        if done >= self._next_look[suite]:
            self._next_look[suite] = done + 1 + done // LOOKS_PER_DOUBLING
            self._wanted[suite] = done + self._look(suite, done)
        return self._wanted[suite]

    def _look(self, suite: str, done: int) -> int:
        """How many more tasks to decode ahead. It is 0 once the advice is settled."""
        records = [each for each in self._folder.records.values() if each.suite == suite]
        advice = advice_so_far(Run(records, self._info), self._also) if records else None
        if advice is None or advice.policy is None:
            return FIRST_AHEAD
        if advice.settled:
            self.bounds[suite] = f"{suite} is settled"
            return 0
        self._show(suite, done, advice)
        needed = min(MOST_AHEAD, advice.more_tasks or MOST_AHEAD)
        return max(needed, LEAST_AHEAD + done // LOOKS_PER_DOUBLING)

    def _show(self, suite: str, done: int, advice: Recommendation) -> None:
        words = "is the baseline" if advice.policy == advice.baseline else loss_words(advice)
        self.bounds[suite] = f"{suite} {words}"
        left = self._planned[suite] - done
        is_short = advice.more_tasks is None or advice.more_tasks > left
        if is_short and left and done >= TASKS_BEFORE_WARNING and suite not in self._warned:
            self._warned.add(suite)
            need = f"about {advice.more_tasks:,} more" if advice.more_tasks else "far more"
            self._say(
                f"{suite} may not settle: after {done} tasks it looks to need {need}, and has "
                f"{left:,} left. Add tasks, or give a wider --think-margin."
            )
