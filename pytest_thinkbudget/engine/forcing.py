"""Budget forcing, written once over token ids: think once, and fork at each budget.

A thought may take `budget` tokens, its closing marker included. If it is still open then, a copy
of the sequence is given the words at the cut and the closer, and answers. Nothing is rolled back.
"""

import hashlib
from array import array
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

from pytest_thinkbudget.budgets import UNLIMITED, Budget
from pytest_thinkbudget.engine.backend import Backend
from pytest_thinkbudget.engine.branch import Branch, Deliver, Fork, Steps
from pytest_thinkbudget.engine.families import PROMPTED, Family
from pytest_thinkbudget.engine.jobs import Finish, Job, Reply
from pytest_thinkbudget.engine.markers import Markers
from pytest_thinkbudget.engine.prompts import Prompter
from pytest_thinkbudget.engine.settings import Settings
from pytest_thinkbudget.errors import ThinkBudgetError

LEAST_ANSWER_ROOM_TOKENS = 256


@dataclass(frozen=True)
class Plan:
    job: Job
    off: list[int] | None  # the prompt with thinking off, if budget 0 is asked for
    on: list[int] | None
    checkpoints: list[tuple[int, Budget]]  # where each budget ends the thought, ascending
    refused: dict[Budget, ThinkBudgetError]
    sequence_tokens: int  # the longest that any of its sequences can grow

    @cached_property
    def shared(self) -> list[int]:
        """The start that all of its prompts have in common. Each keeps a token of its own."""
        return _common_start(*(prompt[:-1] for prompt in (self.off, self.on) if prompt))


def _common_start(*texts: list[int]) -> list[int]:
    first, last = texts[0], texts[-1]
    differences = (n for n, pair in enumerate(zip(first, last, strict=False)) if pair[0] != pair[1])
    return first[: next(differences, len(last))]


