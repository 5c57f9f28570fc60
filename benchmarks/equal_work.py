"""Has llama-server make replies of given lengths, so that no luck of sampling decides a race."""

import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from servers import SLOTS, llama_server

from pytest_thinkbudget.engine.backends.llama.backend import LlamaBackend
from pytest_thinkbudget.engine.families import PROMPTED, detect_family
from pytest_thinkbudget.engine.prompts import Prompter


class Work(NamedTuple):
    prompt: tuple
    budget: int
    think_tokens: int
    tokens: int


def redo_on_llama_server(program, settings, work):
    """Its seconds once it has loaded, and the tokens that it read and generated."""
    backend = LlamaBackend(Path(settings.model), settings)
    family = detect_family(backend, settings)
    prompter = Prompter(backend, family, settings)
    prompts = [prompter.tokens(each.prompt, thinking=each.budget > 0) for each in work]
    backend.close()
    longest = max(len(p) + each.tokens for p, each in zip(prompts, work, strict=True)) + 64
    timings = []

    def complete(text, count):
        request = {"prompt": text, "n_predict": count, "ignore_eos": True, "return_tokens": True}
        reply = client.post("/completion", json=request | settings.sampling()._asdict())
        timings.append(reply.raise_for_status().json()["timings"])
        return text + reply.json()["tokens"]

    def redo(text, each):
        is_cut = each.think_tokens == each.budget
        if each.budget and (is_cut or family is PROMPTED):
            inserted = prompter.cut_tokens if is_cut else prompter.closing_tokens
            complete(complete(text, each.think_tokens) + inserted, each.tokens - each.think_tokens)
        else:
            complete(text, each.tokens)

    with (
        llama_server(program, settings.model, longest) as client,
        ThreadPoolExecutor(SLOTS) as pool,
    ):
        began = time.perf_counter()
        list(pool.map(redo, prompts, work))
        seconds = time.perf_counter() - began
    read, generated = (sum(each[name] for each in timings) for name in ("prompt_n", "predicted_n"))
    assert generated == sum(each.tokens for each in work)
    return {"seconds": seconds, "read": read, "generated": generated}
