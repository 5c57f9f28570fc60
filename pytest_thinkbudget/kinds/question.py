"""What every kind of answer says of itself: how it is asked for, read, compared and probed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import msgspec

from pytest_thinkbudget.conversations import Conversation, conversation_of
from pytest_thinkbudget.kinds.statements import closing_brace

# A user's own test of the answer's text. `grading.checks.run_check` says when it passes.
Check = Callable[[str], object]

NON_ANSWERS = ("I cannot tell.", "That is beyond me.", "Nothing comes to mind.")


class Script(msgspec.Struct, frozen=True):
    """The replies that the stub chooses from. No real model is shown them."""

    right: str
    wrong: tuple[str, ...] = NON_ANSWERS
    visible_only: str | None = None  # passes the visible test, and fails a hidden one


class ProbeForm(msgspec.Struct, frozen=True):
    """The start of a final answer, which a probe has the model fill in."""

    start: str
    close: str
    most_tokens: int

    def filling(self, text: str) -> str | None:
        """What the model put in, once it has closed it."""
        end = closing_brace(text) if self.close == "}" else text.find(self.close)
        return None if end in (None, -1) else text[:end]


@dataclass(frozen=True, kw_only=True)
class Question:
    """All that an application would know of a task: no gold answer, and no hidden test.

    Each kind of answer is a subclass. The fields are described in `Task`.
    """

    prompt: str
    system: str | None = None
    messages: Conversation = ()
    choices: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    unit: str | None = None
    visible: str | Check | None = None
    schema: str | None = None
    preamble: str = ""
    setup: str = ""
    entry_point: str | None = None
    signature: str = ""
    cpu_seconds: float | None = None

    kind: ClassVar[str]
    noun: ClassVar[str]  # as in "wrong number"
    # The parts that a task of this kind may have, of those in `tasks.task._PARTS`.
    parts: ClassVar[tuple[str, ...]] = ("answer", "function")
    probe_form: ClassVar[ProbeForm | None] = None
    example: ClassVar[str]  # the arguments of `Thinker.ask`, for the snippet in the advice
    example_check: ClassVar[str | None] = None  # and its check, unless a function would be
    _stub_form: ClassVar[str] = "{}"

    @staticmethod
    def is_shown_by(prompt: str) -> bool | None:
        """Whether a prompt asks for this kind of answer. None if prompts do not show that."""
        return None

    @property
    def conversation(self) -> Conversation:
        """All that the model is sent."""
        return conversation_of(self.system, self.messages, self.prompt)

    @property
    def has_visible_test(self) -> bool:
        return bool(self.visible or self.schema)

    @property
    def probe(self) -> ProbeForm | None:
        """A user's own check is written for a whole reply, and may be slow or cost money."""
        return None if self.visible else self.probe_form

    def completed(self) -> Self:
        """With what the model must be shown added to the prompt, unless that shows it already."""
        return self

    def golds(self, written: object) -> list[str]:
        """The accepted answers in their stored form. Raises if they are not of this kind."""
        return []

    def asking_for(self, written: object) -> Self:
        """With what the gold answer shows of the question, such as its unit."""
        return self

    def in_the_form_of(self, golds: Sequence[str]) -> Self:
        """For a kind whose answers come in several forms. It learns the form, and not the value."""
        return self

    def read(self, reply: str) -> str | None:
        """The one value that a reply gives, spelt in a standard way. It may raise TimeoutError."""
        return None

    def same(self, value: str, other: str) -> bool | None:
        """None if that cannot be told. It may raise TimeoutError."""
        return value == other

    def mistake(self, value: str, gold: str) -> str | None:
        """A few words on how a wrong value is wrong, where many tasks could share them."""
        return None

    def own_failure(self, value: str | None) -> str | None:
        """Why the value fails the visible test, for a kind that has one of its own."""
        return None

    def script(
        self, golds: Sequence[str] = (), reference: str | None = None, hidden: Sequence[str] = ()
    ) -> Script:
        """With no gold and no reference, the right reply is only a best effort."""
        if not golds:
            return Script(reference or "Here is an answer.")
        wrong = [value for value in self._wrong_values(golds[0]) if value not in golds][:3]
        replies = tuple(map(self._stub_form.format, wrong)) or NON_ANSWERS
        return Script(reference or self._stub_form.format(golds[0]), replies)

    def _wrong_values(self, gold: str) -> Sequence[str]:
        return NON_ANSWERS


class CustomQuestion(Question):
    """Only the user's own functions judge it. Two replies agree if their words are the same."""

    kind = noun = "custom"
    parts = ("function",)
    example = '"Describe Peru."'

    def read(self, reply: str) -> str | None:
        return " ".join(reply.split())


def shows(prompt: str, text: str) -> bool:
    return "".join(text.split()) in "".join(prompt.split())
