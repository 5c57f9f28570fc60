"""Runs a policy in an application: the same object that was replayed and measured."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from pytest_thinkbudget.budgets import Budget
from pytest_thinkbudget.energy.figures import Basis, add_costs
from pytest_thinkbudget.energy.meters.choice import parse_meter_spec
from pytest_thinkbudget.engine.jobs import Finish, checked_prompt
from pytest_thinkbudget.engine.locating import model_kind
from pytest_thinkbudget.engine.settings import checked_settings
from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.grading.grader import Grader
from pytest_thinkbudget.live.deciding import Question, decide, deployable_policy, script_for
from pytest_thinkbudget.policies import Attempt, Attempts
from pytest_thinkbudget.service.client import Engine
from pytest_thinkbudget.tasks.task import Check, Kind, Task


@dataclass(frozen=True, kw_only=True)
class Result:
    """The committed answer, and the cost of every attempt that it took."""

    answer: str
    thought: str
    budget: Budget
    finish: Finish
    passed_check: bool | None  # None without a check
    extracted: str | None  # the number, letter or text read from the answer
    attempts: int
    tokens: int
    think_tokens: int | None
    seconds: float | None
    joules: float | None
    joules_basis: Basis | None
    simulated: bool


class Thinker:
    """Loads the model once. Threads may share it, and their questions are batched together."""

    def __init__(
        self,
        model: str | os.PathLike[str],
        policy: str,
        *,
        no_sandbox: bool = False,
        **settings: object,
    ) -> None:
        """`settings` are the plugin's options by their own names, such as `answer_limit`."""
        self._policy = deployable_policy(policy)
        checked = checked_settings({"model": os.fspath(model), **settings})
        parse_meter_spec(checked.meter)
        if model_kind(checked.model) == "recording":
            raise ThinkBudgetError("Recorded replies cannot answer new prompts. Give a model.")
        self._is_stub = model_kind(checked.model) == "stub"
        self._grader = Grader(trusted=self._is_stub, unconfined=no_sandbox)
        self._engine = Engine(checked)
        try:
            self._engine.check(set(self._policy.needs))
        except ThinkBudgetError:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def ask(
        self,
        prompt: str,
        check: Check | str | None = None,
        *,
        kind: Kind | None = None,
        choices: Sequence[str] = (),
    ) -> Result:
        """`check` is a function of the answer's text, or asserts for its code.

        `kind` says how answers are read, for the policies that compare them.
        """
        if kind is None and not (check or choices):
            kind = "text"
        task = Task(
            id="prompt",
            prompt=checked_prompt(prompt),
            visible=check,
            kind=kind or ("choice" if choices else None),
            choices=choices,
        )
        return self.ask_all([task])[0]

    def ask_all(self, tasks: Iterable[Task]) -> list[Result]:
        """Answer many tasks in one batch. Their hidden tests and gold answers play no part."""
        questions = []
        for task in tasks:
            if task.visible is None and getattr(self._policy, "relies_on", None) == "visible":
                raise ThinkBudgetError(
                    f"{self._policy.spec} goes by a check, and none was given. Pass `check`, or "
                    "use a policy such as fixed, fallback or agree."
                )
            script = script_for(task) if self._is_stub else None
            questions.append(Question(self._policy, task, script=script))
            self._grader.check_ready(questions[-1].visible_task)
        decisions = decide(self._engine, self._grader, questions)
        return [_result(each, *done) for each, done in zip(questions, decisions, strict=True)]

    def close(self) -> None:
        self._engine.close()
        self._grader.close()


def _result(question: Question, committed: Attempt, bill: Attempts) -> Result:
    reply = question.reply_of(committed)
    cost = add_costs([each.cost for _, each in question.seen.values()])
    return Result(
        answer=reply.answer,
        thought=reply.thought,
        budget=committed.budget,
        finish=reply.finish,
        passed_check=committed.visible_pass,
        extracted=committed.extracted,
        attempts=len(question.seen),
        tokens=bill.tokens,
        think_tokens=bill.think_tokens,
        seconds=bill.seconds,
        joules=bill.joules,
        joules_basis=cost.basis if bill.joules else None,
        simulated=reply.simulated,
    )
