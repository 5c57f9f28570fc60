"""How much longer twelve questions on one long document take than one, as whole commands.

python benchmarks/document.py MODEL.gguf DATA_DIR [PYTEST OPTIONS]
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from pytest_thinkbudget import gsm8k

DOCUMENT_CHARACTERS = 5500  # about 1,500 tokens
ROUNDS = 3


def seconds(folder, document, questions, model, options):
    rows = [
        {"prompt": f"{document}\n\nWhat is the first number in story {n}?", "answer": n}
        for n in range(1, questions + 1)
    ]
    (folder / "stories.tasks.json").write_text(json.dumps(rows))
    out = Path(tempfile.mkdtemp(dir=folder))
    command = [sys.executable, "-m", "pytest", f"--think-model={model}", f"--think-out={out}"]
    began = time.perf_counter()
    subprocess.run([*command, *options], cwd=folder, check=True, capture_output=True)
    [spent] = json.loads((out / "run.json").read_text())["sittings"]
    return time.perf_counter() - began, spent.get("read_tokens"), spent["generated_tokens"]


def main(model, data, *options):
    stories = [task.prompt.partition("\n")[0] for task in gsm8k.load(Path(data)).tasks[:40]]
    numbered = (f"Story {number}: {text}" for number, text in enumerate(stories, 1))
    document = "\n".join(numbered)[:DOCUMENT_CHARACTERS]
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(ROUNDS):
            one, twelve = (
                seconds(Path(folder), document, count, Path(model).resolve(), options)
                for count in (1, 12)
            )
            shown = "{:.1f} s, {} tokens read, {} generated".format
            print(f"one: {shown(*one)}; twelve: {shown(*twelve)}; {twelve[0] / one[0]:.2f}x")


if __name__ == "__main__":
    main(*sys.argv[1:])
