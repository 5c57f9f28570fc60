"""Separates the answer from the thought in raw text, where no token ids say where it ends."""

OPEN_MARKER = "<think>"
CLOSE_MARKER = "</think>"


def after_thought(text: str) -> str:
    """The text after the thought, or "" where the thought was never closed.

    The opening marker may be missing, since many chat templates put it in the prompt.
    """
    answer = text.rpartition(CLOSE_MARKER)[2]
    return "" if answer.lstrip().startswith(OPEN_MARKER) else answer
