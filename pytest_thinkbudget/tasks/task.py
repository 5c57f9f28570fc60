"""A task: what the model is asked, and how its answer is checked."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

Kind = Literal["code", "number", "choice", "math", "text", "custom"]

# A user's own test of the answer's text. It passes unless it returns a false value other than
# None, or raises AssertionError.
Check = Callable[[str], object]


@dataclass(frozen=True, kw_only=True)
class Task:
    id: str
    prompt: str  # exactly what the model is asked
    kind: Kind
    answer: str | None = None  # the gold number, letter, formula or text
    choices: tuple[str, ...] = ()
    visible: str | Check | None = None  # the test that a policy may use; asserts, for code
    hidden: tuple[str, ...] | Check = ()
    preamble: str = ""  # code that runs before the answer, such as the prompt's helpers
    setup: str = ""  # code that runs after the answer and before the asserts
    entry_point: str | None = None  # the function that the asserts call
    signature: str = ""  # the prompt's unfinished function, for an answer that is only a body
    reference: str | None = None  # a right answer
    cpu_seconds: float | None = None  # for tests that need more time than the sandbox's default
