"""The engine's time outside llama_decode, on a model and on a 250,000-token vocabulary.

    python benchmarks/engine.py MODEL.gguf DATA_DIR

The large vocabulary belongs to a tiny random model, so only its cost per token means anything.
"""

import sys
import tempfile
import time
from pathlib import Path

import llama_cpp

from pytest_thinkbudget import gsm8k
from pytest_thinkbudget.engine.runners import open_runner
from pytest_thinkbudget.engine.settings import Settings

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from engines import job_of
from tiny_models import write_model

decode = llama_cpp.llama_decode
decode_seconds = []


def timed_decode(context, batch):
    began = time.perf_counter()
    status = decode(context, batch)
    llama_cpp.llama_synchronize(context)
    decode_seconds.append(time.perf_counter() - began)
    return status


def measure(name, model, prompts, budgets, temperature):
    source = open_runner(Settings(model=str(model), answer_limit=96, temperature=temperature))
    for number, prompt in enumerate(prompts):
        source.queue.add(number, job_of(prompt=prompt, budgets=budgets))
    decode_seconds.clear()
    began = time.perf_counter()
    while source.has_work():
        source.step()
    seconds = time.perf_counter() - began
    outside = seconds - sum(decode_seconds)
    print(
        f"{name}, temperature {temperature}: {outside / seconds:.1%} of {seconds:.1f} s, "
        f"{1e6 * outside / source.tokens.generated:.0f} microseconds a generated token"
    )
    source.close()


def main(model, data):
    llama_cpp.llama_decode = timed_decode
    prompts = [task.prompt for task in gsm8k.load(Path(data)).tasks[100:112]]
    for temperature in (0, 0.6):
        measure(Path(model).name, model, prompts, (0, 48, 192), temperature)
    with tempfile.TemporaryDirectory() as folder:
        large = write_model(Path(folder, "large.gguf"), vocabulary_size=250_000)
        for temperature in (0, 0.6):
            # With thinking off every token is part of an answer, and so is scored.
            measure("250,000 tokens, all scored", large, prompts, (0,), temperature)


if __name__ == "__main__":
    main(*sys.argv[1:])
