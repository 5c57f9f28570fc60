"""Steps and forks sequences through llama.cpp's batch interface."""

import ctypes
import hashlib
import math
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

import llama_cpp as lib
import numpy as np
import psutil

from pytest_thinkbudget.cores import usable_cores
from pytest_thinkbudget.engine.backend import Capacity, DecodeRequest, Messages, Output, Step
from pytest_thinkbudget.engine.backends.llama.cache import BATCH_TOKENS, Cache
from pytest_thinkbudget.engine.backends.llama.memory import fit
from pytest_thinkbudget.engine.backends.llama.model import Model
from pytest_thinkbudget.engine.jobs import TokenCount
from pytest_thinkbudget.engine.location import shards
from pytest_thinkbudget.engine.sampling import Logits, Sampler
from pytest_thinkbudget.engine.settings import ModelInfo, Settings
from pytest_thinkbudget.engine.template import ChatTemplate
from pytest_thinkbudget.errors import ThinkBudgetError

DEFAULT_PARALLEL = 32
# A CPU reads a long prompt in pieces this short while others wait, and takes turns with them.
POLITE_TOKENS = 64


@dataclass(slots=True)
class _Run:
    request: DecodeRequest
    unfed: Sequence[int]
    output: Output = field(default_factory=Output)

    def is_done(self, cached_tokens: int) -> bool:
        request, tokens = self.request, self.output.tokens
        if not tokens:  # It is still reading, or was asked only to read.
            return not self.unfed
        if self.output.ended or tokens[-1] == request.closer or len(tokens) == request.max_tokens:
            return True
        return bool(request.is_turn and request.is_turn(cached_tokens + 1, tokens[-1]))


