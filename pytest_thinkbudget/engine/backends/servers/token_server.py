"""A token-level back end over servers. A sequence is a list of ids; the server caches the rest.

A request is asked for in pieces. They show the stall limit and the user its progress, and they let
a pause wait for the server to rest, where hanging up would throw work away.
"""

from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace

from pytest_thinkbudget.engine.backend import Capacity, DecodeRequest, Messages, Output, Step
from pytest_thinkbudget.engine.backends.servers.dialect import Completion, Dialect
from pytest_thinkbudget.engine.backends.servers.fleet import Fleet
from pytest_thinkbudget.engine.backends.servers.network import Network, result_of, wait_briefly
from pytest_thinkbudget.engine.backends.servers.server import sampling_fields
from pytest_thinkbudget.engine.jobs import TokenCount
from pytest_thinkbudget.engine.settings import ModelInfo, Settings
from pytest_thinkbudget.errors import ThinkBudgetError

# Servers shift, truncate or refuse a few tokens short of the context that they state.
_CONTEXT_MARGIN_TOKENS = 8
PIECE_TOKENS = 512
_FIRST_PIECE_TOKENS = 32


@dataclass
class _Run:
    request: DecodeRequest
    text: list[int]  # the sequence's own list, with the output so far
    output: Output = field(default_factory=Output)
    pending: Future[Completion] | None = None
    is_served: bool = False  # and not waiting for a slot
    is_at_turn: bool = False

    @property
    def tokens_left(self) -> int:
        is_over = self.output.ended or self.is_at_turn
        return 0 if is_over else self.request.max_tokens - len(self.output.tokens)


