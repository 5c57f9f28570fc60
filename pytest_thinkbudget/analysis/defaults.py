"""What to replay when nobody says. Nothing here looks at results, which would bias the choice."""

from collections import Counter
from collections.abc import Iterable

from pytest_thinkbudget.budgets import UNLIMITED, Budget, budget_size
from pytest_thinkbudget.policies.base import join_budgets
from pytest_thinkbudget.records.record import Record

FALLBACK_LIMITS = (1024, 2048, 4096, 8192, 16384)


def default_specs(budgets: Iterable[Budget], samples: int, longest_tokens: int) -> list[str]:
    """The policies that these budgets and samples allow."""
    ordered = sorted(set(budgets), key=budget_size)
    specs = [f"fixed:{budget}" for budget in ordered]
    thinking = [budget for budget in ordered if budget != 0]
    if 0 not in ordered or not thinking:
        return specs
    finite = [budget for budget in thinking if isinstance(budget, int)]
    ladder = join_budgets([0, *(finite if len(finite) > 1 else thinking)])
    middle = finite[len(finite) // 2] if finite else UNLIMITED
    specs += [f"escalate:0,{budget}" for budget in thinking]
    if len(thinking) > 1:
        specs += [f"{name}:{ladder}" for name in ("escalate", "continue", "converge")]
    if samples > 1:
        specs += [f"escalate:0,{middle},{middle}", f"agree:0,0/{middle},{middle}"]
    specs.append(f"confident:0,{middle}")
    if UNLIMITED in ordered:
        limits = finite or FALLBACK_LIMITS
        specs += [f"fallback:{limit}" for limit in limits if limit <= longest_tokens]
    return [*specs, f"random:0,{middle}", f"oracle:{ladder}"]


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
