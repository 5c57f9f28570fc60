"""Finds out what kind of server each URL is, and opens them as one model."""

import asyncio

from msgspec.structs import replace

from pytest_thinkbudget.energy.ledger_choice import open_ledger
from pytest_thinkbudget.engine.backend import Backend
from pytest_thinkbudget.engine.backends.servers import failures
from pytest_thinkbudget.engine.backends.servers.address import is_loopback, parse_urls
from pytest_thinkbudget.engine.backends.servers.chat import ChatServer
from pytest_thinkbudget.engine.backends.servers.chat_endpoint import ChatEndpoint
from pytest_thinkbudget.engine.backends.servers.dialect import Dialect
from pytest_thinkbudget.engine.backends.servers.listing import Listing, read_listing
from pytest_thinkbudget.engine.backends.servers.llama_server import LlamaServer
from pytest_thinkbudget.engine.backends.servers.network import Network
from pytest_thinkbudget.engine.backends.servers.token_server import TokenServer
from pytest_thinkbudget.engine.backends.servers.vllm_sglang import Sglang, Vllm
from pytest_thinkbudget.engine.settings import ModelInfo, Settings
from pytest_thinkbudget.errors import ThinkBudgetError

_DIALECTS_BY_OWNER: dict[str | None, type[Dialect]] = {
    "llamacpp": LlamaServer,
    "vllm": Vllm,
    "sglang": Sglang,
}


def connect(settings: Settings) -> Backend | ChatServer:
    network = Network(parse_urls(settings.model), settings.stall_seconds)
    try:
        return network.call(_open(network, settings))
    except BaseException:
        network.close()
        raise


async def _open(network: Network, settings: Settings) -> Backend | ChatServer:
    listings = await asyncio.gather(
        *(read_listing(server, settings.served_model) for server in network.servers)
    )
    found = await asyncio.gather(*(_open_dialect(listing, settings) for listing in listings))
    _refuse_a_mix(listings, found)
    dialects = [dialect for dialect in found if dialect]
    versions = sorted({dialect.version for dialect in dialects if dialect.version})
    info = ModelInfo(
        name=listings[0].name,
        backend=dialects[0].name if dialects else "chat",
        runs_on="loopback" if all(is_loopback(s.url) for s in network.servers) else "remote",
        version=network.servers[0].key.hide_in_reply(", ".join(versions)) or None,
    )
    if dialects:
        return TokenServer(network, dialects, info, settings)
    if settings.style == "prompted":
        raise ThinkBudgetError(
            f"--think-style=prompted needs token ids, and the server of {info.name} offers only "
            "chat. Serve the model with llama-server, vLLM or SGLang."
        )
    endpoints = [ChatEndpoint(listing, settings) for listing in listings]
    await asyncio.gather(*(endpoint.open() for endpoint in endpoints))
    if any(endpoint.sent() != endpoints[0].sent() for endpoint in endpoints):
        raise ThinkBudgetError(
            f"The servers of {info.name} take different sampling settings or thinking switches, so "
            "their replies cannot be pooled. Run them one by one, and compare the runs."
        )
    info = replace(info, sent=endpoints[0].sent())
    ledger = open_ledger(settings.meter, info.runs_on)
    return ChatServer(network, endpoints, info, settings, ledger)


async def _open_dialect(listing: Listing, settings: Settings) -> Dialect | None:
    """None for a server that offers only chat."""
    dialect = _DIALECTS_BY_OWNER.get(listing.card.owned_by)
    try:
        return await dialect.open(listing, settings) if dialect else None
    except failures.RefusedError as error:
        if error.status in (403, 404, 405):  # behind a gateway that passes on only chat
            return None
        raise


def _refuse_a_mix(listings: list[Listing], dialects: list[Dialect | None]) -> None:
    traits = [
        {
            "kind": dialect.name if dialect else "chat",
            "model": listing.name,
            "size of the weights": listing.card.meta,
            "chat template": dialect.chat_template if dialect else None,
        }
        for listing, dialect in zip(listings, dialects, strict=True)
    ]
    for listing, other in zip(listings, traits, strict=True):
        for trait, value in traits[0].items():
            if other[trait] != value:
                both = f" ({value} and {other[trait]})" if trait in ("kind", "model") else ""
                raise ThinkBudgetError(
                    f"The servers at {listings[0].server.url} and {listing.server.url} differ in "
                    f"the {trait}{both}, so their replies cannot be pooled. Serve the same model "
                    "in the same way on each, or run them one by one and compare the runs."
                )
