"""The words that are put around a question."""

import re
from collections.abc import Sequence
from itertools import pairwise
from string import ascii_uppercase as LETTERS

CHOICE_FORM = 'End your reply with "The answer is (X)", where X is the letter of your choice.'
BOXED_FORM = "End your reply with the final answer in \\boxed{}."
CODE_FORM = "Reply with the whole function in one ```python block."

_LABEL = re.compile(r"(?<!\S)(?:\(([A-Za-z])\)|([A-Za-z])(?:\)|[.:](?=\s)))")


def shown_choices(prompt: str) -> tuple[str, ...]:
    """The last options in a text that are lettered from A. The last one ends with its line."""
    lists: list[list[re.Match[str]]] = [[]]
    for label in _LABEL.finditer(prompt):
        position = LETTERS.index((label[1] or label[2]).upper())
        if position == 0:
            lists.append([label])
        elif position == len(lists[-1]) and label[0].isupper() == lists[-1][0][0].isupper():
            lists[-1].append(label)
    labels = next((labels for labels in reversed(lists) if len(labels) > 1), None)
    if labels is None:
        return ()
    texts = [prompt[label.end() : following.start()] for label, following in pairwise(labels)]
    texts.append(prompt[labels[-1].end() :].lstrip().partition("\n")[0])
    choices = tuple(map(str.strip, texts))
    return choices if all(choices) else ()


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
    if _shows(prompt, test):
        return prompt
    return f"{prompt}\nYour code should pass this test:\n\n{test}\n\n{CODE_FORM}"


def with_schema(prompt: str, schema: str, system: str | None) -> str:
    if _shows(f"{system}{prompt}", schema):
        return prompt
    return f"{prompt}\n\nReply with JSON that fits this JSON Schema:\n\n{schema}"


def _shows(prompt: str, text: str) -> bool:
    return "".join(text.split()) in "".join(prompt.split())
