"""What differs between the servers that take and return token ids."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import msgspec

from pytest_thinkbudget.engine.backend import Messages
from pytest_thinkbudget.engine.backends.servers.listing import Listing
from pytest_thinkbudget.engine.backends.servers.server import Server, sampling_fields
from pytest_thinkbudget.engine.settings import Settings


class Tokens(msgspec.Struct):
    tokens: list[int]


@dataclass(frozen=True)
class Completion:
    tokens: list[int]
    ended: bool
    logprobs: list[float]  # of the last tokens, as far back as all are known
    prompt_tokens: int | None  # as the server counted them


@dataclass
class Dialect(ABC):
    name: ClassVar[str]
    scores_cheaply: ClassVar[bool]  # so that a whole thought may be scored for its answer's sake
    server: Server
    model: str
    slots: int
    context_tokens: int
    version: str | None
    chat_template: str = ""
    start_tokens: Sequence[int] = ()

    @classmethod
    @abstractmethod
    async def open(cls, listing: Listing, settings: Settings) -> Self: ...

    @abstractmethod
    async def render(self, messages: Messages, switches: Mapping[str, object]) -> str: ...

    @abstractmethod
    async def tokenize(self, text: str) -> list[int]: ...

    @abstractmethod
    async def detokenize(self, tokens: Sequence[int]) -> str: ...

    @abstractmethod
    async def _request(
        self, prompt: Sequence[int], max_tokens: int, sampling: Mapping[str, float], scored: bool
    ) -> Completion: ...

    async def complete_once(
        self, prompt: Sequence[int], max_tokens: int, sampling: Mapping[str, float], scored: bool
    ) -> Completion:
        """From one token to `max_tokens`: the turn may go on though fewer came."""
        completion = await self._request(prompt, max_tokens, sampling, scored)
        if not completion.tokens:
            raise self.server.fault("sent an empty reply, with no token ids")
        if len(completion.tokens) > max_tokens:
            raise self.server.fault(f"sent more than the limit of {max_tokens} tokens")
        if completion.prompt_tokens not in (None, len(prompt)):
            raise self.server.fault(
                f"read {completion.prompt_tokens} tokens of a prompt of {len(prompt)}"
            )
        return completion

    async def ping(self) -> None:
        await self.complete_once([0], 1, sampling_fields(Settings(), None, 0), scored=False)
