"""How the model is reached and run."""

from collections.abc import Callable, Iterable, Mapping
from typing import Literal, NamedTuple

import msgspec

from pytest_thinkbudget import defaults
from pytest_thinkbudget.budgets import MAX_BUDGET_TOKENS, Budget
from pytest_thinkbudget.errors import ThinkBudgetError

Style = Literal["auto", "native", "prompted"]
Switches = dict[str, object]


class Sampling(NamedTuple):
    temperature: float = defaults.DEFAULT_TEMPERATURE  # 0 is greedy
    top_p: float = defaults.DEFAULT_TOP_P
    top_k: int = defaults.DEFAULT_TOP_K  # 0 keeps every token


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    model: str = defaults.DEFAULT_MODEL
    served_model: str | None = None  # which model to ask for, where a server has several
    thought_limit: int = defaults.DEFAULT_THOUGHT_LIMIT  # tokens; ends an unlimited thought
    answer_limit: int = defaults.DEFAULT_ANSWER_LIMIT  # tokens
    temperature: float | None = None  # these three are the model file's own, unless given
    top_p: float | None = None
    top_k: int | None = None
    first_is_greedy: bool = False  # as in runs of format 1, whatever the temperature
    seed: int = defaults.DEFAULT_SEED
    system: str | None = None
    cut_words: str = "\n\nI have thought enough, and will now give my final answer.\n"
    style: Style = "auto"
    open_marker: str | None = None
    close_marker: str | None = None
    switches_on: str | None = None  # JSON: a template's keywords, or a chat request's fields
    switches_off: str | None = None
    context: int | None = None  # tokens in one sequence; by default the model's own limit
    parallel: int | None = None  # sequences in flight; by default what suits the back end
    gpu_layers: int = defaults.DEFAULT_GPU_LAYERS  # all
    threads: int | None = None
    probes: bool = True  # whether a sweep probes the thoughts that can be
    meter: str = defaults.DEFAULT_METER
    stall_seconds: float = defaults.DEFAULT_STALL_SECONDS  # the longest wait for a sign of progress

    def sampling(self, models_own: Mapping[str, float] | None = None) -> Sampling:
        given = {name: x for name in Sampling._fields if (x := getattr(self, name)) is not None}
        return Sampling(**{**(models_own or {}), **given})

    def as_sent(self, model: "ModelInfo", budgets: Iterable[Budget]) -> "Settings":
        """With the sampling that replies at these budgets really get. None is the server's own."""
        modes = {"on" if budget.thinks else "off" for budget in budgets}
        requests = [fields for mode, fields in model.sent.items() if mode in modes]
        sampling = {
            name: value if not requests or any(name in fields for fields in requests) else None
            for name, value in self.sampling(model.sampling)._asdict().items()
        }
        return msgspec.structs.replace(self, **sampling)

    def switches(self, *, thinking: bool) -> Switches | None:
        """The user's own, if any."""
        text = self.switches_on if thinking else self.switches_off
        return None if text is None else msgspec.json.decode(text, type=Switches)


# The settings that change what a model replies. Runs that differ in one cannot be joined.
REPLY_SETTINGS = (
    "served_model",
    "thought_limit",
    "answer_limit",
    "temperature",
    "top_p",
    "top_k",
    "first_is_greedy",
    "seed",
    "system",
    "cut_words",
    "style",
    "open_marker",
    "close_marker",
    "switches_on",
    "switches_off",
    "context",
)
# Those that may differ on the machine that serves a run.
MACHINE_SETTINGS = ("parallel", "threads", "gpu_layers", "served_model")

_RANGES = {
    "thought_limit": (1, MAX_BUDGET_TOKENS),
    "answer_limit": (1, MAX_BUDGET_TOKENS),
    "temperature": (0, 100),
    "top_p": (0.001, 1),
    "top_k": (0, 10**7),
    "seed": (0, 2**63 - 1),
    "context": (1, 10**8),
    "parallel": (1, 1024),
    "gpu_layers": (-1, 10_000),
    "threads": (1, 512),
    "stall_seconds": (0.01, 10**6),
}
_SWITCHES = """a JSON object as text, such as '{"reasoning_effort": "high"}'"""
_WANTED = {
    "style": "auto, native or prompted",
    "switches_on": _SWITCHES,
    "switches_off": _SWITCHES,
    "probes": "true or false",
}


def checked_settings(fields: Mapping[str, object], name_of: Callable[[str], str] = str) -> Settings:
    """Settings from values or their text. `name_of` gives a field's name as the user knows it."""
    for name, value in fields.items():
        if name not in Settings.__struct_fields__:
            known = ", ".join(Settings.__struct_fields__)
            raise ThinkBudgetError(f"{name!r} is not a setting. The settings are {known}.")
        if not _is_allowed(name, value):
            if name in _RANGES:
                is_whole = name not in ("temperature", "top_p", "stall_seconds")
                least, most = _RANGES[name]
                wanted = f"{'a whole number' if is_whole else 'a number'} from {least} to {most}"
            else:
                wanted = _WANTED.get(name, "text")
            raise ThinkBudgetError(f"{name_of(name)}: {value!r:.40} cannot be used. Give {wanted}.")
    settings = msgspec.convert(fields, Settings, strict=False)
    if bool(settings.open_marker) != bool(settings.close_marker):
        raise ThinkBudgetError(
            f"Give both {name_of('open_marker')} and {name_of('close_marker')}, or neither."
        )
    return settings


def _is_allowed(name: str, value: object) -> bool:
    try:
        settings = msgspec.convert({name: value}, Settings, strict=False)
        settings.switches(thinking=name == "switches_on")
    except msgspec.DecodeError:
        return False
    converted = getattr(settings, name)
    if converted is None or name not in _RANGES:
        return True
    least, most = _RANGES[name]
    return bool(least <= converted <= most)


class ModelInfo(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    backend: str  # stub, llama.cpp, recorded, llama-server, vllm, sglang or chat
    sha256: str | None = None  # of the model file or recording
    family: str | None = None  # whose thinking markers it uses, or "prompted"
    close_marker: str | None = None
    simulated: bool = False
    runs_on: Literal["cpu", "gpu", "loopback", "remote", "nothing"] = "nothing"
    version: str | None = None  # of the back end
    sampling: dict[str, int | float] = {}  # what the model's file recommends
    plain_switches: dict[str, Switches] = {}  # by mode, where its template alone gave the prompt
    # On a chat-only server, by mode: the sampling fields that it takes, and the thinking switch.
    sent: dict[str, dict[str, object]] = {}
