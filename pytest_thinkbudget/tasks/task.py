"""A task: what the model is asked, and how its answer is checked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from string import ascii_uppercase as LETTERS
from typing import Any, Literal, get_args

from pytest_thinkbudget.conversations import Conversation, Message, checked_messages
from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.tasks import fields, golds
from pytest_thinkbudget.tasks.asserts import check_python, check_test
from pytest_thinkbudget.tasks.fields import Check as Check
from pytest_thinkbudget.tasks.hashing import stable_digest
from pytest_thinkbudget.tasks.json_values import checked_json, checked_schema, schema_fault
from pytest_thinkbudget.tasks.prompts import shown_choices, with_choices, with_schema, with_test

Kind = Literal["code", "number", "choice", "math", "text", "json", "custom"]
KINDS = get_args(Kind)

Scalar = str | int | float | Decimal | Fraction


@dataclass(frozen=True, kw_only=True, init=False)
class Task:
    """Takes its fields in the forms that are handy to write, and keeps each in one form.

    Building a task from another's fields gives an equal task.
    """

    id: str
    prompt: str  # exactly what the model is asked: the user's last message
    system: str | None
    messages: Conversation  # the turns before the prompt
    kind: Kind
    answer: str | tuple[str, ...] | None  # each accepted number, letter, formula, text or JSON
    choices: tuple[str, ...]
    visible: str | Check | None  # the test that a policy may use; asserts, for code
    schema: str | None  # the visible test of a JSON answer
    hidden: tuple[str, ...] | Check
    preamble: str  # code that runs before the answer, such as the prompt's helpers
    setup: str  # code that runs after the answer and before the asserts
    entry_point: str | None  # the function that the asserts call
    signature: str  # the prompt's unfinished function, for an answer that is only a body
    reference: str | None  # a right answer
    cpu_seconds: float | None  # for tests that need more time than the sandbox's default
    tags: tuple[str, ...]

    def __init__(
        self,
        *,
        id: str | int,
        prompt: str | None = None,
        system: str | None = None,
        messages: Sequence[Mapping[str, str] | Message] = (),
        kind: Kind | None = None,
        answer: Scalar | Sequence[object] | Mapping[str, object] | None = None,
        choices: Sequence[Scalar] = (),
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
        stored: dict[str, Any] = vars(self)  # the class is frozen to all but its constructor
        try:
            stored.update(
                id=fields.checked_task_id(id),
                **_turns(system, messages, prompt),
                choices=fields.checked_choices(choices),
                visible=fields.checked_visible(visible),
                schema=None if schema is None else checked_schema(schema),
                hidden=fields.checked_hidden(hidden),
                preamble=fields.checked_source("preamble", preamble),
                setup=fields.checked_source("setup", setup),
                entry_point=fields.checked_entry_point(entry_point),
                signature=fields.checked_source("signature", signature),
                reference=None
                if reference is None
                else fields.checked_text("reference", reference),
                cpu_seconds=fields.checked_cpu_seconds(cpu_seconds),
                tags=fields.checked_tags(tags),
            )
            if kind is None and (self.schema or golds.is_json(answer)):
                kind = "json"
            written = _written_answers(answer, kind)
            answers = [_final_answer(self, each, kind) for each in written]
            stored["answer"] = _one_or_several(answers)
            stored["choices"] = self.choices or _choices_in_prompt(self, kind)
            is_boxed = any(map(golds.is_boxed, written))
            stored["kind"] = _kind(self, kind or _inferred_kind(self, is_boxed=is_boxed))
            if self.kind == "code":
                _check_code(self)
            stored["answer"] = _one_or_several([_gold(self, each) for each in answers])
            stored["prompt"] = _whole_prompt(self)
        except ThinkBudgetError as error:
            raise ThinkBudgetError(f"task {str(id)[:40]!r}: {error}") from None

    @property
    def conversation(self) -> Conversation:
        """All that the model is sent."""
        system = (Message("system", self.system),) if self.system else ()
        return (*system, *self.messages, Message("user", self.prompt))

    @property
    def answers(self) -> tuple[str, ...]:
        """Every answer that is accepted."""
        return (self.answer,) if isinstance(self.answer, str) else self.answer or ()

    @property
    def has_visible_test(self) -> bool:
        return bool(self.visible or self.schema)

    @property
    def asserts(self) -> tuple[str, ...]:
        """The tests that are Python source, the visible one first."""
        visible = (self.visible,) if isinstance(self.visible, str) else ()
        return visible + (() if callable(self.hidden) else self.hidden)


def task_hash(task: Task) -> str:
    """Covers all that affects the prompt or the verdict, so that a resumed run sees a change."""
    # Later fields come last, and only if they are set, so that stored runs keep their hashes.
    apart = ("id", "reference", "tags", "system", "messages", "schema")
    values = [value for name, value in sorted(vars(task).items()) if name not in apart]
    return stable_digest([*values, *task.conversation[:-1], *filter(None, [task.schema])])


def _turns(system: object, given: object, prompt: object) -> dict[str, object]:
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
        "system": fields.checked_text("system", system) if system else None,
        "messages": messages,
        "prompt": fields.checked_text("prompt", prompt),
    }


def _written_answers(answer: object, kind: Kind | None) -> list[str]:
    """A list holds the accepted answers, except that in a JSON task it is the answer."""
    if kind == "json" and answer is not None:
        return [checked_json("answer", answer)]
    return fields.checked_answers(answer)


def _one_or_several(answers: list[str]) -> str | tuple[str, ...] | None:
    different = tuple(dict.fromkeys(answers))
    return different[0] if len(different) == 1 else different or None


def _final_answer(task: Task, answer: str, kind: Kind | None) -> str:
    is_one_box = kind == "math" and answer.lstrip("$").startswith("\\boxed")  # the grader reads it
    is_as_meant = kind in ("text", "json") or answer in task.choices or is_one_box
    return answer if is_as_meant else golds.final_answer(answer)


def _choices_in_prompt(task: Task, kind: Kind | None) -> tuple[str, ...]:
    if kind == "choice":
        return shown_choices(task.prompt)
    letters = [golds.LETTER.fullmatch(answer) for answer in task.answers]
    if kind or not letters or not all(letters):
        return ()
    choices = shown_choices(task.prompt)
    are_shown = all(letter and letter[1].upper() in LETTERS[: len(choices)] for letter in letters)
    return choices if are_shown else ()


def _kind(task: Task, kind: Kind) -> Kind:
    if kind not in KINDS:
        raise ThinkBudgetError(f"`kind` is {kind!r:.40}. Give one of {', '.join(KINDS)}.")
    if kind == "choice" and not task.choices:
        raise ThinkBudgetError("a choice task needs `choices`. Give a list of 2 to 26 options.")
    has_function = callable(task.visible) or callable(task.hidden)
    for part, out_of_place in (
        ("`choices`", task.choices and kind != "choice"),
        ("asserts", task.asserts and kind != "code"),
        ("an `answer`", task.answer is not None and kind in ("code", "custom")),
        ("a `schema`", task.schema and kind != "json"),
        ("a `visible` beside its `schema`", task.schema and task.visible),
        ("a function as a test", has_function and kind == "code"),
    ):
        if out_of_place:
            raise ThinkBudgetError(f"a {kind} task cannot have {part} too. Keep one kind of check.")
    return kind


def _inferred_kind(task: Task, *, is_boxed: bool) -> Kind:
    if task.choices and task.answer is None and not (task.visible or task.hidden):
        raise ThinkBudgetError("it has `choices` but no `answer`. Give the right choice's letter.")
    if task.choices:
        return "choice"
    if task.asserts:
        return "code"
    if task.answer is not None:
        others = [answer for answer in task.answers if not golds.is_number(answer)]
        if not others:
            return "number"
        return "math" if is_boxed or all(map(golds.is_formula, others)) else "text"
    if task.visible or task.hidden:
        return "custom"
    raise ThinkBudgetError(
        "nothing says what a right answer is. Give `answer`, or `choices` and `answer`, "
        "or `visible` and `hidden` tests."
    )


def _check_code(task: Task) -> None:
    check_python("preamble", task.preamble)
    check_python("setup", task.setup)
    for position, test in enumerate(task.asserts):
        field = "visible" if task.visible and position == 0 else "hidden"
        check_test(field, test, task.preamble + task.setup)


def _gold(task: Task, answer: str) -> str:
    if task.schema and (fault := schema_fault(task.schema, answer)):
        raise ThinkBudgetError(f"`answer` does not fit `schema` ({fault}). Correct one of them.")
    if task.kind == "choice":
        return golds.gold_letter(answer, task.choices)
    return golds.gold_number(answer) if task.kind == "number" else answer


def _whole_prompt(task: Task) -> str:
    if task.choices:
        return with_choices(task.prompt, task.choices)
    if task.schema:
        return with_schema(task.prompt, task.schema, task.system)
    if isinstance(task.visible, str) and not task.signature:  # a signature has its own examples
        return with_test(task.prompt, task.visible)
    return task.prompt