class LlamaBackend:
    def __init__(self, path: Path, settings: Settings) -> None:
        with ThreadPoolExecutor(1) as pool:
            sha256 = pool.submit(_hash_model, path)
            self._model = model = Model(path, settings.gpu_layers)
        source = model.chat_template()
        if source is None:
            raise ThinkBudgetError(
                f"{path} has no chat template. Use the GGUF file of a chat or instruct model."
            )
        self.info = ModelInfo(
            name=path.name,
            backend="llama.cpp",
            sha256=sha256.result(),
            runs_on="gpu" if model.uses_gpu else "cpu",
            sampling=model.sampling(),
            version=f"llama-cpp-python {lib.__version__}",
        )
        self.context_tokens = model.context_tokens
        self.start_tokens: Sequence[int] = [model.bos] if model.wants_bos else []
        self.chat_template = source
        self._template = ChatTemplate(
            source, bos_token=model.detokenize([model.bos]), eos_token=model.detokenize([model.eos])
        )
        self.notes: list[str] = []
        self.tokens = TokenCount()
        self._settings = settings
        self._sampler = Sampler(settings.sampling(self.info.sampling), model.vocabulary_size)
        self._reserved: Cache | None = None
        self._batch = lib.llama_batch_init(BATCH_TOKENS, 0, 1)
        self._runs: dict[int, _Run] = {}

    def render(self, messages: Messages, switches: Mapping[str, object]) -> str:
        return self._template.render(messages, switches)

    def tokenize(self, text: str) -> list[int]:
        return self._model.tokenize(text)

    def detokenize(self, tokens: Sequence[int]) -> str:
        return self._model.detokenize(tokens)

    def reserve(self, sequence_tokens: int) -> Capacity:
        self._close_cache()
        wanted = self._settings.parallel or DEFAULT_PARALLEL
        capacity = fit(self._model.shape(), sequence_tokens, wanted, self._model.free_bytes())
        longest = min(capacity.sequence_tokens, self.context_tokens)
        capacity = replace(capacity, sequence_tokens=longest)
        self._reserved = Cache(self._model, capacity, self._settings.threads or _physical_cores())
        return capacity

    def fork(self, source: int, target: int) -> None:
        self._cache.fork(source, target)

    def release(self, sequence: int) -> None:
        self._runs.pop(sequence, None)
        self._cache.release(sequence)

    def start(self, sequence: int, request: DecodeRequest) -> None:
        self._runs[sequence] = _Run(request, request.feed)

    def step(self) -> Step:
        step = Step()
        self._cache.prepare()
        sampling = self._fill_batch(step)
        self._cache.decode(self._batch, len(step.work))
        for (sequence, run), logits in zip(sampling, self._logits(len(sampling)), strict=True):
            self._sample(sequence, run, logits)
        for sequence, _, _ in step.work:
            run = self._runs.pop(sequence)
            if run.is_done(self._cache.length(sequence)):
                step.done.append((sequence, run.output))
            else:
                step.going.append((sequence, run.output))
                self._runs[sequence] = run  # behind those that waited
        return step

    def drain(self) -> None:
        """Nothing goes on between steps."""

    def close(self) -> None:
        self._close_cache()
        lib.llama_batch_free(self._batch)
        self._model.close()

    @property
    def _cache(self) -> Cache:
        if self._reserved is None:
            raise RuntimeError("reserve() comes first")
        return self._reserved

    def _close_cache(self) -> None:
        if self._reserved:
            self._reserved.close()
        self._reserved = None

    def _fill_batch(self, step: Step) -> list[tuple[int, _Run]]:
        """Returns the runs to sample for."""
        batch = self._batch
        # ctypes makes a new object at each look at a field, so they are looked up once.
        tokens, positions, wants_logits = batch.token, batch.pos, batch.logits
        sequence_counts, sequences = batch.n_seq_id, batch.seq_id
        length, chosen = self._next_feeds()
        row, sampling = 0, []
        for sequence, run in chosen:
            feed, run.unfed = run.unfed[:length], run.unfed[length:]
            for position, token in enumerate(feed, self._cache.length(sequence)):
                tokens[row], positions[row], wants_logits[row] = token, position, False
                sequence_counts[row], sequences[row][0] = 1, sequence
                row += 1
            self._cache.grow(sequence, len(feed))
            generated = 1 if not run.unfed and run.request.max_tokens else 0
            if generated:
                wants_logits[row - 1] = True
                sampling.append((sequence, run))
            self.tokens.add(len(feed) - generated, generated)
            step.work.append((sequence, len(feed) - generated, generated))
        batch.n_tokens = row
        return sampling

    def _next_feeds(self) -> tuple[int, list[tuple[int, _Run]]]:
        """A batch holds feeds of one length, that of the run which has waited longest.

        Only then does llama.cpp let each sequence attend to its own cells alone; in a mixed batch
        each looks through them all.
        """
        length = self._feed_length(next(iter(self._runs.values())))
        alike = [(n, run) for n, run in self._runs.items() if self._feed_length(run) == length]
        most = BATCH_TOKENS // length if length > 1 else self._whole_groups(len(alike))
        return length, alike[: most or None]

    def _feed_length(self, run: _Run) -> int:
        """Whole groups of rows. What is left is read a token a step, while others generate."""
        is_long = len(run.request.feed) > BATCH_TOKENS
        is_polite = is_long and len(self._runs) > 1 and not self._model.uses_gpu
        most = min(len(run.unfed), POLITE_TOKENS if is_polite else BATCH_TOKENS)
        return self._whole_groups(most) or 1

    def _whole_groups(self, rows: int) -> int:
        return rows - rows % self._model.rows_per_group

    def _logits(self, rows: int) -> Logits:
        """A row for each token that asked for one, in the batch's order."""
        shape = (rows, self._model.vocabulary_size)
        if not rows:
            lib.llama_synchronize(self._cache.context)  # A GPU's time belongs to this step.
            return np.empty(shape, np.float32)
        first = ctypes.addressof(lib.llama_get_logits(self._cache.context).contents)
        floats = (ctypes.c_float * (rows * shape[1])).from_address(first)
        logits = np.frombuffer(floats, np.float32).reshape(shape)
        if self._model.banned_tokens:
            logits[:, self._model.banned_tokens] = -np.inf
        return logits

    def _sample(self, sequence: int, run: _Run, logits: Logits) -> None:
        token = self._sampler.choose(logits, run.request.seed, self._cache.length(sequence))
        if not math.isfinite(logits[token]):
            raise ThinkBudgetError(
                f"{self.info.name} gives logits that are not numbers. The file may be corrupt: "
                "download it again."
            )
        if run.request.scored:
            logprob, entropy = self._sampler.score(logits, token)
            run.output.logprobs.append(logprob)
            run.output.entropies.append(entropy)
        run.output.tokens.append(token)
        run.output.ended = self._model.ends_turn(token)
        run.unfed = (token,)


def _hash_model(path: Path) -> str:
    """Of its files' bytes, one after another."""
    digest = hashlib.sha256()
    for shard in shards(str(path)):
        with Path(shard).open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()


def _physical_cores() -> int:
    """llama.cpp's threads wait for each other, so more of them than cores is much slower."""
    return min(psutil.cpu_count(logical=False) or 1, usable_cores())
