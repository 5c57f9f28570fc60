"""A deterministic token-level model, so that the real forcing code runs without a real model.

It thinks for varied lengths, answers better the more of its thought it has finished, sometimes
never stops thinking, and sometimes passes only the visible test. Its figures mean nothing.
"""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from pytest_thinkbudget.conversations import identity
from pytest_thinkbudget.engine.backend import Capacity, DecodeRequest, Messages, Output, Step
from pytest_thinkbudget.engine.jobs import Job, TokenCount, packed, unpacked
from pytest_thinkbudget.engine.settings import ModelInfo, Settings
from pytest_thinkbudget.kinds.question import ProbeForm, Script

# A token is four bytes of UTF-8. Bytes that UTF-8 never uses pad it and mark control tokens.
_PADDING = b"\xff"
_CONTROLS = {
    text: b"\xfe%c\xff\xff" % number
    for number, text in enumerate(["<think>", "</think>", "<|end|>", "<|turn|>"])
}
_CONTROL_PATTERN = re.compile(f"({'|'.join(map(re.escape, _CONTROLS))})")


def _tokenize(text: str) -> list[int]:
    whole = b""
    for piece in _CONTROL_PATTERN.split(text):
        data = _CONTROLS.get(piece) or piece.encode()
        whole += data + _PADDING * (-len(data) % 4)
    return unpacked(whole)


_OPENER, _CLOSER, _END = _tokenize("<think></think><|end|>")
_MUSING = _tokenize(
    "This thought is SIMULATED. Let me restate the question, try a small case, and check it "
    "against what is asked. Hmm, that may miss an edge case, so I will go over it once more.\n"
)
_NO_SCRIPT = Script(right="This answer is SIMULATED.", wrong=("This guess is SIMULATED.",))
_RUNAWAY_SHARE = 0.05
_STATEMENT = re.compile(r"The answer is (?:\((.)\)|\\boxed\{(.*)\}|(.*))\.")


@dataclass
class _Sequence:
    thought_tokens: int | None = None  # None until the thought opens
    is_closed: bool = False
    answer_tokens: int = 0
    length: int = 0
    probed: ProbeForm | None = None


class StubBackend:
    info = ModelInfo(name="stub", backend="stub", simulated=True)
    context_tokens = 1_000_000
    start_tokens: Sequence[int] = ()
    chat_template = ""

    def __init__(self, settings: Settings) -> None:
        self.notes: list[str] = []
        self.tokens = TokenCount()
        self._settings = settings
        self._parallel = settings.parallel or 8
        self._sequences: dict[int, _Sequence] = {}
        self._started: dict[int, DecodeRequest] = {}

    def render(self, messages: Messages, switches: Mapping[str, object]) -> str:
        turns = "".join(f"<|turn|>{message['content']}" for message in messages)
        return f"{turns}<|turn|><think>" + ("" if switches["enable_thinking"] else "</think>")

    def tokenize(self, text: str) -> list[int]:
        return _tokenize(text)

    def detokenize(self, tokens: Sequence[int]) -> str:
        data = packed(list(tokens))
        for text, control in _CONTROLS.items():
            data = data.replace(control, text.encode())
        return data.replace(_PADDING, b"").decode(errors="replace")

    def reserve(self, sequence_tokens: int) -> Capacity:
        return Capacity(
            self._parallel, 4 * self._parallel + 8, self.context_tokens, self._parallel + 7
        )

    def fork(self, source: int, target: int) -> None:
        self._sequences[target] = replace(self._sequences[source])

    def release(self, sequence: int) -> None:
        self._sequences.pop(sequence, None)
        self._started.pop(sequence, None)

    def start(self, sequence: int, request: DecodeRequest) -> None:
        self._started[sequence] = request

    def step(self) -> Step:
        step = Step()
        for number, request in self._started.items():
            sequence = self._sequences.setdefault(number, _Sequence())
            _read(sequence, list(request.feed))
            form = request.job.probe
            if form and sequence.is_closed and self.detokenize(request.feed).endswith(form.start):
                sequence.probed = form
            seed = request.job.seed(self._settings)  # A probe is greedy, but of the same thought.
            output = _generate(sequence, request, seed) if request.max_tokens else Output()
            sequence.length += max(0, len(output.tokens) - 1)
            read = len(request.feed) - 1 if output.tokens else len(request.feed)
            self.tokens.add(read, len(output.tokens))
            step.work.append((number, read, len(output.tokens)))
            step.done.append((number, output))
        self._started.clear()
        return step

    def drain(self) -> None:
        """Nothing goes on between steps."""

    def close(self) -> None:
        self._sequences.clear()


