"""A prompt is a conversation: an immutable list of messages, made once from what a user gave."""

from collections.abc import Mapping, Sequence
from typing import Literal

import msgspec

from pytest_thinkbudget.errors import ThinkBudgetError

MAX_PROMPT_CHARACTERS = 4_000_000


class Message(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    role: Literal["system", "user", "assistant"]
    content: str


Conversation = tuple[Message, ...]  # at most one system message, first; the user's comes last
Prompt = str | Sequence[Mapping[str, str] | Message]  # as users give one


def checked_messages(given: object) -> Conversation:
    try:
        messages = msgspec.convert(given, Conversation)
        for message in messages:
            message.content.encode()
    except (msgspec.ValidationError, UnicodeEncodeError) as error:
        raise ThinkBudgetError(
            f"{given!r:.60} is not a prompt: {error}. Give text, or a list of messages that each "
            "have a `role` (system, user or assistant) and text as their `content`."
        ) from None
    if any(message.role == "system" for message in messages[1:]):
        # Many chat templates would leave it out and say nothing.
        raise ThinkBudgetError("Only the first message may be a system message. Join them.")
    return messages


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
