"""How many sequences fit in memory."""

from dataclasses import dataclass

from pytest_thinkbudget.engine.backend import Capacity
from pytest_thinkbudget.errors import ThinkBudgetError

GIB = 2**30
# Left for llama.cpp's work buffers, pytest and the sandbox.
HEADROOM_BYTES = int(1.5 * GIB)
# The cache grows by being copied, up to this share of its full size, and then to all of it.
COPIED_SHARE = 1 / 4
MOST_SEQUENCES = 256  # llama.cpp's own limit
_STATE_ELEMENT_BYTES = 4
_FOR_SHARED_STARTS = 12  # sequences, which forks may use too


@dataclass(frozen=True)
class Shape:
    """The sizes in a model's metadata that decide what a sequence takes."""

    kv_heads: int  # of all attention layers together
    key_length: int
    value_length: int
    element_bytes: int = 2  # of the cache
    state_elements: int = 0  # of all recurrent layers together

    def cache_bytes(self, tokens: int, sequences: int = 1) -> int:
        per_token = self.kv_heads * (self.key_length + self.value_length)
        state = sequences * self.state_elements
        return tokens * per_token * self.element_bytes + state * _STATE_ELEMENT_BYTES


def fit(shape: Shape, tokens: int, wanted: int, free_bytes: int) -> Capacity:
    """Room for `wanted` sequences of `tokens` in flight, or for as many as fit.

    Memory to spare lets them be longer. That costs nothing, since the cache grows as it is used.
    """
    each = shape.cache_bytes(tokens) + shape.cache_bytes(int(tokens * COPIED_SHARE))
    room = max(free_bytes - HEADROOM_BYTES, free_bytes // 3) // each
    most = min(room, MOST_SEQUENCES)
    # A third of the sequences are left for forks, and there must be one at least.
    parallel = min(wanted, max(2 * (most - 1) // 3, 1)) if most > 1 else 0
    need = f"{tokens} tokens take {each / GIB:.2f} GiB a sequence, and {free_bytes / GIB:.1f} GiB"
    if parallel < 1:
        raise ThinkBudgetError(
            f"The replies do not fit in memory: {need} is free. Lower --budget, "
            "--think-thought-limit or --think-answer-limit, or close other programs."
        )
    note = None
    if parallel < wanted:
        note = (
            f"Decoding {parallel} sequences at once, not {wanted}: {need} is free. "
            f"Pass --think-parallel {parallel} to repeat this run exactly."
        )
    # Thoughts that start together reach a budget together, and would queue for a lone spare.
    sequences = min(most, parallel + (parallel + 1) // 2 + _FOR_SHARED_STARTS)
    return Capacity(
        parallel, sequences, tokens * (room // sequences), sequences - parallel - 1, note
    )