class TokenServer:
    def __init__(
        self, network: Network, dialects: Sequence[Dialect], info: ModelInfo, settings: Settings
    ) -> None:
        self.info = info
        self.start_tokens = dialects[0].start_tokens
        self.chat_template = dialects[0].chat_template
        room = min(dialect.context_tokens for dialect in dialects) - _CONTEXT_MARGIN_TOKENS
        self.context_tokens = min(room, settings.context or room)
        self.tokens = TokenCount(read=None)
        self._settings = settings
        self._network = network
        self._fleet = Fleet(dialects)
        self.notes = self._fleet.notes
        self._slots = sum(dialect.slots for dialect in dialects)
        self._sequences: dict[int, list[int]] = {}
        self._runs: dict[int, _Run] = {}
        self._surplus: dict[int, Completion] = {}  # what came after a turn, for the next request

    def render(self, messages: Messages, switches: Mapping[str, object]) -> str:
        plain = [dict(message) for message in messages]
        return self._network.call(self._fleet.ask_any(lambda d: d.render(plain, dict(switches))))

    def tokenize(self, text: str) -> list[int]:
        if not text:
            return []
        return self._network.call(self._fleet.ask_any(lambda d: d.tokenize(text)))

    def detokenize(self, tokens: Sequence[int]) -> str:
        async def ask(dialect: Dialect) -> str:
            return dialect.server.key.hide_in_reply(await dialect.detokenize(list(tokens)))

        return self._network.call(self._fleet.ask_any(ask)) if tokens else ""

    def reserve(self, sequence_tokens: int) -> Capacity:
        parallel = self._settings.parallel or self._slots
        return Capacity(parallel, 4 * parallel + 2, self.context_tokens)

    def fork(self, source: int, target: int) -> None:
        self._sequences[target] = list(self._sequences[source])

    def release(self, sequence: int) -> None:
        self._sequences.pop(sequence, None)
        self._surplus.pop(sequence, None)
        if (run := self._runs.pop(sequence, None)) and run.pending:
            run.pending.cancel()  # which hangs up, so the server stops

    def start(self, sequence: int, request: DecodeRequest) -> None:
        self._sequences.setdefault(sequence, []).extend(request.feed)
        self._runs[sequence] = _Run(request, self._sequences[sequence])
        if (surplus := self._surplus.pop(sequence, None)) and len(request.feed) == 1:
            self._take(sequence, surplus)

    def step(self) -> Step:
        for run in self._runs.values():
            if run.tokens_left and not run.pending:
                run.pending = self._network.submit(self._ask(run))
        return self._wait()

    def drain(self) -> Step | None:
        return self._wait() if any(run.pending for run in self._runs.values()) else None

    def close(self) -> None:
        self._network.close()

    def _wait(self) -> Step:
        if all(run.tokens_left for run in self._runs.values()):
            wait_briefly([run.pending for run in self._runs.values() if run.pending])
        step = Step()
        for sequence, run in self._runs.items():
            is_answered = run.pending and run.pending.done()
            if run.is_served:
                step.work.append((sequence, 0, 1))
            try:
                if run.pending and is_answered:
                    self._take(sequence, result_of(run.pending))
            except ThinkBudgetError as error:
                step.done.append((sequence, error))
            if not run.tokens_left:
                if run.output.tokens:
                    run.text.pop()  # A sequence holds all but the last generated token.
                step.done.append((sequence, run.output))
        for sequence, _ in step.done:
            del self._runs[sequence]
        step.going = [(sequence, run.output) for sequence, run in self._runs.items()]
        return step

    def _take(self, sequence: int, piece: Completion) -> None:
        """A server cannot be told to stop at a turn, so the piece is parted there."""
        run = self._runs[sequence]
        run.pending, run.is_served = None, False
        for count, token in enumerate(piece.tokens, 1):
            is_turn = run.request.is_turn
            run.is_at_turn = bool(is_turn and is_turn(len(run.text) + count, token))
            if rest := (run.is_at_turn or count == run.tokens_left) and piece.tokens[count:]:
                scores, unscored = piece.logprobs, max(0, len(piece.logprobs) - len(rest))
                self._surplus[sequence] = replace(piece, tokens=rest, logprobs=scores[unscored:])
                piece = Completion(piece.tokens[:count], False, scores[:unscored], None)
                break
        run.text += piece.tokens
        run.output.tokens += piece.tokens
        run.output.ended = piece.ended
        if len(piece.logprobs) < len(piece.tokens):
            run.output.logprobs.clear()  # they are those of the last tokens, with no gap
        run.output.logprobs += piece.logprobs

    async def _ask(self, run: _Run) -> Completion:
        request, text = run.request, run.text
        # Short at first, so that even a slow server soon shows its pace.
        start, size = len(text), max(_FIRST_PIECE_TOKENS, len(run.output.tokens))
        stop = start + min(size, PIECE_TOKENS)
        if request.thought_start is not None:
            first, stop = (request.thought_start + n for n in _piece(start - request.thought_start))
            start = start if request.seed is None else first
        stop = min(stop, len(text) + run.tokens_left)

        async def complete(dialect: Dialect, start: int) -> Completion:
            scored = request.scored or (request.closer is not None and dialect.scores_cheaply)
            sampling = sampling_fields(self._settings, request.seed, start)
            piece = await dialect.server.retry(
                lambda: dialect.complete_once(text[:start], stop - start, sampling, scored)
            )
            self.tokens.add(0, len(piece.tokens))
            return piece

        async def carry_on(dialect: Dialect) -> Completion:
            run.is_served = True
            piece, known = await complete(dialect, start), len(text) - start
            if piece.tokens[:known] == text[start:] and piece.tokens[known:]:
                new = piece.tokens[known:]
                return replace(piece, tokens=new, logprobs=piece.logprobs[-len(new) :])
            return await complete(dialect, len(text))  # The server did not repeat itself.

        return await self._fleet.generate(request.job, carry_on)


def _piece(position: int) -> tuple[int, int]:
    """The piece of a thought that holds this position.

    A server seeds each request anew, so pieces must not end where budgets do. They end at round
    numbers, as most budgets do. After a cut inside a sampled one, it is drawn again from its start.
    """
    size = min(PIECE_TOKENS, max(_FIRST_PIECE_TOKENS, 2 ** position.bit_length() // 8))
    return position // size * size, (position // size + 1) * size
