"""What Ollama's OpenAI-style route does without saying so, read from its own routes."""

import re

import msgspec

from pytest_thinkbudget.conversations import Conversation
from pytest_thinkbudget.engine.backends.servers import failures
from pytest_thinkbudget.engine.backends.servers.chat_stream import Usage
from pytest_thinkbudget.engine.backends.servers.server import Server
from pytest_thinkbudget.errors import ThinkBudgetError

_MOST_TOKENS_AROUND_A_TURN = 32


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


def check_room(context_tokens: int, prompt: Conversation, usage: Usage) -> None:
    """Ollama leaves out a turn only if it does not fit beside the later ones, which it counts."""
    earlier = (message for message in prompt[:-1] if message.role != "system")
    turns = [len(each.content.encode()) + _MOST_TOKENS_AROUND_A_TURN for each in earlier]
    if usage.prompt_tokens + usage.tokens > context_tokens:
        cause = "The reply outgrew"
    elif usage.prompt_tokens + max(turns, default=0) > context_tokens:
        cause = "The conversation comes close to"
    else:
        return
    raise ThinkBudgetError(
        f"{cause} Ollama's context of {context_tokens} tokens, past which it drops part of the "
        "prompt or thought. Raise OLLAMA_CONTEXT_LENGTH or the model's num_ctx."
    )


async def unmet_sampling(server: Server, model: str, top_k: int) -> dict[str, int]:
    """The parameters that the model's Modelfile lacks: a request cannot set these."""
    try:
        shown = await server.ask_once("/api/show", _Modelfile, {"model": model})
    except failures.RequestError:
        return {}
    return {
        name: value
        for name, value in {"repeat_penalty": 1, "top_k": top_k}.items()
        if not re.search(rf"^{name}\s+{value}$", shown.parameters, re.MULTILINE)
    }
