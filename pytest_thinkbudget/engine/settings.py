"""How the model is reached and run."""

from typing import Literal

import msgspec

Style = Literal["auto", "native", "prompted"]


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    model: str = "stub"
    served_model: str | None = None  # which model to ask for, where a server has several
    thought_limit: int = 16384  # tokens; ends an unlimited thought
    answer_limit: int = 4096  # tokens
    temperature: float = 0.6  # this and the next three apply after sample 0, which is greedy
    top_p: float = 0.95
    top_k: int = 20  # 0 keeps every token
    seed: int = 0
    system: str | None = None
    cut_words: str = "\n\nI have thought enough, and will now give my final answer.\n"
    style: Style = "auto"
    open_marker: str | None = None
    close_marker: str | None = None
    context: int | None = None  # tokens in one sequence; by default the model's own limit
    parallel: int | None = None  # sequences in flight; by default what suits the back end
    gpu_layers: int = -1  # all
    threads: int | None = None
    meter: str = "auto"
    stall_seconds: float = 600.0  # the longest wait for a sign of progress


# The settings that change what a model replies. Runs that differ in one cannot be joined.
REPLY_SETTINGS = (
    "served_model",
    "thought_limit",
    "answer_limit",
    "temperature",
    "top_p",
    "top_k",
    "seed",
    "system",
    "cut_words",
    "style",
    "open_marker",
    "close_marker",
    "context",
)


class ModelInfo(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    backend: str  # stub, llama.cpp, recorded, llama-server, vllm, sglang or chat
    sha256: str | None = None  # of the model file or recording
    family: str | None = None  # whose thinking markers it uses, or "prompted"
    close_marker: str | None = None
    simulated: bool = False
    runs_on: Literal["cpu", "gpu", "loopback", "remote", "nothing"] = "nothing"
    version: str | None = None  # of the back end
