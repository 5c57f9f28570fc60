"""A task: what the model is asked, and how its answer is checked."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from dataclasses import fields as dataclass_fields
from decimal import Decimal
from fractions import Fraction
from typing import Any, Self

from pytest_thinkbudget.conversations import (
    Conversation,
    Message,
    checked_messages,
    conversation_of,
)
from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.kinds import KINDS, inferred_kind, named_kind
from pytest_thinkbudget.kinds.asserts import check_test
from pytest_thinkbudget.kinds.golds import checked_text
from pytest_thinkbudget.kinds.question import Check, Question, Script
from pytest_thinkbudget.kinds.schemas import checked_schema
from pytest_thinkbudget.tasks import fields
from pytest_thinkbudget.tasks.hashing import stable_digest

Scalar = str | int | float | Decimal | Fraction

_QUESTION_FIELDS = [field.name for field in dataclass_fields(Question)]
# What only some kinds of task may have.
_PARTS = {
    "choices": "`choices`",
    "labels": "`labels`",
    "unit": "a `unit`",
    "asserts": "asserts",
    "answer": "an `answer`",
    "schema": "a `schema`",
    "function": "a function as a test",
}


@dataclass(frozen=True, kw_only=True, init=False)
class Task:
    """Takes its fields in the forms that are handy to write, and keeps each in one form.

    Building a task from another's fields gives an equal task.
    """

    id: str
    prompt: str  # exactly what the model is asked: the user's last message
    system: str | None
    messages: Conversation  # the turns before the prompt
    kind: str
    answer: str | tuple[str, ...] | None  # each accepted number, letter, formula, text or JSON
    choices: tuple[str, ...]
    labels: tuple[str, ...]  # the closed set that a text answer comes from
    unit: str | None  # of a number; by default the one that `answer` is written with
    visible: str | Check | None  # the test that a policy may use; asserts, for code
    schema: str | None  # the visible test of a JSON answer
    hidden: tuple[str, ...] | Check
    preamble: str  # code that runs before the answer, such as the prompt's helpers
    setup: str  # code that runs after the answer and before the asserts
    entry_point: str | None  # the function that the asserts call
    signature: str  # the prompt's unfinished function, for an answer that is only a body
    reference: str | None  # a right reply, on which the tests are tried
    cpu_seconds: float | None  # for tests that need more time than the sandbox's default
    tags: tuple[str, ...]

    def __init__(
        self,
        *,
        id: str | int,
        prompt: str | None = None,
        system: str | None = None,
        messages: Sequence[Mapping[str, object] | Message] = (),
        kind: str | None = None,
        answer: Scalar | Sequence[object] | Mapping[str, object] | None = None,
        choices: Sequence[Scalar] = (),
        labels: Sequence[Scalar] = (),
        unit: str | None = None,
        visible: str | Sequence[str] | Check | None = None,
        schema: str | Mapping[str, object] | None = None,
        hidden: str | Sequence[str] | Check | None = (),
        preamble: str = "",
        setup: str = "",
        entry_point: str | None = None,
        signature: str = "",
        reference: str | None = None,
        cpu_seconds: float | None = None,
        tags: str | Sequence[str] = (),
    ) -> None:
        try:
            given = dict(
                id=fields.checked_task_id(id),
                **_turns(system, messages, prompt),
                choices=fields.checked_choices(choices),
                labels=fields.checked_labels(labels),
                unit=None if unit is None else checked_text("unit", unit),
                visible=fields.checked_visible(visible),
                schema=None if schema is None else checked_schema(schema),
                hidden=fields.checked_hidden(hidden),
                preamble=fields.checked_source("preamble", preamble),
                setup=fields.checked_source("setup", setup),
                entry_point=fields.checked_entry_point(entry_point),
                signature=fields.checked_source("signature", signature),
                reference=None if reference is None else checked_text("reference", reference),
                cpu_seconds=fields.checked_cpu_seconds(cpu_seconds),
                tags=fields.checked_tags(tags),
            )
            question, golds = _question_and_golds(given, kind, answer)
        except ThinkBudgetError as error:
            raise ThinkBudgetError(f"task {str(id)[:40]!r}: {error}") from None
        given |= {name: getattr(question, name) for name in _QUESTION_FIELDS}
        # The class is frozen to all but its constructor.
        vars(self).update(given, kind=question.kind, answer=_one_or_several(golds))

    @property
    def question(self) -> Question:
        """What is left without the gold answer and the hidden tests."""
        question = KINDS[self.kind](**{name: getattr(self, name) for name in _QUESTION_FIELDS})
        return question.in_the_form_of(self.answers)

    @property
    def conversation(self) -> Conversation:
        """All that the model is sent."""
        return conversation_of(self.system, self.messages, self.prompt)

    @property
    def answers(self) -> tuple[str, ...]:
        """Every answer that is accepted."""
        return (self.answer,) if isinstance(self.answer, str) else self.answer or ()

    @property
    def hidden_asserts(self) -> tuple[str, ...]:
        return () if callable(self.hidden) else self.hidden

    @property
    def has_tests(self) -> bool:
        return bool(self.visible or self.hidden)

    def script(self) -> Script:
        """Beside a gold answer, a reference matters only to a test that wants a certain form."""
        reference = self.reference if self.has_tests or self.answer is None else None
        return self.question.script(self.answers, reference, self.hidden_asserts)

    def with_labels(self, labels: tuple[str, ...]) -> Self:
        """As `dataclasses.replace` would give it, without checking a long file's tasks again."""
        labelled = copy.copy(self)
        vars(labelled).update(labels=labels)
        return labelled


