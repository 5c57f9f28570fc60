"""What to replay when nobody says. Nothing here looks at results, which would bias the choice."""

from collections import Counter
from collections.abc import Iterable, Sequence

from pytest_thinkbudget.budgets import OFF, UNLIMITED, join_budgets
from pytest_thinkbudget.records.record import Record

FALLBACK_LIMITS = (1024, 2048, 4096, 8192, 16384)
SURE_THRESHOLDS = (0.9, 0.95, 0.98, 0.99, 0.995, 0.999, 0.9995, 0.9999)
AGAIN_THRESHOLDS = (0.99, 0.999)  # for `sure` with fresh thoughts
MOST_THOUGHTS = 3


def default_specs(records: Sequence[Record], samples: int) -> list[str]:
    """The policies that these records and samples allow."""
    ordered = sorted({record.budget for record in records})
    specs = [f"fixed:{budget}" for budget in ordered]
    thinking = [budget for budget in ordered if budget.thinks]
    if not thinking:
        return specs
    finite = [budget for budget in thinking if budget.cuts]
    off = [OFF] if OFF in ordered else []
    ladder = join_budgets([*off, *(finite if len(finite) > 1 else thinking)])
    middle = finite[len(finite) // 2] if finite else UNLIMITED
    specs += [f"escalate:0,{budget}" for budget in thinking if off]
    if len(thinking) > 1:
        specs += [f"{name}:{ladder}" for name in ("escalate", "continue")]
    if off and samples > 1:
        specs += [f"escalate:0,{middle},{middle}", f"agree:0,0/{middle},{middle}"]
    if off and UNLIMITED in ordered:
        longest_tokens = max(record.tokens for record in records)
        limits = [budget.tokens for budget in finite] or FALLBACK_LIMITS
        specs += [f"fallback:{limit}" for limit in limits if limit <= longest_tokens]
    unchecked = [f"fixed:{budget}" for budget in ordered]  # what suits a task with no visible test
    if any(record.probes is not None for record in records):
        unchecked = [f"sure:{threshold}/{thinking[-1]}" for threshold in SURE_THRESHOLDS]
        again = join_budgets(thinking[-1:] * min(samples, MOST_THOUGHTS))
        specs += unchecked
        specs += [f"sure:{threshold}/{again}" for threshold in AGAIN_THRESHOLDS if samples > 1]
    specs += [f"escalate:0,{thinking[-1]}+{spec}" for spec in unchecked if off]
    if off:
        specs.append(f"random:0,{middle}")
    if len(ordered) > 1:
        specs.append(f"oracle:{ladder}")
    return specs


def default_samples(records: Iterable[Record]) -> int:
    """As many samples as most tasks have at every budget."""
    tasks = Counter((record.suite, record.budget, record.sample) for record in records)
    counts = []
    for (suite, budget, sample), first in tasks.items():
        if sample == 0:
            count = 1
            while 2 * tasks[suite, budget, count] > first:
                count += 1
            counts.append(count)
    return min(counts, default=1)
