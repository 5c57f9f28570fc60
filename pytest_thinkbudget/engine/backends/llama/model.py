"""A loaded GGUF file: its weights, vocabulary and metadata."""

import ctypes
from collections import deque
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import llama_cpp as lib
import psutil

from pytest_thinkbudget.engine.backends.llama.ggml import free_bytes_by_gpu, integer_arrays
from pytest_thinkbudget.engine.backends.llama.memory import Shape
from pytest_thinkbudget.errors import ThinkBudgetError

_LOG_LEVEL_ERROR = 4
_logged_errors: deque[str] = deque(maxlen=3)


@lib.llama_log_callback  # type: ignore[untyped-decorator]
def _log(level: int, text: bytes, _: object) -> None:
    if level == _LOG_LEVEL_ERROR:
        _logged_errors.append(text.decode(errors="replace").strip())


def logged_errors() -> str:
    """What llama.cpp last complained of. Its calls return only a null pointer or a number."""
    return "; ".join(_logged_errors) or "no reason given"


class Model:
    def __init__(self, path: Path, gpu_layers: int) -> None:
        lib.llama_log_set(_log, ctypes.c_void_p(0))
        lib.llama_backend_init()
        params = lib.llama_model_default_params()
        params.n_gpu_layers = gpu_layers
        pointer = lib.llama_model_load_from_file(bytes(path), params)
        if not pointer:
            raise ThinkBudgetError(
                f"Cannot load the model {path} ({logged_errors()}). The file may be corrupt or "
                "cut short: download it again. If it is a new kind of model, upgrade "
                "llama-cpp-python; if the GPU is too small, lower --think-gpu-layers."
            )
        self.pointer = pointer
        vocabulary = lib.llama_model_get_vocab(pointer)
        if not vocabulary:
            raise ThinkBudgetError(f"{path} has no vocabulary. Use a chat model's GGUF file.")
        self._vocabulary = vocabulary
        self.vocabulary_size = lib.llama_vocab_n_tokens(vocabulary)
        self.context_tokens = lib.llama_model_n_ctx_train(pointer)
        self.uses_gpu = gpu_layers != 0 and bool(free_bytes_by_gpu())
        weight_bits = 8 * lib.llama_model_size(pointer) / lib.llama_model_n_params(pointer)
        self.is_full_precision = weight_bits >= 32
        # A CPU multiplies four-bit weights by four rows at once, and by each row left over alone.
        # Seven rows then take half as long again as eight.
        self.rows_per_group = 4 if weight_bits < 6 and not self.uses_gpu else 1
        self.bos, self.eos = lib.llama_vocab_bos(vocabulary), lib.llama_vocab_eos(vocabulary)
        self.wants_bos = lib.llama_vocab_get_add_bos(vocabulary)
        self.ends_turn = cache(lambda token: lib.llama_vocab_is_eog(vocabulary, token))
        self._piece = cache(self._read_piece)
        count = ctypes.c_int32()
        banned = lib.llama_vocab_get_suppress_tokens(vocabulary, ctypes.pointer(count))
        self.banned_tokens: list[int] = banned[: count.value] if banned else []
        self._architecture = self._metadata("general.architecture")
        keys = ("attention.head_count", "attention.head_count_kv", "feed_forward_length")
        self._by_layer = integer_arrays(path, *(f"{self._architecture}.{key}" for key in keys))

    def chat_template(self) -> str | None:
        source = lib.llama_model_chat_template(self.pointer, None)
        return source.decode(errors="replace") if source else None

    def sampling(self) -> dict[str, float]:
        """What its makers recommend, where the file says. A top_k below 1 keeps every token."""
        keys = {"temperature": "temp", "top_p": "top_p", "top_k": "top_k"}
        texts = {name: self._metadata(f"general.sampling.{key}") for name, key in keys.items()}
        own = {name: max(0.0, float(text)) for name, text in texts.items() if text}
        return {name: int(value) if name == "top_k" else value for name, value in own.items()}

    def shape(self) -> Shape:
        """llama.cpp's own counts are those of the first layer, which in a hybrid has no heads."""
        all_heads, kv_heads, feed_forward = self._by_layer
        heads = max(1, lib.llama_model_n_head(self.pointer), *all_heads)
        layers = lib.llama_model_n_layer(self.pointer)
        if not kv_heads:
            each = lib.llama_model_n_head_kv(self.pointer) or heads
            interval = self._number("full_attention_interval") or 1
            kv_heads = [0 if (layer + 1) % interval else each for layer in range(layers)]
        # Nemotron-H has layers that only feed forward, and Falcon-H1 a state beside all its heads.
        bare = list(zip(kv_heads, feed_forward, strict=False)).count((0, 0))
        recurrent = bare or kv_heads.count(0) or layers
        head_length = lib.llama_model_n_embd(self.pointer) // heads
        inner, state = self._number("ssm.inner_size"), self._number("ssm.state_size")
        convolved = inner + 2 * self._number("ssm.group_count") * state
        return Shape(
            kv_heads=max(1, sum(kv_heads)),
            key_length=self._number("attention.key_length") or head_length,
            value_length=self._number("attention.value_length") or head_length,
            element_bytes=4 if self.is_full_precision else 2,
            state_elements=recurrent
            * (inner * state + convolved * self._number("ssm.conv_kernel")),
        )

    def free_bytes(self) -> int:
        """Of the memory that will hold the cache."""
        if self.uses_gpu:
            return sum(free_bytes_by_gpu())
        # Mapped weights count as available, though evicting them would stall every step.
        return int(psutil.virtual_memory().available - lib.llama_model_size(self.pointer))

    def tokenize(self, text: str) -> list[int]:
        data = text.encode()
        room = 3 * len(data) + 8  # Some tokenizers add a space, or spell one with three bytes.
        tokens = (lib.llama_token * room)()
        count = lib.llama_tokenize(self._vocabulary, data, len(data), tokens, room, False, True)
        return tokens[:count]

    def detokenize(self, tokens: Sequence[int]) -> str:
        return b"".join(map(self._piece, tokens)).decode(errors="replace")

    def close(self) -> None:
        lib.llama_model_free(self.pointer)

    def _read_piece(self, token: int) -> bytes:
        if token < 0:  # The model has no such special token.
            return b""
        size = -lib.llama_token_to_piece(self._vocabulary, token, b"", 0, 0, True)
        buffer = ctypes.create_string_buffer(size)
        lib.llama_token_to_piece(self._vocabulary, token, buffer, size, 0, True)
        return buffer.raw

    def _metadata(self, key: str) -> str:
        buffer = ctypes.create_string_buffer(256)
        lib.llama_model_meta_val_str(self.pointer, key.encode(), buffer, len(buffer))
        return buffer.value.decode(errors="replace")

    def _number(self, key: str) -> int:
        """From the architecture's metadata; 0 if it is not there."""
        text = self._metadata(f"{self._architecture}.{key}")
        return int(text) if text.isdigit() else 0
