"""How each family of models marks its thought, and which family a chat template belongs to."""

import re
from dataclasses import dataclass, replace

from pytest_thinkbudget.engine.backend import Backend
from pytest_thinkbudget.engine.settings import Settings, Switches
from pytest_thinkbudget.errors import ThinkBudgetError

_QUESTION = [{"role": "user", "content": "?"}]
_HARMONY_SIGN = "Valid channels: analysis"


@dataclass(frozen=True)
class Family:
    name: str
    opener: str
    closer: str
    sign: str | None = None  # text in a prompt that gives the family away, if not the opener
    after_opener: str = ""
    before_answer: str = ""  # follows the closer, and is no part of the answer
    after_answer: str = ""
    off_is_plain: bool = False  # with its switch off the model writes no markers at all


THINK = Family("<think>", "<think>", "</think>", after_opener="\n", before_answer="\n\n")
MINISTRAL = Family("ministral", "[THINK]", "[/THINK]")

# In order of detection: Granite's prompt mentions <think> too.
FAMILIES = (
    Family(
        "granite",
        "<think>",
        "</think>",
        sign="<response></response>",
        before_answer="<response>",
        after_answer="</response>",
        off_is_plain=True,
    ),
    Family("gemma", "<|channel>thought", "<channel|>", after_opener="\n"),
    Family(
        "gpt-oss",
        "<|channel|>analysis<|message|>",
        "<|end|>",
        sign=_HARMONY_SIGN,
        before_answer="<|start|>assistant<|channel|>final<|message|>",
    ),
    MINISTRAL,
    THINK,
)

# For a model with no thinking mode. Its markers only catch a reply that thinks after all.
PROMPTED = replace(THINK, name="prompted", off_is_plain=True)

_SIGNS_OF_THINKING = re.compile(
    r"[<\[|:_]think|think(ing)?[>\]|_]|reasoning_|[<\[|_]thought|inner_prefix", re.IGNORECASE
)
_OVERRIDES = (
    "Name its markers with --think-open-marker and --think-close-marker, and its template's "
    "keywords with --think-switches-on and --think-switches-off, or, if the model has no thinking "
    "mode, pass --think-style=prompted."
)


def find_switches(backend: Backend, settings: Settings) -> tuple[Switches, Switches]:
    """The template's keywords with thinking on, and off."""
    on, off = settings.switches(thinking=True), settings.switches(thinking=False)
    if on is not None and off is not None:
        return on, off
    own_on, own_off = _templates_switches(backend)
    return own_on if on is None else on, own_off if off is None else off


def _templates_switches(backend: Backend) -> tuple[Switches, Switches]:
    """One keyword at most: templates and servers raise on mixes, and on efforts not their own."""
    for name in ("enable_thinking", "thinking"):
        text = backend.render(_QUESTION, {name: True})
        if _HARMONY_SIGN in text:
            return {"reasoning_effort": "medium"}, {"reasoning_effort": "low"}
        if text != backend.render(_QUESTION, {name: False}):
            return {name: True}, {name: False}
    return {}, {}


def detect_family(backend: Backend, settings: Settings) -> Family:
    if settings.style == "prompted":
        return PROMPTED
    if settings.open_marker and settings.close_marker:
        return Family("custom", settings.open_marker, settings.close_marker)
    on, off = (backend.render(_QUESTION, each) for each in find_switches(backend, settings))
    for family in FAMILIES:
        if (family.sign or family.opener) in on + off:
            return family
    if on != off:
        reason = "its template has a thinking switch, but no markers that are known here"
    elif _SIGNS_OF_THINKING.search(on + backend.chat_template):
        reason = "its template speaks of thinking, but the switch changes nothing"
    elif any(len(backend.tokenize(family.closer)) == 1 for family in (THINK, MINISTRAL)):
        reason = "it has tokens for thinking, but its template never uses them"
    elif backend.render(_QUESTION, {"reasoning_effort": "low"}) != on:
        reason = "its template takes a reasoning_effort, but has no markers that are known here"
    elif settings.style == "native":
        reason = "its template shows no thinking mode"
    else:
        return PROMPTED
    raise ThinkBudgetError(f"Cannot tell how {backend.info.name} thinks: {reason}. {_OVERRIDES}")
