"""Generates inputs that resemble the visible example's arguments.

This runs in a sandbox child because Hypothesis draws on its whole process (loaded modules, settings
profiles, the example database), and the inputs must be the same everywhere.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

INPUT_COUNT = 24
_MOST_EXAMPLES = 6
_MOST_ITEMS = 24


def generate(examples: list[tuple[Any, ...]]) -> list[tuple[Any, ...]]:
    import hypothesis
    from hypothesis import strategies as st

    strategies = [st.tuples(*map(_like, example)) for example in examples[:_MOST_EXAMPLES]]
    batches = []

    # Drawing all the inputs as one example costs a tenth of drawing each as its own.
    @hypothesis.seed(0)
    @hypothesis.settings(
        max_examples=2,  # the first is always the simplest
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(st.tuples(*(strategies[i % len(strategies)] for i in range(INPUT_COUNT))))
    def collect(batch: tuple[tuple[Any, ...], ...]) -> None:
        batches.append(batch)

    collect()
    return list({repr(arguments): arguments for arguments in batches[-1]}.values())


def _like(value: Any) -> "SearchStrategy[Any]":
    from hypothesis import strategies as st

    if isinstance(value, bool):
        return st.booleans()
    if isinstance(value, int):
        return st.sampled_from(range(value - 3 if value < 0 else max(0, value - 4), value + 5))
    if isinstance(value, float):
        return st.sampled_from([value + step / 2 for step in range(5)])
    if isinstance(value, str) and value:
        return st.lists(st.sampled_from(value), min_size=1, max_size=len(value) + 2).map("".join)
    if isinstance(value, list | tuple):
        return st.tuples(*map(_like, value[:_MOST_ITEMS])).map(type(value))
    return st.just(value)