def _read(sequence: _Sequence, feed: list[int]) -> None:
    sequence.length += len(feed)
    if sequence.thought_tokens is None:
        if _OPENER not in feed:
            return
        sequence.thought_tokens = 0
        feed = feed[feed.index(_OPENER) + 1 :]
    if not sequence.is_closed:
        sequence.is_closed = _CLOSER in feed
        sequence.thought_tokens += feed.index(_CLOSER) if sequence.is_closed else len(feed)


def _generate(sequence: _Sequence, request: DecodeRequest, seed: int | None) -> Output:
    job = request.job
    difficulty, runaway, luck, slip, nerves = _draws(identity(job.prompt), seed)
    needed = int(40 * 2 ** (3.5 * difficulty + 2.5 * luck))
    thought = sequence.thought_tokens or 0
    output = Output()
    if not sequence.is_closed:
        count = request.max_tokens
        if runaway >= _RUNAWAY_SHARE:
            count = min(count, needed - thought)
        offset = thought % len(_MUSING)
        output.tokens = (_MUSING * (count // len(_MUSING) + 2))[offset : offset + count]
        if count < request.max_tokens:
            output.tokens.append(_CLOSER)
        if is_turn := request.is_turn:
            numbered = enumerate(output.tokens, 1)
            turns = (count for count, token in numbered if is_turn(sequence.length + count, token))
            output.tokens = output.tokens[: next(turns, None)]
        sequence.thought_tokens = thought + len(output.tokens) - 1  # the last one will be fed again
        return output
    margin = 0.55 + 0.33 * min(1, thought / needed) - (0.85 * difficulty + 0.15 * slip)
    text, doubt = _choose_answer(job, margin, slip), max(0.02, 0.1 - 0.3 * margin + 0.5 * nerves)
    if sequence.probed:
        text = _STATEMENT.sub(r"\1\2\3", text) + sequence.probed.close
        doubt = 0.1 * 0.001 ** (5 * margin) if margin > 0 else 0.01 + 0.4 * nerves
    whole = [*_tokenize(text), _END]
    answer = whole[sequence.answer_tokens :][: request.max_tokens]
    sequence.answer_tokens += len(answer)
    output.tokens = answer
    output.ended = sequence.answer_tokens == len(whole)
    output.logprobs, output.entropies = [-doubt] * len(answer), [2 * doubt] * len(answer)
    return output


def _choose_answer(job: Job, margin: float, slip: float) -> str:
    script = job.script or _NO_SCRIPT
    if margin > 0:
        return script.right
    if script.visible_only and slip < 0.35:
        return script.visible_only
    return script.wrong[int(slip * 1000) % len(script.wrong)]


@lru_cache(maxsize=256)
def _draws(prompt: str, seed: int | None) -> tuple[float, ...]:
    """Five numbers from 0 to 1: the first belongs to the task, the others to this sample."""
    task = hashlib.sha256(prompt.encode()).digest()
    sample = hashlib.sha256(task + str(seed).encode()).digest()
    pairs = (task[:2], sample[:2], sample[2:4], sample[4:6], sample[6:8])
    return tuple(int.from_bytes(pair) / 65536 for pair in pairs)
