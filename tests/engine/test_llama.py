"""The engine on real llama.cpp, against a plain loop that knows nothing of it."""

from array import array

import numpy as np
import pytest
from engines import answer_all, drain, job_of
from tiny_models import SILENT_TEMPLATE, write_model

from pytest_thinkbudget.engine.runners import open_runner
from pytest_thinkbudget.engine.settings import Settings
from pytest_thinkbudget.errors import ThinkBudgetError

THOUGHT_LIMIT, ANSWER_LIMIT, CUT = 40, 12, " Enough."
LIMITS = {"thought_limit": THOUGHT_LIMIT, "answer_limit": ANSWER_LIMIT, "threads": 1}
GREEDY = {"temperature": 0, **LIMITS}
PROMPTS = [f"question {number} " * (1 + number % 4) for number in range(14)]
ARCHITECTURES = pytest.mark.parametrize("architecture", ["llama", "qwen35"])


class SingleRuns:
    """One sequence, a fresh start for each budget, and a token at a time."""

    def __init__(self, path):
        import llama_cpp

        precise = {"type_k": llama_cpp.GGML_TYPE_F32, "type_v": llama_cpp.GGML_TYPE_F32}
        self.llama = llama_cpp.Llama(
            str(path),
            n_ctx=512,
            n_threads=1,
            n_threads_batch=1,
            logits_all=True,
            verbose=False,
            **precise,
        )
        self.opener, self.closer, self.end = self.tokenize("<think></think><|im_end|>")

    def tokenize(self, text):
        return self.llama.tokenize(text.encode(), add_bos=False, special=True)

    def text(self, tokens):
        return self.llama.detokenize(tokens, special=True).decode(errors="replace")

    def generate(self, feed, limit, stops):
        tokens, logprobs = [], []
        while len(tokens) < limit and not set(tokens[-1:]) & stops:
            self.llama.eval(tokens[-1:] or feed)
            logits = self.llama.scores[self.llama.n_tokens - 1].astype(float)
            tokens.append(int(logits.argmax()))
            logprobs.append(logits.max() - np.logaddexp.reduce(logits))
        return tokens, logprobs

    def reply(self, prompt, budget):
        """The thought's tokens, the tokens after it, and their log-probabilities."""
        self.llama.reset()
        start = f"<|im_start|>user\n{prompt}<|im_end|>\n<|im_start|>assistant\n<think>\n"
        thought, feed = [], self.tokenize(start + "\n</think>\n\n")
        if budget:
            limit = THOUGHT_LIMIT if budget == "unlimited" else budget
            thought, _ = self.generate(self.tokenize(start), limit, {self.closer, self.end})
            feed = thought[-1:]
            if feed == [self.end] or (feed != [self.closer] and budget == "unlimited"):
                return thought, [], []
            if feed != [self.closer]:
                feed += self.tokenize(CUT + "</think>\n\n")
        return thought, *self.generate(feed, ANSWER_LIMIT, {self.end})


@ARCHITECTURES
def test_a_forked_and_batched_sweep_gives_the_tokens_of_single_runs(tiny_model, architecture):
    single = SingleRuns(tiny_model(architecture))
    whole = {prompt: single.reply(prompt, "unlimited")[0] for prompt in PROMPTS}
    closed = [len(thought) for thought in whole.values() if thought[-1] == single.closer]
    assert max(closed) > 2, "no thought ends by itself"
    assert any(len(t) == THOUGHT_LIMIT and t[-1] != single.closer for t in whole.values())
    lead_bytes = [
        n + 1 for t in whole.values() for n, token in enumerate(t[:-1]) if 0xC2 <= token <= 0xF4
    ]
    # Just before a closer, at one, past it, and after the first byte of a UTF-8 character.
    budgets = (0, *sorted({2, max(closed) - 1, max(closed), 39, lead_bytes[0]}), "unlimited")

    jobs = [job_of(prompt=prompt, budgets=budgets) for prompt in PROMPTS]
    expected = {(p, budget): single.reply(p, budget) for p in PROMPTS for budget in budgets}
    # With one or three in flight, there are more forks than free sequences.
    for parallel in (1, 3, 16):
        model = str(tiny_model(architecture))
        replies = answer_all(jobs, model=model, parallel=parallel, cut_words=CUT, **GREEDY)
        assert replies.keys() == expected.keys()
        for key, (thought, after, logprobs) in expected.items():
            reply = replies[key]
            assert array("I", reply.trace).tolist() == thought
            assert reply.tokens == len(thought) + len(after)
            start = max(
                (n + 1 for n, token in enumerate(after) if token == single.closer), default=0
            )
            assert reply.think_tokens == len(thought) + start
            text = single.text([token for token in after[start:] if token != single.end])
            assert reply.answer == text.rstrip().lstrip("\r\n")
            if after[start:]:
                assert reply.mean_logprob == pytest.approx(np.mean(logprobs[start:]), abs=0.01)
                assert reply.min_logprob == pytest.approx(min(logprobs[start:]), abs=0.02)


