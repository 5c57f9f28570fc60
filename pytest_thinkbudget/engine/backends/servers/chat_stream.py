"""Reads a streamed chat completion, and parts its thought from its answer."""

from dataclasses import dataclass

import msgspec

from pytest_thinkbudget.engine.backends.servers.server import Event
from pytest_thinkbudget.engine.families import FAMILIES, THINK, Family
from pytest_thinkbudget.engine.markers import answer_in_text
from pytest_thinkbudget.engine.settings import Settings

# A stream has at most one event with text for each token, and a few for markers that it adds.
_SPARE_EVENTS = 16
# A token is at least a byte, but servers drop control tokens and broken UTF-8 from the text.
_MOST_TOKENS_PER_BYTE = 4
_MOST_LETTERS_PER_TOKEN = 16  # on average, and four times what is usual

# Servers put these around a thought too. But a prompt may ask for them in an answer.
_OTHER_TAGS = tuple(
    Family(name, f"<{name}>", f"</{name}>") for name in ("thought", "thinking", "seed:think")
)


class _Part(msgspec.Struct):
    type: str = "text"
    text: str = ""
    thinking: "str | list[_Part]" = ""  # Mistral


class _Delta(msgspec.Struct):
    content: str | list[_Part] | None = None
    reasoning: str | None = None  # Ollama, vLLM
    reasoning_content: str | None = None  # llama-server, SGLang, LM Studio, DeepSeek


class _Choice(msgspec.Struct):
    delta: _Delta | None = None
    finish_reason: str | None = None


class _Details(msgspec.Struct):
    reasoning_tokens: int | None = None


class Usage(msgspec.Struct):
    prompt_tokens: int
    completion_tokens: int
    total_tokens: int = 0
    completion_tokens_details: _Details | None = None

    @property
    def tokens(self) -> int:
        """Some APIs leave a hidden thought out of completion_tokens, but not out of the total."""
        return max(self.completion_tokens, self.total_tokens - self.prompt_tokens)

    def can_hold(self, answer: str) -> bool:
        """Whether the tokens that were not counted as thought could spell so long an answer."""
        tokens = self.tokens - (self.think_tokens or 0) + _SPARE_EVENTS
        return (
            not self.think_tokens
            or sum(map(str.isalnum, answer)) <= _MOST_LETTERS_PER_TOKEN * tokens
        )

    @property
    def think_tokens(self) -> int | None:
        """None for 0, which servers that do not count also report."""
        stated = self.completion_tokens_details and self.completion_tokens_details.reasoning_tokens
        return stated or self.tokens - self.completion_tokens or None


class Chunk(Event):
    choices: list[_Choice] | None = None
    usage: Usage | None = None

    @property
    def has_output(self) -> bool:
        deltas = [choice.delta for choice in self.choices or [] if choice.delta]
        return any(delta.content or delta.reasoning or delta.reasoning_content for delta in deltas)


@dataclass(frozen=True)
class Parted:
    thought: str
    answer: str
    flags: tuple[str, ...] = ()
    opened_by_prompt: bool = False  # the text held a closing marker and no opening one
    has_leaked: bool = False  # a thought with a field of its own ran on into the content


class ChatStream:
    def __init__(self, max_tokens: int) -> None:
        self._events_left = max_tokens + _SPARE_EVENTS
        self.content = ""
        self.reasoning = ""
        self.finish: str | None = None
        self.usage: Usage | None = None

    @property
    def overran(self) -> bool:
        return self._events_left < 0

    @property
    def hides_thought(self) -> bool:
        """The counts show a thought: by name, or as far more tokens than the text can hold."""
        most = _MOST_TOKENS_PER_BYTE * len(self.content.encode()) + _SPARE_EVENTS
        return bool(self.usage and (self.usage.think_tokens or self.usage.tokens > most))

    @property
    def is_cut_off(self) -> bool:
        return (self.finish or "").lower() in ("length", "max_tokens", "model_length")

    def take(self, chunk: Chunk) -> bool:
        self.usage = chunk.usage or self.usage
        for choice in chunk.choices or []:
            delta = choice.delta or _Delta()
            self.content += _text(delta.content)
            self.reasoning += delta.reasoning or delta.reasoning_content or _thought(delta.content)
            self.finish = choice.finish_reason or self.finish
        self._events_left -= chunk.has_output
        return not self.overran


def _text(content: str | list[_Part] | None) -> str:
    if isinstance(content, list):
        return "".join(each.text for each in content if each.type in ("text", "output_text"))
    return content or ""


def _thought(content: str | list[_Part] | None) -> str:
    parts = content if isinstance(content, list) else []
    thoughts = (each for each in parts if each.type in ("thinking", "reasoning"))
    return "".join(_text(each.thinking) or each.text for each in thoughts)


def inline_families(settings: Settings, *, may_think: bool) -> tuple[Family, ...]:
    if settings.open_marker and settings.close_marker:
        return (Family("custom", settings.open_marker, settings.close_marker),)
    return FAMILIES + _OTHER_TAGS if may_think else FAMILIES


def part(stream: ChatStream, families: tuple[Family, ...], *, is_open: bool | None) -> Parted:
    """`is_open` is as for `answer_in_text`, unless the thought came in a field of its own."""
    text, has_field = stream.content, bool(stream.reasoning.strip())
    # Families may share their markers, and differ in what they put around the answer.
    marked = [f for f in families if f.closer in text or text.lstrip().startswith(f.opener)]
    family = max(marked or [THINK], key=lambda f: (f.closer + f.before_answer in text, f is THINK))
    answer = answer_in_text(text, family, is_open=None if has_field else is_open)
    thought = text[: answer.start].lstrip()
    is_opened = thought.startswith(family.opener)
    inside = thought.removeprefix(family.opener).removesuffix(family.closer)
    if has_field:
        return Parted(stream.reasoning + inside, answer.text, has_leaked=bool(inside.strip()))
    return Parted(inside, answer.text, answer.flags, bool(thought) and not is_opened)
