"""Budget forcing, written once over token ids: think once, and fork at each budget.

A thought may take `budget` tokens, its closing marker included. If it is still open then, a copy
of the sequence is given the words at the cut and the closer, and answers. Nothing is rolled back.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

import msgspec

from pytest_thinkbudget.budgets import OFF, Budget
from pytest_thinkbudget.conversations import Message
from pytest_thinkbudget.engine.backend import Backend
from pytest_thinkbudget.engine.branch import Branch, Deliver, Fork, Probed, Steps
from pytest_thinkbudget.engine.families import PROMPTED, Family
from pytest_thinkbudget.engine.jobs import Finish, Job, Reply, packed, unpacked
from pytest_thinkbudget.engine.markers import Marker, answer_in_tokens
from pytest_thinkbudget.engine.probes import Prober
from pytest_thinkbudget.engine.prompts import Prompter
from pytest_thinkbudget.engine.settings import Settings
from pytest_thinkbudget.engine.streaming import TextStreamer
from pytest_thinkbudget.errors import PromptError, ThinkBudgetError

LEAST_ANSWER_ROOM_TOKENS = 256


class Checkpoint(NamedTuple):
    """Where a budget ends the thought."""

    tokens: int
    budget: Budget


@dataclass(frozen=True, eq=False)
class Rollout:
    """One continuation of a job's prompt: with thinking off, or a thought and its forks."""

    job: Job
    prompt: list[int]
    checkpoints: list[Checkpoint]  # in ascending order
    sequence_tokens: int  # the longest that it, or a fork of it, can grow

    @cached_property
    def start(self) -> bytes:
        """The tokens that it may take from the cache: all but the last, whose logits it needs."""
        earlier = self.job.earlier
        if not (earlier and self.checkpoints):
            return packed(self.prompt[:-1])
        carried = unpacked(earlier.trace)[: self.checkpoints[0].tokens]
        return packed((self.prompt + carried)[:-1])


@dataclass(frozen=True)
class _Thought:
    """A thought that is over, and the budgets that share what follows it."""

    branch: Branch
    budgets: list[Budget]
    length: int
    finish: Finish  # the reply's, unless its answer is then cut off
    ended: bool = False  # by itself