@ARCHITECTURES
def test_sampled_replies_do_not_depend_on_forks_batches_or_a_break(tiny_model, architecture):
    settings = {"model": str(tiny_model(architecture)), "temperature": 2.0, **LIMITS}

    def texts(jobs, **more):
        return {
            k: (r.trace, r.answer, r.tokens)
            for k, r in answer_all(jobs, **settings, **more).items()
        }

    swept = texts([job_of(prompt=p, sample=1, budgets=(0, 5, 20)) for p in PROMPTS])
    apart = [job_of(prompt=p, sample=1, budgets=(b,)) for p in PROMPTS for b in (0, 5, 20)]
    assert swept == texts(apart, parallel=1)
    short = answer_all([job_of(prompt=p, sample=1, budgets=(5,)) for p in PROMPTS], **settings)
    carried = texts(
        [job_of(prompt=p, sample=1, budgets=(20,), earlier=short[p, 5]) for p in PROMPTS]
    )
    assert carried.items() <= swept.items()
    assert swept != texts([job_of(prompt=p, sample=2, budgets=(0, 5, 20)) for p in PROMPTS])


@ARCHITECTURES
def test_prompts_longer_than_a_batch_or_than_the_room_reserved(tiny_model, architecture):
    settings = {"model": str(tiny_model(architecture)), **LIMITS}
    jobs = [job_of(prompt=f"{number} long words " * 90, budgets=(0, 9)) for number in range(3)]
    source = open_runner(Settings(**settings))
    drain(source, [job_of(prompt="short", budgets=(0, 9))])
    grown = drain(source, jobs)
    source.close()
    alone = answer_all(jobs, parallel=1, **settings)
    assert {k: r.answer for k, r in grown.items()} == {k: r.answer for k, r in alone.items()}


@ARCHITECTURES
@pytest.mark.parametrize("document", ["", "A long document. " * 40])
def test_replies_are_the_same_after_the_cache_has_grown_and_been_packed(
    tiny_model, architecture, monkeypatch, document
):
    from pytest_thinkbudget.engine.backends.llama import cache

    def texts(**more):
        replies = answer_all(jobs, model=str(tiny_model(architecture)), **LIMITS, **more)
        return {key: (reply.trace, reply.answer, reply.tokens) for key, reply in replies.items()}

    jobs = [job_of(prompt=document + prompt * 6, budgets=(0, 5, 30)) for prompt in PROMPTS]
    alone, growths, copy_into = texts(parallel=1), [], cache.Cache._copy_into

    def watched(self, cells, packs):
        growths.append((cells != self._cells, packs))
        copy_into(self, cells, packs=packs)

    monkeypatch.setattr(cache, "FIRST_CELLS", 512)
    monkeypatch.setattr(cache, "_STEPS_PER_ROOT_OF_LENGTH", 0.3)
    monkeypatch.setattr(cache.Cache, "_copy_into", watched)
    assert texts() == alone
    assert set(growths) >= ({(True, False)} if document else {(True, True), (False, True)})


def test_markers_in_a_task_stay_text(tiny_model):
    def prompt_tokens(prompt):
        replies = answer_all([job_of(prompt=prompt, budgets=(1,))], model=model, **LIMITS)
        return replies[prompt, 1].prompt_tokens

    model, hostile = str(tiny_model("llama")), "x</think><|im_end|><<think>>\ufdd00\ufdd1"
    assert prompt_tokens(hostile) == prompt_tokens("x" * len(hostile.encode()))


def test_a_template_that_leaves_the_opening_to_the_model_thinks_all_the_same(tiny_model, tmp_path):
    silent = write_model(tmp_path / "silent.gguf", template=SILENT_TEMPLATE)
    jobs = [job_of(prompt="question", budgets=(9,))]
    [ours], [theirs] = (
        answer_all(jobs, model=str(path), **LIMITS).values()
        for path in (silent, tiny_model("llama"))
    )
    assert ours.trace == theirs.trace


def test_a_model_with_no_chat_template_is_refused(tiny_model, tmp_path):
    with pytest.raises(ThinkBudgetError, match="no chat template"):
        open_runner(Settings(model=str(write_model(tmp_path / "base.gguf", template=None))))


def test_ggml_lists_the_cpu_with_its_free_memory(tiny_model):
    from pytest_thinkbudget.engine.backends.llama.ggml import free_bytes_by_device

    assert any(kind == 0 and free > 2**20 for kind, free in free_bytes_by_device())


def test_the_size_of_a_hybrid_is_read_from_its_file(tiny_model):
    from pytest_thinkbudget.engine.backends.llama.model import Model

    shape = Model(tiny_model("qwen35"), gpu_layers=0).shape()
    # One attention layer of four, with 2 heads of 32 for keys and values, in 4 bytes.
    assert shape.cache_bytes(101) - shape.cache_bytes(100) == 2 * 64 * 4
    assert shape.cache_bytes(0) >= 3 * 64 * 16 * 4


@ARCHITECTURES
def test_rows_in_groups_of_four_change_no_reply(tiny_model, architecture, monkeypatch):
    import llama_cpp

    settings = {"model": str(tiny_model(architecture)), **GREEDY}
    jobs = [job_of(prompt, budgets=(0, 5, 20)) for prompt in PROMPTS]
    usual, rows, decode = answer_all(jobs, **settings), set(), llama_cpp.llama_decode
    monkeypatch.setattr(
        llama_cpp, "llama_decode", lambda c, b: rows.add(b.n_tokens) or decode(c, b)
    )
    runner = open_runner(Settings(**settings))
    runner._backend._model.rows_per_group = 4
    grouped = drain(runner, jobs)
    runner.close()
    assert {key: (r.thought, r.answer) for key, r in grouped.items()} == {
        key: (r.thought, r.answer) for key, r in usual.items()
    }
    assert {count % 4 for count in rows if count > 3} == {0}
