"""Finds the places where a reply states its answer. All of it takes linear time."""

import re
from collections import deque
from dataclasses import dataclass

MAX_STATEMENTS = 40  # only the last ones are read, however long a reply loops
MAX_STATEMENT_CHARACTERS = 1_000

_MARKER = re.compile(
    r"""
      (?P<box>\\(?:boxed|fbox)\ ?\{)
    | \b(?:answer|(?:correct|best|right|final)\ (?:option|choice))
      (?:\ to\ (?:the|this|your)\ \w{1,12})?[*_"'\ ]{0,4}
      (?:(?:is|(?P<would>would)\ be|should\ be|must\ be|will\ be)\b
         (?!\ not\b|n't)[*_\ ]{0,3}:?|[:=\uff1a])
    | ^[#*\ ]{0,8}(?:final\ )?answer[*\ ]{0,4}$
    | ^(?-i:A):(?=\ ?[-$]{0,2}\.?\d)
    | \#\#\#\#(?=\ ?[-$]{0,2}[\d,.]{1,40}\ {0,9}$)
    | <answer>
    """,
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)
_OPENING = re.compile(r"\A(?:[\s*:]|(?<=\n)>|\$\$|\\\[)*")
_LIST_NUMBER = re.compile(r"\A1[.)] (?=\S)")
_BOX_JOIN = re.compile(r"(?:[ $*]|\\[()]){0,9}(?:,? ?(?:and|or)|,)(?:[ $*]|\\[()]){0,9}")
_BRACE = re.compile(r"\\.|[{}]")
_STYLED = re.compile(r"\\(?:text|math)[a-z]{0,4} ?\{([^{}]{0,1000})\}")


@dataclass(frozen=True)
class Statement:
    text: str  # what is in the box, or the first line after words like "the answer is"
    passage: str  # the same, but the whole paragraph where those words are a heading
    boxed: bool = False


def statements(reply: str) -> list[Statement]:
    """The reply's statements of an answer, the last first. What it "would be" counts least."""
    firm: list[Statement] = []
    supposed: list[Statement] = []
    box_end = None
    for marker in deque(_MARKER.finditer(reply), maxlen=MAX_STATEMENTS):
        rest = reply[marker.end() : marker.end() + MAX_STATEMENT_CHARACTERS]
        if not marker["box"]:
            (supposed if marker["would"] else firm).append(_worded(rest))
            box_end = None
        elif (length := _closing_brace(rest)) is not None:
            text = rest[:length].strip()
            if box_end and _BOX_JOIN.fullmatch(reply, box_end, marker.start()):
                earlier = firm.pop().text  # boxes side by side are one answer, or a hedge
                text = text if earlier == text else f"{earlier}, {text}"
            firm.append(Statement(text, text, boxed=True))
            box_end = marker.end() + length + 1
    return [statement for statement in reversed(supposed + firm) if statement.text]


def _worded(rest: str) -> Statement:
    stated = _OPENING.sub("", rest)
    under_heading = "\n" in rest[: len(rest) - len(stated)]
    stated = stated.partition("</answer>")[0]
    if under_heading:
        stated = _LIST_NUMBER.sub("", stated)
    line = stated.partition("\n")[0].strip()
    return Statement(line, stated.partition("\n\n")[0] if under_heading else line)


def _closing_brace(text: str) -> int | None:
    depth = 1
    for brace in _BRACE.finditer(text):
        depth += {"{": 1, "}": -1}.get(brace[0], 0)
        if depth == 0:
            return brace.start()
    return None


def last_lines(reply: str) -> list[str]:
    """The ends of the last lines that hold a word or a number, the last line first."""
    lines = reversed(reply.rstrip().rsplit("\n", MAX_STATEMENTS)[-MAX_STATEMENTS:])
    ends = (line.strip()[-MAX_STATEMENT_CHARACTERS:] for line in lines)
    return [end for end in ends if re.search(r"[^\W_]", end)]


def unstyled(text: str) -> str:
    r"""The text without LaTeX's \text{...} and the like around its words."""
    return _STYLED.sub(r"\1", _STYLED.sub(r"\1", text))
