"""Finds the places where a reply states its answer. All of it takes linear time."""

import json
import re
from collections import deque
from contextlib import suppress
from dataclasses import dataclass

from pytest_thinkbudget.tasks.formulas import closing_brace

MAX_STATEMENTS = 40  # only the last ones are read, however long a reply loops
MAX_STATEMENT_CHARACTERS = 1_000

CHINESE = "\u3400-\u9fff"  # for a character class: these are letters with no gaps between words
OR = "or|oder|ou|o|或者?"
AND = "and|und|et|y|和"

_MARKER = re.compile(
    r"""
      (?P<box>\\(?:boxed|fbox)\ ?\{)
    | (?P<key>["'](?:(?:final|correct)?[_\ ]?(?:answer|choice)|antwort|respuesta|r[ée]ponse|答案)
        ["']\ ?:\ ?)
    | \b(?:(?:final_)?answer|(?:correct|best|right|final)\ (?:option|choice))
      (?:\ to\ (?:the|this|your)\ \w{1,12}|,?\ (?:here|then|therefore|thus),?)?[*_"'\ ]{0,4}
      (?:(?:is|(?:(?P<would>would)|should|must|will|(?:seems|appears|has)\ to)\ be)\b
         (?!\ not\b|n't)[*_\ ]{0,3}:?|[:=\uff1a])
    | \b(?P<european>(?:end)?antwort|respuesta|r[ée]ponse
          | richtige\ (?:option|lösung|wahl)|opción\ correcta|bonne\ option|option\ correcte
          | (?:ergebnis|lösung|resultado|solución|résultat|solution)(?=\ (?:ist|lautet|est?)\ ))
      (?:\ (?:correct[ae]|finale?|exacte))?[*_\ \u00a0\u202f]{0,4}
      (?:(?:ist|lautet|es|est)\b(?!\ nicht\b)(?:\ (?:also|daher|somit|donc)\b)?[*_\ ]{0,3}:?|:)
    | (?:答案|正确选项)[*\ ]{0,3}(?:(?:应该?|就)?[是为為选][:\uff1a]?|[:\uff1a】])
    | (?:故|应该?|所以|因此|本题)选择?[:\uff1a]?|答[:\uff1a]
    | ^[#*\ ]{0,8}(?:(?:final\ )?answer|antwort|respuesta|réponse|(?:最终)?答案)[*\ ]{0,4}$
    | ^(?-i:A):(?=\ ?[-$]{0,2}\.?\d)
    | \#\#\#\#(?=\ ?[-$]{0,2}[\d,.]{1,40}\ {0,9}$)
    | <answer>
    """,
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)
_REJECTED = re.compile(  # the clause that names an answer only to turn it down
    r"""
    (?: \b(?:wrong|incorrect|mistaken|false|tempting|na[iï]ve|intuitive|common|trap)
        [*_]{0,2}\ (?:final\ )?answers?\b,?
      | \bfalsche\ antwort|\brespuesta\ (?:incorrecta|errónea|equivocada)
      | \bmauvaise\ réponse|\bréponse\ (?:incorrecte|fausse|erronée)|错误的?答案
    )(?:(?![.,;]\s|\ but\ )[^\n。\uff0c]){0,200}
    | \banswer\ (?:is|would\ be|seems\ to\ be)\ (?:(?![.;]\s|answer)[^\n]){1,40}?
      \b(?:but\ (?:that|this|it)|which)(?:\ is|'s|\ would\ be)
      \ (?:wrong|incorrect|a\ mistake|not\ (?:right|correct))
    """,
    re.IGNORECASE | re.VERBOSE,
)
_HEARSAY = re.compile(  # words before "answer" that make it somebody else's, or one given before
    r"(?i)\b(?:obvious|initial|previous|earlier|possible|alternative|(?:an)?other"
    r"|(?:check|verify)(?:ing)? \w+"
    r"|(?:might|may|some|many|people|students|if you)(?: \w+)?"
    r" (?:think|thought|say|said|guess|assume|believe)"
    r"(?: that)? the) \Z"
)
_OPENING = re.compile(r"\A(?:[\s*:]|(?<=\n)>|\$\$|\\\[)*")
_LIST_MARK = re.compile(r"\A(?:1[.)]|-) (?=\S)")
_GAP = r"(?:[\s$*~,;{}]|\\[()\[\],;: ]|\\q?quad|\\(?:text|mbox|mathrm)[a-z]{0,2}){0,24}"
_JOIN = re.compile(
    rf"(?i){_GAP}(?:(?:{OR}|{AND})(?: maybe| possibly| perhaps)?|,){_GAP}(?:[a-z] ?= ?)?"
)
_STYLED = re.compile(r"\\(?:(?:text|math)[a-z]{0,4}|mbox) ?\{([^{}]{0,1000})\}")


