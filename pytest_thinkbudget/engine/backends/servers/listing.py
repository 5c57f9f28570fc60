"""A server's list of models, which says what kind of server it is and which model to ask for."""

from dataclasses import dataclass
from pathlib import PureWindowsPath
from typing import Any

import msgspec

from pytest_thinkbudget.engine.backends.servers import failures
from pytest_thinkbudget.engine.backends.servers.server import Server
from pytest_thinkbudget.errors import ThinkBudgetError

_NAMES_SHOWN = 12


class _Weights(msgspec.Struct, frozen=True):
    n_params: int | None = None
    size: int | None = None  # bytes


class ModelCard(msgspec.Struct):
    id: str
    owned_by: str | None = None
    aliases: list[str] | None = None
    max_model_len: int | None = None  # vLLM, SGLang
    meta: _Weights | None = None  # llama-server


class _ModelList(msgspec.Struct):
    data: list[ModelCard] | None  # Ollama sends null for none


_LIST_SHAPES: Any = _ModelList | list[ModelCard]  # some hosted APIs send the bare list


@dataclass(frozen=True)
class Listing:
    server: Server
    prefix: str  # of its OpenAI-style routes
    card: ModelCard

    @property
    def name(self) -> str:
        """Without the folder of a model file, which differs from one machine to the next."""
        name = self.server.key.hide_in_reply(self.card.id)
        return PureWindowsPath(name).name if name.endswith(".gguf") else name  # splits at / too


async def read_listing(server: Server, wanted: str | None) -> Listing:
    for prefix in ("/v1", ""):  # some hosted APIs have a version of their own in the URL
        try:
            listed = await server.ask(prefix + "/models", _LIST_SHAPES)
        except failures.RefusedError as error:
            if error.status == 401 and server.key.headers():
                if wanted:
                    break  # The chat route will judge the key.
                raise ThinkBudgetError(
                    f"{error} If the key is right, name the model with --think-served-model: some "
                    "APIs, such as Anthropic's, take no bearer token for their list of models."
                ) from None
            if error.status not in (404, 405):
                raise
        else:
            cards = listed if isinstance(listed, list) else listed.data or []
            return Listing(server, prefix, _choose(server, cards, wanted))
    if wanted:
        return Listing(server, "/v1", ModelCard(wanted))
    raise ThinkBudgetError(
        f"The server at {server.url} has no list of models at /v1/models. Give the base URL of "
        "its OpenAI-style API, or name the model with --think-served-model."
    )


def _choose(server: Server, cards: list[ModelCard], wanted: str | None) -> ModelCard:
    """A name must be in the list: given an unknown one, some servers use whatever is loaded."""
    if wanted is None and len(cards) == 1:
        return cards[0]
    spellings = {wanted, f"{wanted}:latest", f"models/{wanted}"} if wanted else set()
    for card in cards:
        if spellings & {card.id, *(card.aliases or [])}:
            return card
    if not cards:
        raise ThinkBudgetError(f"The server at {server.url} has no model. Load one first.")
    names = ", ".join(repr(server.key.hide_in_reply(card.id)) for card in cards[:_NAMES_SHOWN])
    more = ", ..." if len(cards) > _NAMES_SHOWN else ""
    problem = f"has no model {wanted!r}" if wanted else "has several models"
    raise ThinkBudgetError(
        f"The server at {server.url} {problem}. Choose with --think-served-model: {names}{more}."
    )