def checked_question(
    *,
    messages: Conversation,
    system: object,
    kind: str | None,
    choices: object,
    labels: object,
    visible: object,
    schema: object,
    cpu_seconds: float | None,
) -> Question:
    """An application's question, from the same forms as a task takes."""
    given = dict(
        _turns(system, messages, None),
        choices=fields.checked_choices(choices),
        labels=fields.checked_labels(labels),
        visible=fields.checked_visible(visible),
        schema=None if schema is None else checked_schema(schema),
        cpu_seconds=cpu_seconds,
    )
    return _question_and_golds(given, kind, None)[0]


def task_hash(task: Task) -> str:
    """Covers all that affects the prompt or the verdict, so that a resumed run sees a change.

    Labels and units only help to read a reply, and a resumed run reads its stored replies again.
    """
    # Later fields come last, and only if they are set, so that stored runs keep their hashes.
    apart = {"id", "reference", "tags", "labels", "unit", "system", "messages", "schema"}
    names = sorted({field.name for field in dataclass_fields(Task)} - apart)
    values = [getattr(task, name) for name in names]
    return stable_digest([*values, *task.conversation[:-1], *filter(None, [task.schema])])


def _question_and_golds(
    given: dict[str, Any], kind: str | None, answer: object
) -> tuple[Question, list[str]]:
    make, answer = inferred_kind(given, answer) if kind is None else (named_kind(kind), answer)
    tests = [test for test in (given["visible"], given.get("hidden")) if test]
    has = given | {
        "answer": answer is not None,
        "asserts": not all(map(callable, tests)),
        "function": any(map(callable, tests)),
    }
    for part, words in _PARTS.items():
        if has.get(part) and part not in make.parts:
            raise ThinkBudgetError(
                f"a {make.kind} task cannot have {words} too. Keep one kind of check."
            )
    question = make(**{name: given[name] for name in _QUESTION_FIELDS if name in given}).completed()
    for test in given.get("hidden", ()) if has["asserts"] else ():
        check_test("hidden", test, question.preamble + question.setup)
    return question.asking_for(answer), question.golds(answer)


def _turns(system: object, given: object, prompt: object) -> dict[str, Any]:
    """`messages` may hold the system text and the prompt too, as a chat log does."""
    messages = checked_messages(given) if given else ()
    if messages and messages[0].role == "system":
        if system:
            raise ThinkBudgetError("it has a `system`, and another in `messages`. Keep one.")
        system, messages = messages[0].content, messages[1:]
    if prompt is None and messages and messages[-1].role == "user":
        prompt, messages = messages[-1].content, messages[:-1]
    if prompt is None:
        raise ThinkBudgetError("it has no `prompt`. Give one, or end `messages` with the user's.")
    return {
        "system": checked_text("system", system) if system else None,
        "messages": messages,
        "prompt": checked_text("prompt", prompt),
    }


def _one_or_several(answers: list[str]) -> str | tuple[str, ...] | None:
    different = tuple(dict.fromkeys(answers))
    return different[0] if len(different) == 1 else different or None
