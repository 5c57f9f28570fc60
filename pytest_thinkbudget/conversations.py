"""A prompt is a conversation: an immutable list of messages, made once from what a user gave."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import msgspec

from pytest_thinkbudget.errors import ThinkBudgetError

MAX_PROMPT_CHARACTERS = 4_000_000


class Message(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    role: Literal["system", "user", "assistant"]
    content: str


Conversation = tuple[Message, ...]  # at most one system message, first; the user's comes last
Prompt = str | Sequence[Mapping[str, object] | Message]  # as users give one

# Earlier reasoning, which chat templates drop too, and what a logged message says of itself.
_UNSENT_KEYS = {
    *("reasoning", "reasoning_content", "reasoning_details", "thinking", "thinking_blocks"),
    *("id", "type", "status", "source", "model", "metadata", "annotations", "cache_control"),
}
_TEXT_PARTS = ("text", "input_text", "output_text")
_REASONING_PARTS = ("reasoning", "thinking", "redacted_thinking")


class _Part(msgspec.Struct):
    type: str
    text: str = ""


class _Written(msgspec.Struct, forbid_unknown_fields=True):
    """A message as OpenAI's API takes it."""

    role: Literal["system", "developer", "user", "assistant"]
    content: str | list[_Part] = ""
    name: str | None = None

    @property
    def text(self) -> str:
        if isinstance(self.content, str):
            return self.content
        parts = [part for part in self.content if part.type not in _REASONING_PARTS]
        if others := [part.type for part in parts if part.type not in _TEXT_PARTS]:
            raise ValueError(f"a part is of the type {others[0]!r:.40}, and only text can be sent")
        return "\n".join(part.text for part in parts)


def checked_messages(given: object) -> Conversation:
    """The one reader of messages, for task files, `ask` and the endpoint.

    Chat templates take one system message, which comes first, and no names. So system messages are
    joined, and a name goes before its text where it tells two speakers of one role apart.
    """
    try:
        items = msgspec.convert(msgspec.to_builtins(given), list[dict[str, Any]])
        written = msgspec.convert(list(map(_sent_fields, items)), list[_Written])
        names = {(each.role, each.name) for each in written if each.name}
        speakers = Counter(role for role, _ in names)
        texts = [
            f"{each.name}: {each.text}" if each.name and speakers[each.role] > 1 else each.text
            for each in written
        ]
        "".join(texts).encode()
    except (msgspec.ValidationError, ValueError, TypeError, RecursionError) as error:
        raise ThinkBudgetError(
            f"{given!r:.60} is not a prompt: {error}. Give text, or a list of messages that each "
            "have a `role` (system, developer, user or assistant) and text as their `content`."
        ) from None
    system, turns = [], []
    for each, text in zip(written, texts, strict=True):
        if each.role == "user" or each.role == "assistant":
            turns.append(Message(each.role, text))
        else:
            system.append(text)
    return (Message("system", "\n\n".join(system)), *turns) if system else tuple(turns)


def _sent_fields(message: dict[str, Any]) -> dict[str, Any]:
    """Clients write a field that they do not use, such as `tool_calls`, as null or []."""
    fields = message.items()
    return {key: x for key, x in fields if key not in _UNSENT_KEYS and x not in (None, [], {})}


def checked_conversation(given: object) -> Conversation:
    """A string is one user message."""
    messages = checked_messages([Message("user", given)] if isinstance(given, str) else given)
    if not messages or messages[-1].role != "user" or not messages[-1].content.strip():
        raise ThinkBudgetError(f"{given!r:.60} is not a prompt. It must end with a user's words.")
    if characters(messages) > MAX_PROMPT_CHARACTERS:
        raise ThinkBudgetError(f"A prompt is limited to {MAX_PROMPT_CHARACTERS:,} characters.")
    return messages


def conversation_of(system: str | None, earlier: Conversation, prompt: str) -> Conversation:
    opening = (Message("system", system),) if system else ()
    return (*opening, *earlier, Message("user", prompt))


def characters(conversation: Conversation) -> int:
    return sum([len(message.content) for message in conversation])


def as_dicts(conversation: Conversation, *systems: str | None) -> list[dict[str, str]]:
    """As templates and servers take it. `systems` go before its own system text."""
    texts = [*systems, *(each.content for each in conversation if each.role == "system")]
    system = "\n\n".join(filter(None, texts))
    opening = [Message("system", system)] if system else []
    turns = [each for each in conversation if each.role != "system"]
    return [msgspec.structs.asdict(each) for each in opening + turns]


def identity(conversation: Conversation) -> str:
    """Text that differs between conversations, for keys and seeds."""
    if len(conversation) == 1:
        return conversation[0].content
    return msgspec.json.encode(conversation).decode()


def transcript(conversation: Conversation) -> str:
    """For people to read."""
    if len(conversation) == 1:
        return conversation[0].content
    return "\n\n".join(f"[{message.role}]\n{message.content}" for message in conversation)
