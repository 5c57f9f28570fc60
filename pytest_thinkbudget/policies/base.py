"""What every policy says of itself, so that nothing has to be read out of its spec."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

from pytest_thinkbudget.budgets import OFF, Budget, as_budget, join_budgets
from pytest_thinkbudget.kinds import KINDS
from pytest_thinkbudget.policies.attempts import Attempt, Attempts, Policy
from pytest_thinkbudget.records.record import Record


@dataclass(frozen=True)
class BasePolicy:
    needs: tuple[Budget, ...]

    name: ClassVar[str]  # the word that starts its spec, or "custom" for a user's own
    relies_on: ClassVar[Literal["visible", "agreement", "probes"] | None] = None
    deployable: ClassVar[bool] = True
    extends: ClassVar[bool] = False  # a later attempt goes on with an earlier one's thought
    keeps_last: ClassVar[bool] = False  # if it comes to its last attempt, any answer there stands
    reads_answers: ClassVar[bool] = False  # so it must know their kind

    @property
    def spec(self) -> str:
        return f"{self.name}:{join_budgets(self.needs)}"

    @property
    def description(self) -> str:
        """What it does, as an order in plain words, with no full stop."""
        raise NotImplementedError

    @property
    def carries_thought_on(self) -> bool:
        return self.extends and len(set(self.needs) - {OFF}) > 1

    @property
    def family(self) -> str:
        """Policies that differ only in how bold they are. Their promises are tested in turn."""
        return self.name if len(set(self.needs)) == len(self.needs) else f"{self.name} again"

    @property
    def care(self) -> tuple[float, ...]:
        """Highest for the one of its family that is expected to lose least."""
        return max(self.needs).tokens, len(self.needs)

    def decide(self, attempts: Attempts) -> Attempt:
        raise NotImplementedError

    def part(self, *, has_check: bool) -> "BasePolicy":
        """What decides a task that has a visible test, or has none."""
        return self

    def fitted_to(self, records: Sequence[Record], samples: int) -> "BasePolicy":
        """A policy that learns does so here, from one suite's records."""
        return self

    def for_task(self, suite: str, task: str) -> "BasePolicy":
        """What decides a task of that suite. It must not have learned from that very task."""
        return self

    def most_tokens(self, thought: Callable[[Budget], int], answer: int) -> int:
        """Its bill for a task on which every thought and every answer runs to its limit."""
        thoughts = [thought(budget) for budget in self.needs]
        is_one_thought = self.extends and len(set(self.needs)) == len(self.needs)
        return (max(thoughts) if is_one_thought else sum(thoughts)) + answer * len(thoughts)


@dataclass(frozen=True)
class _Custom(BasePolicy):
    policy: Policy
    name = "custom"

    @property
    def spec(self) -> str:
        return self.policy.spec

    @property
    def description(self) -> str:
        return str(getattr(self.policy, "description", "Follow your own policy")).rstrip(".")

    @property
    def family(self) -> str:
        return self.spec

    def decide(self, attempts: Attempts) -> Attempt:
        return self.policy.decide(attempts)


def described(policy: Policy) -> BasePolicy:
    """A user's policy need only have `spec`, `needs` and `decide`. This gives it the rest."""
    return (
        policy
        if isinstance(policy, BasePolicy)
        else _Custom(tuple(map(as_budget, policy.needs)), policy)
    )


@dataclass(frozen=True)
class Requirements:
    """What a question must bring, for a policy to treat it as it treated a suite's tasks."""

    policy: BasePolicy
    kinds: Sequence[str] = ()  # of the suite's answers, where they are known
    checked: bool | None = None  # whether its tasks had a visible test; None if only some had

    def part(self, *, has_check: bool) -> "Requirements":
        """Those of the policy that decides such a question."""
        part = self.policy.part(has_check=has_check)
        return self if part is self.policy else Requirements(part, self.kinds, has_check)

    @property
    def needs_check(self) -> bool:
        policy = self.policy
        return policy.relies_on == "visible" or (policy.reads_answers and self.checked is True)

    @property
    def allowed_kinds(self) -> Sequence[str]:
        """Empty if any will do."""
        return self.kinds if self.policy.reads_answers else ()

    def fault(self, kind: str, *, has_check: bool) -> str | None:
        """What to say after the policy's spec, if such a question must be refused."""
        if self.needs_check and not has_check:
            return (
                "goes by a check, and none was given. Give a check or a schema, or use a policy "
                "that needs none, such as fixed or fallback."
            )
        if self.allowed_kinds and kind not in self.allowed_kinds:
            return (
                f"was measured on answers of the kind {' or '.join(self.kinds)}, and this one is "
                f"{kind}. Measure it on such tasks, or use a fixed budget."
            )
        if self.policy.reads_answers and has_check and self.checked is False:
            return "was measured without a check, and one changes what it does. Leave it out."
        if self.allowed_kinds and self.needs_asserts(kind) and not has_check:
            return (
                "compares code by running it on the inputs of its asserts. Give those as the "
                "check, in Python, or use a policy such as escalate."
            )
        return None

    def needs_asserts(self, kind: str) -> bool:
        compares = self.policy.reads_answers and self.policy.relies_on != "probes"
        return compares and "asserts" in KINDS[kind].parts