class Forcing:
    def __init__(self, backend: Backend, family: Family, settings: Settings) -> None:
        self._backend = backend
        self._settings = settings
        self._family = family
        self._is_prompted = family is PROMPTED
        self._closer = Marker(backend, family.closer)
        self._context = min(backend.context_tokens, settings.context or backend.context_tokens)
        self._prompter = Prompter(backend, family, settings)
        self.plain_switches = self._prompter.plain_switches()
        self._prober = Prober(backend, self._prompter.closing_tokens, self._context)
        # Real prompts are compared with these, so the template's own start is found and shared
        # even when prompts come one at a time.
        self.typical_prompts = [
            self._prompter.tokens((Message("user", text),), thinking=thinking)
            for text in "A1"
            for thinking in (False, True)
        ]

    def rollouts(self, job: Job) -> tuple[list[Rollout], dict[Budget, ThinkBudgetError]]:
        """The job's rollouts, and an error for each budget that does not fit the context."""
        rollouts, refused = [], {}
        answer_limit, limit = self._settings.answer_limit, self._settings.thought_limit
        for thinking in sorted({budget.thinks for budget in job.budgets}):
            prompt = self._prompter.tokens(job.prompt, thinking=thinking)
            before = len(prompt) + (len(self._prompter.cut_tokens) if thinking else 0)
            room = self._context - before - min(answer_limit, LEAST_ANSWER_ROOM_TOKENS)
            unlimited = max(1, min(limit, room))
            points: list[Checkpoint] = []
            for budget in (each for each in job.budgets if each.thinks == thinking):
                point = budget.most_tokens(unlimited)
                if (point := min(point, job.total_limit or point)) > room:
                    refused[budget] = self._too_long(job, budget, len(prompt))
                else:
                    points.append(Checkpoint(point, budget))
            if points:
                points.sort(key=lambda point: point.tokens)
                longest = min(self._context, before + points[-1].tokens + answer_limit)
                rollouts.append(Rollout(job, prompt, points if thinking else [], longest))
        return rollouts, refused

    def _too_long(self, job: Job, budget: Budget, prompt_tokens: int) -> ThinkBudgetError:
        name = f"Task {job.task} of {job.suite}" if job.suite else "The prompt"
        return PromptError(
            f"{name} is too long for the context at budget {budget}: {prompt_tokens} tokens of "
            f"prompt, the thought and an answer do not fit in {self._context} tokens. Shorten "
            "the prompt, lower --budget, or use a larger context (--think-context, the server's "
            "own setting, or another model)."
        )

    def steps(self, rollout: Rollout, branch: Branch) -> Steps[None]:
        """Follow the rollout on a branch that holds its prompt, some of it already fed."""
        branch.seed, branch.prompt_tokens = rollout.job.seed(self._settings), len(branch.text)
        if rollout.job.streams:
            branch.streamer = TextStreamer(self._closer, self._family)
        if rollout.checkpoints:
            return self._think(rollout, branch)
        return self._answer(_Thought(branch, [OFF], 0, "stop"))

    def _think(self, rollout: Rollout, branch: Branch) -> Steps[None]:
        branch.thought_start = branch.prompt_tokens
        earlier = rollout.job.earlier
        if rollout.job.probe and not (earlier and earlier.trace and earlier.probes is None):
            branch.probes = []
        for index, (point, budget) in enumerate(rollout.checkpoints):
            length = yield from self._think_until(point, branch)
            if length is None and not branch.ended and len(branch.tokens) < point:
                yield from self._stop_at_probe(branch, budget)
                return
            if length is not None or branch.ended:
                remaining = [budget for _, budget in rollout.checkpoints[index:]]
                thought = _Thought(
                    branch, remaining, length or len(branch.tokens), "stop", ended=True
                )
                if length is not None or self._is_prompted:
                    yield from self._last_answer(thought)
                else:
                    yield self._deliver(thought, ("unclosed",))
                    if rollout.job.may_go_on:
                        yield branch.keep()
                return
            if not budget.cuts or point == rollout.job.total_limit:
                limits = (self._settings.thought_limit, rollout.job.total_limit)
                flags = () if point in limits else ("context_full",)
                yield self._deliver(_Thought(branch, [budget], point, "cut_off"), flags)
                continue
            thought = _Thought(branch, [budget], point, "forced")
            if index == len(rollout.checkpoints) - 1:
                yield from self._last_answer(thought)
            else:
                yield Fork(self._answer(replace(thought, branch=branch.copy())))

    def _think_until(self, point: int, branch: Branch) -> Steps[int | None]:
        """Returns the thought's length if its closer came. The answer may have begun by then.

        It stops short of `point` at a probe that is sure enough for the job.
        """
        closer, earlier, form = self._closer, branch.job.earlier, branch.job.probe
        known = unpacked(earlier.trace) if earlier else []
        while len(branch.tokens) < point and not branch.ended:
            seen, is_turn = len(branch.tokens), self._prober.next_turn(branch)
            if earlier and seen < len(known):
                yield from branch.read("prefill", leave=1)
                ended = earlier.thought_ended and point >= len(known)
                branch.carry(known[seen:point], ended=ended)
                yield from branch.read(None, leave=1)
                if branch.probes is not None:
                    branch.probes = [
                        Probed(each) for each in earlier.probes or () if each.at < point
                    ]
            elif form and is_turn and is_turn(len(branch.text), branch.text[-1]):
                made = yield from self._prober.probe(branch, form)
                branch.probes = [*(branch.probes or ()), made]
                if (least := branch.job.stop_when_sure) is not None and made.probe.is_sure(least):
                    break
            else:
                # No longer than an answer, so that one which starts here cannot pass its limit.
                count = min(point - seen, self._settings.answer_limit)
                scored = closer.token is None and not self._is_prompted
                token = None if self._is_prompted else closer.token
                yield from branch.generate(
                    count, "prefill", scored=scored, closer=token, is_turn=is_turn
                )
            if not self._is_prompted and (length := closer.ends(branch.tokens, seen)):
                branch.ended = branch.ended and length < len(branch.tokens)
                return length
        return None

    def _stop_at_probe(self, branch: Branch, budget: Budget) -> Steps[None]:
        """The last probe's answer is the reply's."""
        finished = self._deliver(_Thought(branch, [budget], len(branch.tokens), "forced"))
        probe = (branch.probes or [])[-1].probe
        reply = msgspec.structs.replace(finished.reply, answer=probe.answer or "", at_probe=True)
        yield replace(finished, reply=reply)
        if branch.job.may_go_on:
            yield branch.keep()

    def _last_answer(self, thought: _Thought) -> Steps[None]:
        """Answer on this sequence, unless its thought is to be kept for a larger budget."""
        branch = thought.branch
        if branch.job.may_go_on and len(branch.tokens) == thought.length:
            yield Fork(self._answer(replace(thought, branch=branch.copy())))
            yield branch.keep()
        else:
            yield from self._answer(thought)

    def _answer(self, thought: _Thought) -> Steps[None]:
        branch = thought.branch
        if thought.finish == "forced":
            branch.end_thought(self._prompter.cut_tokens)
        elif thought.ended and self._is_prompted:
            branch.drop_last()
            branch.end_thought(self._prompter.closing_tokens)
        allowed = thought.length + self._settings.answer_limit
        allowed = min(allowed, branch.job.total_limit or allowed)
        wanted = allowed - len(branch.tokens)
        count = min(wanted, self._context - len(branch.text))
        if branch.streamer:
            is_cut = thought.finish == "forced"
            branch.streamer.end_thought(thought.length, *self._texts(thought), is_cut=is_cut)
        if count > 0 and not branch.ended:
            yield from branch.generate(count, "answer" if branch.tokens else "prefill", scored=True)
        if branch.ended:
            yield self._deliver(thought)
        else:
            flags = ("context_full",) if count < wanted else ()
            yield self._deliver(replace(thought, finish="cut_off"), flags)

    def _texts(self, thought: _Thought, *, is_unclosed: bool = False) -> tuple[str, str]:
        """The thought's text, and any text after its closer in its last token."""
        trace = thought.branch.tokens[: thought.length]
        if thought.ended and not (self._is_prompted or is_unclosed):
            return self._closer.around(trace)
        return self._backend.detokenize(trace[:-1] if thought.ended else trace), ""

    def _deliver(self, thought: _Thought, flags: tuple[str, ...] = ()) -> Deliver:
        is_served = self._backend.info.runs_on in ("loopback", "remote")
        if "context_full" in flags and is_served and not self._settings.context:
            raise ThinkBudgetError(
                f"The server's context of {self._context} tokens ended a reply, which says nothing "
                f"of the model. Raise it there, or accept it with --think-context {self._context}."
            )
        branch, length = thought.branch, thought.length
        trace = branch.tokens[:length]
        after = branch.tokens[length : -1 if branch.ended else None]
        text, overhang = self._texts(thought, is_unclosed="unclosed" in flags)
        answer = answer_in_tokens(self._closer, self._family, after, overhang)
        start = length + answer.start
        stop = len(branch.tokens) if answer.stop == len(after) else length + answer.stop
        logprobs = _slice_of_tail(branch.logprobs, len(branch.tokens), start, stop)
        entropies = _slice_of_tail(branch.entropies, len(branch.tokens), start, stop)
        reply = Reply(
            answer=answer.text,
            thought=text,
            finish=thought.finish,
            tokens=len(branch.tokens),
            think_tokens=len(branch.tokens) - (stop - start),
            spilled_tokens=len(branch.tokens) - (stop - start) - length,
            prompt_tokens=branch.prompt_tokens,
            mean_logprob=round(fmean(logprobs), 6) if logprobs else None,
            min_logprob=round(min(logprobs), 6) if logprobs else None,
            entropy=round(fmean(entropies), 6) if entropies else None,
            flags=answer.flags + flags,
            simulated=self._backend.info.simulated,
            trace=packed(trace),
            thought_ended=thought.ended,
        )
        earlier = branch.job.earlier
        share = branch.carried / earlier.think_tokens if earlier and earlier.think_tokens else 0.0
        return Deliver(
            tuple(thought.budgets), reply, branch.parts(start, stop), share, branch.probes
        )


def _slice_of_tail(tail: list[float], total: int, start: int, stop: int) -> list[float]:
    """Items start:stop of a list of `total`, of which only the tail is known."""
    missing = total - len(tail)
    return tail[start - missing : stop - missing] if start >= missing else []
