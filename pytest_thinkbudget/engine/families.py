"""How each family of models marks its thought, and which family a chat template belongs to."""

import re
from dataclasses import dataclass, replace

from pytest_thinkbudget.engine.backend import Backend
from pytest_thinkbudget.engine.settings import Settings
from pytest_thinkbudget.errors import ThinkBudgetError

# A template ignores the switches that it does not know, so every one is always passed.
SWITCHES_ON = {"enable_thinking": True, "thinking": True, "reasoning_effort": "medium"}
SWITCHES_OFF = {"enable_thinking": False, "thinking": False, "reasoning_effort": "low"}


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
        sign="Valid channels: analysis",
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
    "Name its markers with --think-open-marker and --think-close-marker, or, if the model has "
    "no thinking mode, pass --think-style=prompted."
)


def detect_family(backend: Backend, settings: Settings) -> Family:
    if settings.style == "prompted":
        return PROMPTED
    if settings.open_marker and settings.close_marker:
        return Family("custom", settings.open_marker, settings.close_marker)
    question = [{"role": "user", "content": "?"}]
    on, off = backend.render(question, SWITCHES_ON), backend.render(question, SWITCHES_OFF)
    for family in FAMILIES:
        if (family.sign or family.opener) in on + off:
            return family
    if on != off:
        reason = "its template has a thinking switch, but no markers that are known here"
    elif _SIGNS_OF_THINKING.search(on + backend.chat_template):
        reason = "its template speaks of thinking, but the switch changes nothing"
    elif any(len(backend.tokenize(family.closer)) == 1 for family in (THINK, MINISTRAL)):
        reason = "it has tokens for thinking, but its template never uses them"
    elif settings.style == "native":
        reason = "its template shows no thinking mode"
    else:
        return PROMPTED
    raise ThinkBudgetError(f"Cannot tell how {backend.info.name} thinks: {reason}. {_OVERRIDES}")