class Forcing:
    def __init__(self, backend: Backend, family: Family, settings: Settings) -> None:
        self._backend = backend
        self._settings = settings
        self._is_prompted = family is PROMPTED
        self._markers = Markers(backend, family)
        self._context = min(backend.context_tokens, settings.context or backend.context_tokens)
        self._prompter = Prompter(backend, family, settings)
        # What the template puts before any prompt.
        self.preamble = _common_start(
            self._prompter.tokens("A", thinking=True), self._prompter.tokens("1", thinking=False)
        )

    def plan(self, job: Job) -> Plan:
        prompts = {
            thinking: self._prompter.tokens(job.prompt, thinking=thinking)
            for thinking in {budget != 0 for budget in job.budgets}
        }
        answer_limit = self._settings.answer_limit
        points: dict[Budget, int] = {}
        refused = {}
        longest = 0
        for budget in job.budgets:
            before = len(prompts[budget != 0]) + (len(self._prompter.cut_tokens) if budget else 0)
            room = self._context - before - min(answer_limit, LEAST_ANSWER_ROOM_TOKENS)
            if budget == UNLIMITED:
                limit = self._settings.thought_limit
                point = max(1, min(limit, job.total_limit or limit, room))
            else:
                point = budget
            if point > room:
                refused[budget] = self._too_long(job, budget, len(prompts[budget != 0]))
            else:
                points[budget] = point
                longest = max(longest, min(self._context, before + point + answer_limit))
        checkpoints = sorted(((p, b) for b, p in points.items() if b), key=lambda pair: pair[0])
        off = prompts[False] if 0 in points else None
        return Plan(job, off, prompts[True] if checkpoints else None, checkpoints, refused, longest)

    def _too_long(self, job: Job, budget: Budget, prompt_tokens: int) -> ThinkBudgetError:
        name = f"Task {job.task} of {job.suite}" if job.task else "The prompt"
        return ThinkBudgetError(
            f"{name} is too long for the context at budget {budget}: {prompt_tokens} tokens of "
            f"prompt, the thought and an answer do not fit in {self._context} tokens. Shorten "
            "the prompt, lower --budget, or use a larger context (--think-context, the server's "
            "own setting, or another model)."
        )

    def steps(self, plan: Plan, branch: Branch) -> Steps[None]:
        """Answer the plan on a branch that may already hold the start of its prompts."""
        if plan.off and plan.on:
            branch.append(plan.shared[branch.length :])
            yield from branch.read("prefill")
            yield Fork(self._without_thought(plan.off, branch.copy()), not plan.shared)
        if plan.on:
            branch.append(plan.on[branch.length :])
            yield from self._think(plan, branch)
        elif plan.off:
            yield from self._without_thought(plan.off, branch)

    def starts_with_preamble(self, plan: Plan) -> bool:
        return plan.shared[: len(self.preamble)] == self.preamble

    def new_branch(self, job: Job) -> Branch:
        if job.sample == 0:
            return Branch(job, seed=None)
        text = f"{self._settings.seed} {job.sample} {job.repeat} {job.prompt}"
        return Branch(job, int.from_bytes(hashlib.sha256(text.encode()).digest()[:4]) >> 1)

    def _without_thought(self, prompt: list[int], branch: Branch) -> Steps[None]:
        branch.append(prompt[branch.length :])
        yield from self._answer(_Thought(branch, [0], len(prompt), 0, "stop"))

    def _think(self, plan: Plan, branch: Branch) -> Steps[None]:
        prompt_tokens = branch.length
        for index, (point, budget) in enumerate(plan.checkpoints):
            length = yield from self._think_until(point, branch)
            if length is not None or branch.ended:
                remaining = [budget for _, budget in plan.checkpoints[index:]]
                thought = _Thought(
                    branch, remaining, prompt_tokens, length or len(branch.tokens), "stop", True
                )
                yield from self._finish_ended(thought, is_closed=length is not None)
                return
            if budget == UNLIMITED:
                limits = (self._settings.thought_limit, plan.job.total_limit)
                flags = () if point in limits else ("context_full",)
                thought = _Thought(branch, [budget], prompt_tokens, point, "cut_off")
                yield self._deliver(thought, "cut_off", flags)
                continue
            is_last = index == len(plan.checkpoints) - 1
            cut = branch if is_last else branch.copy()
            cut.append(self._prompter.cut_tokens)
            answer = self._answer(_Thought(cut, [budget], prompt_tokens, point, "forced"))
            if is_last:
                yield from answer
            else:
                yield Fork(answer)

    def _think_until(self, point: int, branch: Branch) -> Steps[int | None]:
        """Returns the thought's length if its closer came. The answer may have begun by then."""
        closer = self._markers.closer
        earlier = branch.job.earlier
        known = array("I", earlier.trace).tolist() if earlier else []
        while len(branch.tokens) < point and not branch.ended:
            seen = len(branch.tokens)
            if earlier and seen < len(known):
                yield from branch.read("prefill", keep=1)
                ended = earlier.thought_ended and point >= len(known)
                branch.carry(known[seen:point], ended=ended)
                yield from branch.read(None, keep=1)
            else:
                # No longer than an answer, so that one which starts here cannot pass its limit.
                count = min(point - seen, self._settings.answer_limit)
                scored = closer.token is None and not self._is_prompted
                after = None if self._is_prompted else closer.token
                yield from branch.generate(count, "prefill", scored=scored, scored_after=after)
            if not self._is_prompted:
                start = max(0, seen - len(closer.text.encode()))
                if (end := closer.ends(branch.tokens[start:])) is not None:
                    branch.ended = branch.ended and start + end < len(branch.tokens)
                    return start + end
        return None

    def _finish_ended(self, thought: "_Thought", *, is_closed: bool) -> Steps[None]:
        if self._is_prompted:
            thought.branch.drop_last()
            thought.branch.append(self._prompter.closing_tokens)
        elif not is_closed:
            yield self._deliver(thought, "stop", ("unclosed",))
            return
        yield from self._answer(thought)

    def _answer(self, thought: "_Thought") -> Steps[None]:
        branch = thought.branch
        allowed = thought.length + self._settings.answer_limit
        if branch.job.total_limit and thought.budgets == [UNLIMITED]:
            allowed = min(allowed, branch.job.total_limit)
        wanted = allowed - len(branch.tokens)
        count = min(wanted, self._context - branch.length)
        if count > 0 and not branch.ended:
            yield from branch.generate(count, "answer" if branch.tokens else "prefill", scored=True)
        if branch.ended:
            yield self._deliver(thought, thought.finish)
        else:
            yield self._deliver(thought, "cut_off", ("context_full",) if count < wanted else ())

    def _deliver(self, thought: "_Thought", finish: Finish, flags: tuple[str, ...] = ()) -> Deliver:
        branch, length = thought.branch, thought.length
        trace = branch.tokens[:length]
        after = branch.tokens[length : -1 if branch.ended else None]
        closed_itself = thought.ended and not self._is_prompted and "unclosed" not in flags
        overhang = self._markers.closer.overhang(trace) if closed_itself else ""
        answer = self._markers.read_answer(after, overhang)
        start = length + answer.start
        stop = len(branch.tokens) if answer.stop == len(after) else length + answer.stop
        if closed_itself:
            text = self._backend.detokenize(trace).rpartition(self._markers.closer.text)[0]
        else:
            text = self._backend.detokenize(trace[:-1] if thought.ended else trace)
        logprobs = _slice_of_tail(branch.logprobs, len(branch.tokens), start, stop)
        entropies = _slice_of_tail(branch.entropies, len(branch.tokens), start, stop)
        reply = Reply(
            answer=answer.text,
            thought=text,
            finish=finish,
            tokens=len(branch.tokens),
            think_tokens=len(branch.tokens) - (stop - start),
            spilled_tokens=len(branch.tokens) - (stop - start) - length,
            prompt_tokens=thought.prompt_tokens,
            mean_logprob=round(fmean(logprobs), 6) if logprobs else None,
            min_logprob=round(min(logprobs), 6) if logprobs else None,
            entropy=round(fmean(entropies), 6) if entropies else None,
            flags=answer.flags + flags,
            simulated=self._backend.info.simulated,
            trace=array("I", trace).tobytes(),
            thought_ended=thought.ended,
        )
        earlier = branch.job.earlier
        share = branch.carried / earlier.think_tokens if earlier and earlier.think_tokens else 0.0
        return Deliver(thought.budgets, reply, branch.parts(start, stop), share)


@dataclass(frozen=True)
class _Thought:
    """A thought that is over, and the budgets that share what follows it."""

    branch: Branch
    budgets: list[Budget]
    prompt_tokens: int
    length: int
    finish: Finish  # if its answer ends in time
    ended: bool = False  # by itself


def _slice_of_tail(tail: list[float], total: int, start: int, stop: int) -> list[float]:
    """Items start:stop of a list of `total`, of which only the tail is known."""
    missing = total - len(tail)
    return tail[start - missing : stop - missing] if start >= missing else []
