"""Probes: now and then a thought is forked, and the fork fills in the start of a final answer.

Where they fall depends on the thought's own tokens alone, never on the budgets or the batch.
"""

from collections.abc import Callable
from functools import cache, lru_cache
from statistics import fmean

from msgspec.structs import replace

from pytest_thinkbudget.engine.backend import Backend
from pytest_thinkbudget.engine.branch import Branch, Fork, Probed, Steps
from pytest_thinkbudget.engine.jobs import Probe
from pytest_thinkbudget.kinds.question import ProbeForm

THOUGHT_TOKENS_PER_PROBE_TOKEN = 10
MOST_PROBES = 30
LONGEST_WAIT_TOKENS = 128  # for a line to end


class Prober:
    def __init__(self, backend: Backend, closing_tokens: list[int], context_tokens: int) -> None:
        self._backend = backend
        self._context_tokens = context_tokens
        self._inserted = cache(lambda form: closing_tokens + backend.tokenize(form.start))
        self._ends_line = lru_cache(2**16)(lambda token: "\n" in backend.detokenize([token]))

    def next_turn(self, branch: Branch) -> Callable[[int, int], bool] | None:
        """A test, of the text's length and last token, for whether the next probe is due.

        It is due at the first line break where all the probes, with this one at its longest, take
        at most a tenth of the thought's tokens.
        """
        if branch.probes is None or branch.job.probe is None or len(branch.probes) == MOST_PROBES:
            return None
        form = branch.job.probe
        most = len(self._inserted(form)) + form.most_tokens
        spent = sum(each.probe.tokens for each in branch.probes)
        last = branch.probes[-1].probe.at if branch.probes else 0
        # Their gaps grow with the thought, so that MOST_PROBES lasts to the end of a long one.
        due = max((spent + most) * THOUGHT_TOKENS_PER_PROBE_TOKEN, last + last // 8 + 1)
        first, room = due + (branch.thought_start or 0), self._context_tokens - most
        return lambda length, token: (
            first <= length <= room
            and (length >= first + LONGEST_WAIT_TOKENS or self._ends_line(token))
        )

    def probe(self, branch: Branch, form: ProbeForm) -> Steps[Probed]:
        """The thought waits meanwhile, so that it can be stopped right here."""
        made: list[Probed] = []
        yield Fork(self._fill_in(branch, form, made), is_awaited=True)
        return made[0]

    def _fill_in(self, thought: Branch, form: ProbeForm, made: list[Probed]) -> Steps[None]:
        inserted = self._inserted(form)
        fork = Branch(thought.job, thought.text + inserted, fed=thought.fed)
        self._backend.tokens.inserted += len(inserted)
        filling = None
        while filling is None and not fork.ended and len(fork.tokens) < form.most_tokens:
            yield from fork.generate(1, "answer", scored=True)
            filling = form.filling(self._backend.detokenize(fork.tokens))
        probe = Probe(at=len(thought.tokens), tokens=len(inserted) + len(fork.tokens))
        if filling and filling.strip():
            answer = f"{form.start}{filling}{form.close}"
            probe = replace(probe, answer=answer, mean_logprob=self._score(fork, filling))
        made.append(Probed(probe, fork.parts(0, len(fork.tokens)), thought.parts(0, 0)))

    def _score(self, fork: Branch, filling: str) -> float | None:
        """A last token that only closes it is left out, since that can be spelled in many ways."""
        only_closes = self._backend.detokenize(fork.tokens[:-1]) == filling
        scores = fork.logprobs[: -1 if only_closes else None]
        return round(fmean(scores), 6) if len(fork.logprobs) == len(fork.tokens) else None
