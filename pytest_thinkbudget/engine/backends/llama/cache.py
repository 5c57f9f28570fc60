"""llama.cpp's context, which holds the sequences. It starts small and grows as they do.

Room is planned for every reply to reach its limit, which few do. Growing copies the sequences out
and back in. Copying them one by one also packs them: each one's cells end up side by side. That is
worth doing on a CPU even with no need to grow, since batched steps scatter a sequence over the
cache, and attention then waits on memory. But packing gives each sequence its own copy of what it
shared. So where most cells are shared, as with one long document, the cache is copied whole.
"""

import ctypes
import math
from collections import defaultdict
from dataclasses import dataclass

import llama_cpp as lib
import numpy as np

from pytest_thinkbudget.engine.backend import Capacity
from pytest_thinkbudget.engine.backends.llama.memory import COPIED_SHARE, HEADROOM_BYTES
from pytest_thinkbudget.engine.backends.llama.model import Model, logged_errors
from pytest_thinkbudget.errors import ThinkBudgetError

BATCH_TOKENS = 512
FIRST_CELLS = 4096
# A copy costs in proportion to the length, and scattered cells with the square of the steps since.
_STEPS_PER_ROOT_OF_LENGTH = 5
_MOST_SWELLING = 3  # packing may multiply the cells in use by this much at most


@dataclass(eq=False, slots=True)
class _Span:
    """Cells that came into use between two forks of a sequence."""

    cells: int = 0


class Cache:
    def __init__(self, model: Model, capacity: Capacity, threads: int) -> None:
        self._spans: dict[int, list[_Span]] = defaultdict(lambda: [_Span()])  # by sequence
        self._model = model
        self._capacity = capacity
        self._threads = threads
        self._shape = model.shape()
        self._most_cells = capacity.sequences * capacity.sequence_tokens + BATCH_TOKENS
        self._scattering_steps = 0
        self._buffer = np.empty(0, np.uint8)  # kept, since fresh pages cost more than the copy
        self._open(FIRST_CELLS)

    def length(self, sequence: int) -> int:
        return sum([span.cells for span in self._spans[sequence]])

    def grow(self, sequence: int, cells: int) -> None:
        self._spans[sequence][-1].cells += cells

    def fork(self, source: int, target: int) -> None:
        lib.llama_memory_seq_cp(lib.llama_get_memory(self.context), source, target, -1, -1)
        shared = [span for span in self._spans[source] if span.cells]
        self._spans[source], self._spans[target] = [*shared, _Span()], [*shared, _Span()]

    def release(self, sequence: int) -> None:
        if self._spans.pop(sequence, None):
            lib.llama_memory_seq_rm(lib.llama_get_memory(self.context), sequence, -1, -1)

    def prepare(self) -> None:
        """Make room for another batch."""
        spans = [span for own in self._spans.values() for span in own]
        used = sum([span.cells for span in set(spans)])
        apart = sum([span.cells for span in spans])  # if each sequence had its own copy
        may_pack = apart <= _MOST_SWELLING * used
        is_full = self._cells < min(used + BATCH_TOKENS, self._most_cells)
        if is_full or (may_pack and self._is_worth_packing(apart)):
            needed = (apart if may_pack else used) + BATCH_TOKENS
            self._copy_into(2 * needed if needed > self._cells else self._cells, packs=may_pack)

    def decode(self, batch: lib.llama_batch, sequences: int) -> None:
        if sequences > 1:
            self._scattering_steps += 1
        if status := lib.llama_decode(self.context, batch):
            raise self._failure(f"could not decode (status {status})")

    def close(self) -> None:
        lib.llama_free(self.context)

    def _copy_fits(self, cells: int) -> bool:
        is_small = self._shape.cache_bytes(cells, self._capacity.sequences) < HEADROOM_BYTES / 2
        return is_small or cells <= self._most_cells * COPIED_SHARE

    def _is_worth_packing(self, used: int) -> bool:
        steps = _STEPS_PER_ROOT_OF_LENGTH * math.sqrt(used / max(1, len(self._spans)))
        return self._scattering_steps > steps and not self._model.uses_gpu and self._copy_fits(used)

    def _open(self, cells: int) -> None:
        # A cache too large to be copied again must be the last.
        self._cells = min(cells, self._most_cells) if self._copy_fits(cells) else self._most_cells
        params = lib.llama_context_default_params()
        params.n_ctx = self._cells
        params.n_seq_max = params.n_outputs_max = self._capacity.sequences
        params.n_batch = params.n_ubatch = BATCH_TOKENS
        params.n_threads = params.n_threads_batch = self._threads
        params.kv_unified = True  # A fork then shares its prefix instead of copying it.
        if self._model.is_full_precision:
            # A 16-bit cache, which flash attention makes too, would let the batch sway its replies.
            params.flash_attn_type = lib.LLAMA_FLASH_ATTN_TYPE_DISABLED
            params.type_k = params.type_v = lib.GGML_TYPE_F32
        context = lib.llama_init_from_model(self._model.pointer, params)
        if not context:
            raise self._failure(f"cannot make room for {self._cells} tokens")
        self.context = context

    def _copy_into(self, cells: int, *, packs: bool) -> None:
        # llama.cpp's calls for one sequence take its number last; those for all take none.
        lengths = {sequence: self.length(sequence) for sequence in self._spans}
        parts = [[sequence] for sequence, length in lengths.items() if length] if packs else [[]]
        prefix = "llama_state_seq_" if packs else "llama_state_"
        size_of, save, restore = (
            getattr(lib, prefix + name) for name in ("get_size", "get_data", "set_data")
        )
        sizes = [size_of(self.context, *part) for part in parts]
        if sum(sizes) > len(self._buffer):
            self._buffer = np.empty(2 * sum(sizes), np.uint8)  # Untouched pages take no memory.
        states = [
            (piece.ctypes.data_as(ctypes.POINTER(ctypes.c_uint8)), len(piece), *part)
            for piece, part in zip(np.split(self._buffer, np.cumsum(sizes)), parts, strict=False)
        ]
        saved = [save(self.context, *state) for state in states]
        if cells == self._cells:
            lib.llama_memory_clear(lib.llama_get_memory(self.context), False)
        else:
            self.close()
            self._open(cells)
        if not saved == [restore(self.context, *state) for state in states] == sizes:
            raise self._failure("could not rearrange its cache")
        if packs:
            self._spans.update({sequence: [_Span(length)] for sequence, length in lengths.items()})
            self._scattering_steps = 0

    def _failure(self, what: str) -> ThinkBudgetError:
        return ThinkBudgetError(
            f"llama.cpp {what}: {logged_errors()}. Lower --think-parallel, --budget or "
            "--think-gpu-layers."
        )
