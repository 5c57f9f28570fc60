"""Makes a record from a test's replies and its verdict."""

from collections.abc import Sequence

from pytest_thinkbudget.energy.figures import add_costs, total_if_known
from pytest_thinkbudget.engine.jobs import Reply
from pytest_thinkbudget.grading.verdict import Verdict
from pytest_thinkbudget.records.record import Record, RecordKey


def build_record(
    key: RecordKey, replies: Sequence[Reply], judged: Reply, verdict: Verdict
) -> Record:
    """Counts and costs are sums over `replies`; the rest describes the `judged` one."""
    suite, task, budget, sample = key
    cost = add_costs([reply.cost for reply in replies]) if len(replies) > 1 else replies[0].cost
    return Record(
        suite=suite,
        task=task,
        budget=budget,
        sample=sample,
        tokens=sum(reply.tokens for reply in replies),
        think_tokens=total_if_known([reply.think_tokens for reply in replies]),
        finish=judged.finish,
        visible_pass=verdict.visible_pass,
        hidden_pass=verdict.hidden_pass,
        joules=cost.joules,
        answer=judged.answer,
        simulated=any(reply.simulated for reply in replies),
        calls=len(replies),
        flags=tuple(dict.fromkeys(flag for reply in replies for flag in reply.flags)),
        spilled_tokens=sum(reply.spilled_tokens for reply in replies),
        timed_out=verdict.timed_out,
        failure=verdict.failure,
        unreadable=verdict.unreadable,
        extracted=verdict.extracted,
        behaviour=verdict.behaviour,
        mean_logprob=judged.mean_logprob,
        min_logprob=judged.min_logprob,
        entropy=judged.entropy,
        prompt_tokens=total_if_known([reply.prompt_tokens for reply in replies]),
        seconds=cost.seconds,
        prefill_joules=cost.prefill_joules,
        thought_joules=cost.thought_joules,
        answer_joules=cost.answer_joules,
        joules_basis=cost.basis,
        batch=cost.batch,
        busy=cost.busy,
    )
