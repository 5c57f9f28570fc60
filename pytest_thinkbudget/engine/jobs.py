"""What the engine is asked for, and what it gives back."""

from typing import Literal, Protocol

import msgspec

from pytest_thinkbudget.budgets import Budget
from pytest_thinkbudget.energy.figures import Cost
from pytest_thinkbudget.engine.settings import ModelInfo
from pytest_thinkbudget.errors import ThinkBudgetError

MAX_PROMPT_CHARACTERS = 4_000_000

Finish = Literal["stop", "forced", "cut_off"]


class Script(msgspec.Struct, frozen=True):
    """The answers that the stub chooses from. No real model is shown them."""

    right: str
    wrong: tuple[str, ...]
    visible_only: str | None = None


class Reply(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One reply, with what it would cost if it were made alone."""

    answer: str  # the text after the thought
    thought: str = ""
    finish: Finish
    tokens: int  # all generated tokens; the words put in at a cut are not generated
    think_tokens: int | None  # those in the thought, its closing marker included
    spilled_tokens: int = 0  # those of them that came after the thought was first closed
    prompt_tokens: int | None = None
    mean_logprob: float | None = None  # these three cover the answer's tokens, in nats
    min_logprob: float | None = None
    entropy: float | None = None
    flags: tuple[str, ...] = ()  # listed in docs/models.md
    simulated: bool = False
    cost: Cost = Cost()
    # These three let another job carry the thought on.
    trace: bytes = b""  # its token ids, packed
    thought_ended: bool = False  # by itself, not at a budget or limit
    thought_cost: Cost = Cost()


class Job(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One prompt and sample, to be answered at each of several budgets from one thought."""

    suite: str = ""
    task: str = ""
    prompt: str
    sample: int = 0
    repeat: int = 0  # a sampled prompt that one test asks again is a new draw
    budgets: tuple[Budget, ...]
    total_limit: int | None = None  # ends a reply at this many tokens, for `fallback`
    earlier: Reply | None = None  # a reply to this prompt whose thought is carried on
    script: Script | None = None


class Delivery(msgspec.Struct, frozen=True):
    """The outcome of one job at one budget: a reply, or why there is none."""

    job_id: int
    budget: Budget
    reply: Reply | None = None
    error: str | None = None


class ReplySource(Protocol):
    """Answers jobs. Every budget of every job that is not cancelled gets one delivery."""

    info: ModelInfo
    generated_tokens: int  # really generated so far; a shared thought counts once
    notes: list[str]  # for the user; whoever shows them clears the list

    def check(self, budget: Budget) -> None:
        """Raise ThinkBudgetError if this source cannot honestly serve the budget."""

    def add(self, job_id: int, job: Job, *, urgent: bool = False) -> None: ...

    def cancel(self, job_id: int) -> None:
        """The job's replies are no longer wanted. Some may still be delivered."""

    def has_work(self) -> bool: ...

    def step(self) -> list[Delivery]:
        """Work for a moment, or wait up to about 0.2 s. Raises only if no job can go on."""

    def collect(self) -> list[Delivery]:
        """What has become ready without further work."""

    def close(self) -> None: ...


def checked_prompt(prompt: object) -> str:
    """A prompt that a user's code gave, or a clear error."""
    if not isinstance(prompt, str) or not prompt.strip():
        raise ThinkBudgetError(f"{prompt!r:.60} is not a prompt. Give text, such as task.prompt.")
    if len(prompt) > MAX_PROMPT_CHARACTERS:
        raise ThinkBudgetError(f"A prompt is limited to {MAX_PROMPT_CHARACTERS:,} characters.")
    try:
        prompt.encode()
    except UnicodeEncodeError as error:
        raise ThinkBudgetError(f"The prompt is not valid Unicode: {error}. Mend it.") from error
    return prompt
