"""The policies that trust an answer once another reply arrives at it too."""

from collections.abc import Sequence
from dataclasses import dataclass

from pytest_thinkbudget.budgets import in_turn, join_budgets
from pytest_thinkbudget.policies.attempts import Attempt, Attempts
from pytest_thinkbudget.policies.base import BasePolicy
from pytest_thinkbudget.policies.ladders import last_answered


def plausible(attempt: Attempt) -> bool:
    """It has an answer, and no visible test speaks against it."""
    return attempt.visible_pass is not False and attempt.has_answer


def answers_agree(first: Attempt, second: Attempt) -> bool:
    """Code agrees by its results on generated inputs; other answers by what is read from them."""
    if first.extracted is not None or second.extracted is not None:
        return first.extracted == second.extracted
    if first.behaviour is None or second.behaviour is None:
        return False
    # An input on which either raised is probably outside the task's domain.
    pairs = zip(first.behaviour, second.behaviour, strict=False)
    matches = [ours == theirs for ours, theirs in pairs if ours is not None and theirs is not None]
    if matches:
        return all(matches)
    # No input ran on both, which is no evidence. Only the very same code is known to agree.
    return first.answer is not None and first.answer == second.answer


def best_left(tried: Sequence[Attempt]) -> Attempt:
    """What to commit when nothing was trusted: a doubted answer beats one known to be wrong."""
    return last_answered([attempt for attempt in tried if plausible(attempt)] or tried)


@dataclass(frozen=True)
class Agree(BasePolicy):
    drafts: int  # how many of `needs` are drafts; the rest are the budgets to go on to
    name = "agree"
    reads_answers = True
    relies_on = "agreement"

    @property
    def spec(self) -> str:
        drafts, later = self.needs[: self.drafts], self.needs[self.drafts :]
        return f"agree:{join_budgets(drafts)}/{join_budgets(later)}"

    @property
    def description(self) -> str:
        drafts, later = self.needs[: self.drafts], self.needs[self.drafts :]
        how = (
            f"with {in_turn(drafts)}" if any(each.thinks for each in drafts) else "without thinking"
        )
        return f"Answer {self.drafts} times {how}, and unless they agree, try {in_turn(later)}"

    def decide(self, attempts: Attempts) -> Attempt:
        return self._agreed_draft(attempts) or self._escalate(attempts)

    def _agreed_draft(self, attempts: Attempts) -> Attempt | None:
        drafts: list[Attempt] = []
        for budget in self.needs[: self.drafts]:
            draft = attempts.ask(budget)
            if not plausible(draft) or not all(answers_agree(draft, other) for other in drafts):
                return None  # no further draft can mend this, so none is paid for yet
            drafts.append(draft)
        return drafts[0]

    def _escalate(self, attempts: Attempts) -> Attempt:
        spare_drafts = self.needs[len(attempts.tried) : self.drafts]
        for budget in self.needs[self.drafts :]:
            earlier = attempts.tried
            latest = attempts.ask(budget)
            if latest.visible_pass:
                return latest
            # Where the task shows no test, an earlier reply with the same answer stands in for it.
            if plausible(latest) and any(answers_agree(latest, other) for other in earlier):
                return latest
        for budget in spare_drafts:
            if not any(map(plausible, attempts.tried)):
                attempts.ask(budget)
        return best_left(attempts.tried)


class Converge(BasePolicy):
    name = "converge"
    keeps_last = reads_answers = True
    extends = True
    relies_on = "agreement"

    @property
    def description(self) -> str:
        return f"Answer after {in_turn(self.needs)}, and stop once two answers in a row agree"

    def decide(self, attempts: Attempts) -> Attempt:
        latest = attempts.ask(self.needs[0])
        for budget in self.needs[1:]:
            if latest.budget.thinks and latest.finish == "stop":
                break  # the thought ended by itself, so there is no later checkpoint
            before, latest = latest, attempts.extend(latest, budget)
            if plausible(before) and plausible(latest) and answers_agree(before, latest):
                break
        return last_answered(attempts.tried)
