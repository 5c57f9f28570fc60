"""The chat back end against a real Ollama, on a tiny model that thinks "hm" and answers 42."""

import pytest
from engines import job_of
from llama_servers import OllamaProcess
from tiny_models import write_model

from pytest_thinkbudget.budgets import as_budget
from pytest_thinkbudget.errors import ThinkBudgetError

CHAIN = ("<think>", "h", "m", "</think>", "4", "2", "<|im_end|>")
# Ollama takes the markers from around .Thinking.
THINKING = (
    "{{ range .Messages }}<|im_start|>{{ .Role }} "
    "{{ if .Thinking }}<think>{{ .Thinking }}</think>{{ end }}{{ .Content }}<|im_end|>{{ end }}"
    "<|im_start|>assistant <think>{{ if not .Think }}</think>{{ end }}"
)
MODELFILES = {
    "usual": f'TEMPLATE """{THINKING}"""',
    "neutral": f'TEMPLATE """{THINKING}"""\nPARAMETER repeat_penalty 1\nPARAMETER top_k 20\n'
    "PARAMETER num_ctx 256",
    "plain": 'TEMPLATE """{{ .Prompt }}</think>"""',
}
BOTH = job_of("What is 6 times 7?", budgets=(0, "unlimited"))


@pytest.fixture(scope="module")
def ollama(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ollama")
    process = OllamaProcess(folder)
    try:
        model = write_model(folder / "tiny.gguf", chain=CHAIN)
        for name, lines in MODELFILES.items():
            process.create(name, f"FROM {model}\n{lines}")
        yield process
    finally:
        process.stop()


def test_thinking_is_switched_parted_and_counted(ollama, engine, sweep):
    source = engine(ollama, served_model="neutral")
    got = sweep(source, BOTH)
    replies = [got[0, budget].reply for budget in BOTH.budgets]
    assert [(r.thought, r.answer, r.finish, r.tokens, r.flags) for r in replies] == [
        ("", "42", "stop", 3, ()),
        ("hm", "42", "stop", 6, ()),
    ]
    assert (source.info.backend, source.notes) == ("chat", [])


def test_a_limit_inside_the_thought_leaves_no_answer(ollama, engine, sweep):
    job = job_of("?", budgets=("unlimited",), total_limit=2)
    reply = sweep(engine(ollama, served_model="neutral"), job)[0, "unlimited"].reply
    assert (reply.answer, reply.finish, reply.tokens, reply.think_tokens) == ("", "cut_off", 2, 2)


def test_a_prompt_that_ollama_shortens_is_an_error(ollama, engine, sweep):
    got = sweep(engine(ollama, served_model="neutral"), job_of("x" * 400, budgets=(0,)))
    assert "outgrew Ollama's context of 256" in got[0, 0].error


@pytest.mark.parametrize(("length", "is_whole"), [(20, True), (400, False)])
def test_so_is_a_conversation_that_loses_a_turn(ollama, engine, sweep, length, is_whole):
    turns = [("user", "x" * length), ("assistant", "y"), ("user", "?")]
    job = job_of([{"role": role, "content": text} for role, text in turns], budgets=(0,))
    got = sweep(engine(ollama, served_model="neutral"), job)[0, 0]
    assert got.reply.answer == "42" if is_whole else "comes close to Ollama's context" in got.error


def test_a_model_that_cannot_think_runs_only_budget_0(ollama, engine, sweep):
    source = engine(ollama, served_model="plain")
    with pytest.raises(ThinkBudgetError, match="does not support thinking"):
        source.check(as_budget("unlimited"))
    assert sweep(source, BOTH)[0, 0].reply.answer == "42"


def test_a_run_states_that_ollama_applies_its_own_penalty(ollama, project):
    project.sums(2, 'assert budgeted_model.ask(task.prompt).answer == "42"')
    options = ("--think-served-model=usual", "--budget=unlimited", "--think-meter=none")
    done = project.run(f"--think-model={ollama.url}", *options)
    seen = [(record["hidden_pass"], record["flags"]) for record in done.records.values()]
    assert seen == [(True, ["server_sampling"])] * 4
    assert "4 of 4 replies are flagged server_sampling" in done.text
    assert "PARAMETER repeat_penalty 1; PARAMETER top_k 20" in done.text
    assert "repeat_penalty (1.1" in done.info["sittings"][0]["notes"][0]
