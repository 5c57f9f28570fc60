"""What --think-model names, and where that is."""

import re
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from pytest_thinkbudget.errors import ThinkBudgetError

ModelSource = Literal["stub", "file", "hub", "server", "recording"]

_FORMS = (
    "Give stub, FILE.gguf, hf:OWNER/REPO/FILE.gguf, a server's URL, or a FILE.jsonl of replies."
)
_SHARD = re.compile(r"(.*)-\d{5}-of-(?!00000)(\d{5})\.gguf")


def model_source(model: str) -> ModelSource:
    if model == "stub":
        return "stub"
    if model.startswith("hf:"):
        return "hub"
    if model.lower().startswith(("http://", "https://")):
        return "server"
    return "recording" if model.lower().endswith(".jsonl") else "file"


def locate(model: str) -> str:
    """The model as the engine opens it. A file on the hub is downloaded first, once."""
    source = model_source(model)
    if source == "stub":
        return model
    if source == "server":
        from pytest_thinkbudget.engine.backends.servers.address import parse_urls

        parse_urls(model)  # refuses one that would put a secret in run.json
        return model
    if source != "hub" and not Path(model).expanduser().is_file():
        raise ThinkBudgetError(f"The model file {model} does not exist. {_FORMS}")
    if source != "recording" and not find_spec("llama_cpp"):
        raise ThinkBudgetError(
            "A GGUF model needs llama-cpp-python, which is not installed. Install the [llama] "
            "extra: run pip install '.[llama]' in the checkout, or pip install llama-cpp-python."
        )
    path = Path(_download(model) if source == "hub" else model).expanduser()
    # Shards are found by name, and in the hub's cache a link leads to a blob that has none.
    keeps_name = source == "hub" or _SHARD.fullmatch(path.name)
    files = shards(str(path.absolute() if keeps_name else path.resolve()))
    if missing := [file for file in files if not Path(file).is_file()]:
        raise ThinkBudgetError(
            f"{model} is split into {len(files)} files, and {missing[0]} is missing. Put them all "
            "in one folder."
        )
    return files[0]


def shards(file: str) -> list[str]:
    """All the files of a split GGUF in order, given any of them. Any other file is alone."""
    if not (match := _SHARD.fullmatch(file)):
        return [file]
    return [f"{match[1]}-{n:05}-of-{match[2]}.gguf" for n in range(1, int(match[2]) + 1)]


def _download(model: str) -> str:
    from huggingface_hub import hf_hub_download

    parts = model.removeprefix("hf:").split("/", 2)
    if len(parts) != 3 or not all(parts) or not parts[2].lower().endswith(".gguf"):
        raise ThinkBudgetError(f"{model} does not name a file on the hub. {_FORMS}")
    owner, repository, file = parts
    try:
        paths = [hf_hub_download(f"{owner}/{repository}", shard) for shard in shards(file)]
    except Exception as error:  # Its errors come from several libraries and share no base.
        raise ThinkBudgetError(
            f"Cannot download {model}: {' '.join(str(error).split())} Check the name and the "
            "network, set HF_TOKEN for a gated model, or pass a local FILE.gguf."
        ) from error
    return paths[0]