@dataclass(frozen=True)
class Statement:
    text: str  # what is in the box, or the first line after words like "the answer is"
    passage: str  # the same, but the whole paragraph where those words are a heading
    boxed: bool = False
    european: bool = False  # in a language that writes the decimal comma


def statements(reply: str) -> list[Statement]:
    """The reply's statements of an answer, the last first. What it only supposes counts least."""
    reply = _REJECTED.sub("", reply)
    firm: list[Statement] = []
    supposed: list[Statement] = []
    box_end = None
    for marker in deque(_MARKER.finditer(reply), maxlen=MAX_STATEMENTS):
        start = marker.start()
        rest = reply[marker.end() : marker.end() + MAX_STATEMENT_CHARACTERS]
        if not marker["box"]:
            is_supposed = marker["would"] or _HEARSAY.search(reply, max(0, start - 50), start)
            (supposed if is_supposed else firm).append(_worded(marker, rest))
            box_end = None
        elif (length := closing_brace(rest)) is not None:
            text = rest[:length].strip()
            if box_end and joins(reply[box_end:start]):
                earlier = firm.pop().text  # boxes side by side are one answer, or a hedge
                text = text if earlier == text else f"{earlier}, {text}"
            firm.append(Statement(text, text, boxed=True))
            box_end = marker.end() + length + 1
    return [statement for statement in reversed(supposed + firm) if statement.text]


def joins(between: str) -> bool:
    """Whether the text between two values is only a comma, an "and" or an "or"."""
    return bool(_JOIN.fullmatch(between))


def _worded(marker: re.Match[str], rest: str) -> Statement:
    if marker["key"] and rest.startswith(('"', "'")):
        with suppress(ValueError):
            text = json.JSONDecoder().raw_decode(rest)[0]
            if text.replace("\n", "").isprintable():  # or the \f of an unescaped \frac is lost
                return Statement(text, text)
        rest = rest[1:].partition(rest[0])[0]
    elif marker["key"]:
        rest = re.split(r',\s*"\w+" ?:|\}', rest)[0]
    stated = _OPENING.sub("", rest)
    under_heading = "\n" in rest[: len(rest) - len(stated)]
    stated = stated.partition("</answer>")[0]
    if under_heading:
        stated = _LIST_MARK.sub("", stated)
    line = stated.partition("\n")[0].strip()
    passage = stated.partition("\n\n")[0] if under_heading else line
    return Statement(line, passage, european=bool(marker["european"]))


def last_lines(reply: str) -> list[str]:
    """The ends of the last lines that hold a word or a number, the last line first."""
    lines = reversed(reply.rstrip().rsplit("\n", MAX_STATEMENTS)[-MAX_STATEMENTS:])
    ends = (_REJECTED.sub("", line.strip()[-MAX_STATEMENT_CHARACTERS:]) for line in lines)
    return [end for end in ends if re.search(r"[^\W_]", end)]


def unstyled(text: str) -> str:
    r"""The text without LaTeX's \text{...} and the like around its words."""
    return _STYLED.sub(r"\1", _STYLED.sub(r"\1", text))
