"""What Ollama's OpenAI-style route does without saying so, read from its own routes."""

import re

import msgspec

from pytest_thinkbudget.engine.backends.servers import failures
from pytest_thinkbudget.engine.backends.servers.server import Server


class _Loaded(msgspec.Struct):
    name: str
    context_length: int | None = None


class _Status(msgspec.Struct):
    models: list[_Loaded]


class _Modelfile(msgspec.Struct):
    modelfile: str
    parameters: str = ""  # a name and a value on each line


async def context_tokens(server: Server, model: str) -> int | None:
    """Past its context, which is small by default, Ollama drops text. None for other servers."""
    try:
        status = await server.ask_once("/api/ps", _Status)
    except failures.RequestError:
        return None
    return next((each.context_length for each in status.models if each.name == model), None)


async def unmet_sampling(server: Server, model: str, top_k: int) -> list[str]:
    """The lines that the model's Modelfile lacks: a request cannot set these."""
    try:
        shown = await server.ask_once("/api/show", _Modelfile, {"model": model})
    except failures.RequestError:
        return []
    return [
        f"PARAMETER {name} {value}"
        for name, value in {"repeat_penalty": 1, "top_k": top_k}.items()
        if not re.search(rf"^{name}\s+{value}$", shown.parameters, re.MULTILINE)
    ]
