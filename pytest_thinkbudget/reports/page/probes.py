"""How sure each probe was, and where a suite's best `sure` policy stops each thought."""

import math

from pytest_thinkbudget.analysis.summarizing import suite_replays, summary_name
from pytest_thinkbudget.analysis.summary import Summary
from pytest_thinkbudget.policies import parse_policy
from pytest_thinkbudget.records.reading import Run
from pytest_thinkbudget.records.record import GradedProbe
from pytest_thinkbudget.reports.page.transcripts import TranscriptKey

Stop = tuple[str, int | None]  # a policy, and the place of the probe that it commits, if any


def stops(run: Run, summary: Summary) -> dict[TranscriptKey, Stop]:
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
