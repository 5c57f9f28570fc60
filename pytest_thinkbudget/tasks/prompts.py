"""The words that are put around a question."""

import re
from collections.abc import Sequence
from string import ascii_uppercase as LETTERS

CHOICE_FORM = 'End your reply with "The answer is (X)", where X is the letter of your choice.'
BOXED_FORM = "End your reply with the final answer in \\boxed{}."
CODE_FORM = "Reply with the whole function in one ```python block."


def with_choices(prompt: str, choices: Sequence[str]) -> str:
    """The prompt, with the lettered choices added unless it shows them."""
    lettered = list(zip(LETTERS, choices, strict=False))
    listing = "\n".join(f"{letter}. {choice}" for letter, choice in lettered)
    if listing in prompt or all(_shows_choice(prompt, *pair) for pair in lettered):
        return prompt
    return f"{prompt}\n\n{listing}\n\n{CHOICE_FORM}"


def _shows_choice(prompt: str, letter: str, choice: str) -> bool:
    labels = re.finditer(rf"(?i)\b{letter} ?[.):\]-]\W{{0,3}}?\s*", prompt)
    return any(prompt.startswith(choice, label.end()) for label in labels)


def with_test(prompt: str, test: str) -> str:
    """The prompt, with the visible test added unless it shows it."""
    if "".join(test.split()) in "".join(prompt.split()):
        return prompt
    return f"{prompt}\nYour code should pass this test:\n\n{test}\n\n{CODE_FORM}"
