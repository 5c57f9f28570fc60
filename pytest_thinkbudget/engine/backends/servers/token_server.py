"""A token-level back end over servers. A sequence is a list of ids; the server caches the rest."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from functools import partial

from pytest_thinkbudget.engine.backend import Capacity, Message, Output, Step, Stretch
from pytest_thinkbudget.engine.backends.servers.dialect import Dialect
from pytest_thinkbudget.engine.backends.servers.fleet import Fleet
from pytest_thinkbudget.engine.backends.servers.network import Network, result_of, wait_briefly
from pytest_thinkbudget.engine.backends.servers.sampling import sampling_fields
from pytest_thinkbudget.engine.settings import ModelInfo, Settings
from pytest_thinkbudget.errors import ModelGoneError, ThinkBudgetError

# Servers shift, truncate or refuse a few tokens short of the context that they state.
_CONTEXT_MARGIN_TOKENS = 8


class TokenServer:
    def __init__(
        self, network: Network, dialects: Sequence[Dialect], info: ModelInfo, settings: Settings
    ) -> None:
        self.info = info
        self.start_tokens = dialects[0].start_tokens
        self.chat_template = dialects[0].chat_template
        room = min(dialect.context_tokens for dialect in dialects) - _CONTEXT_MARGIN_TOKENS
        self.context_tokens = min(room, settings.context or room)
        self._settings = settings
        self._network = network
        self._fleet = Fleet(dialects)
        self.notes = self._fleet.notes
        self._slots = sum(dialect.slots for dialect in dialects)
        self._sequences: dict[int, list[int]] = {}
        self._started: dict[int, Future[Output]] = {}
        self._served: set[int] = set()  # since the last step; the others only wait for a slot

    def render(self, messages: Sequence[Message], switches: Mapping[str, object]) -> str:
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
        if request := self._started.pop(sequence, None):
            request.cancel()

    def start(self, sequence: int, stretch: Stretch) -> None:
        held = self._sequences.setdefault(sequence, [])
        held += stretch.feed
        if stretch.max_tokens:
            self._started[sequence] = self._network.submit(self._run(sequence, [*held], stretch))
        else:
            self._started[sequence] = Future()
            self._started[sequence].set_result(Output())

    def step(self) -> Step:
        wait_briefly(self._started.values())
        step = Step()
        for sequence, request in list(self._started.items()):
            if sequence in self._served:
                step.work.append((sequence, 0, 1))
            if request.done():
                del self._started[sequence]
                self._served.discard(sequence)
                step.done.append((sequence, self._outcome(sequence, request)))
        return step

    def close(self) -> None:
        self._network.close()

    def _outcome(self, sequence: int, request: Future[Output]) -> Output | ThinkBudgetError:
        try:
            output = result_of(request)
        except ModelGoneError:
            raise
        except ThinkBudgetError as error:
            return error
        self._sequences[sequence] += output.tokens[:-1]
        return output

    async def _run(self, sequence: int, prompt: list[int], stretch: Stretch) -> Output:
        output = Output()

        async def carry_on(dialect: Dialect) -> None:
            self._served.add(sequence)
            scored = stretch.scored or (stretch.scored_after is not None and dialect.scores_cheaply)
            while not output.ended and (left := stretch.max_tokens - len(output.tokens)):
                tokens = prompt + output.tokens
                sampling = sampling_fields(self._settings, stretch.seed, len(tokens))
                piece = await dialect.server.retry(
                    partial(dialect.complete_once, tokens, left, sampling, scored)
                )
                output.tokens += piece.tokens
                output.ended = piece.ended
                if len(piece.logprobs) < len(piece.tokens):
                    output.logprobs.clear()  # they are those of the last tokens, with no gap
                output.logprobs += piece.logprobs

        await self._fleet.generate(stretch.job, carry_on)
        return output
