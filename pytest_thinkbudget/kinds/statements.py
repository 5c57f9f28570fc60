"""Finds the places where a reply states an answer, or disowns one. All of it takes linear time."""

import json
import re
from collections import deque
from contextlib import suppress
from dataclasses import dataclass

MAX_STATEMENTS = 40  # only the last ones are read, however long a reply loops
MAX_STATEMENT_CHARACTERS = 1_000
MAX_LEAD_CHARACTERS = 200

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
         (?![*_\ ]{1,3}not\b|n't)(?:[*_\ ]{0,3}:)?|[:=\uff1a])
    | \b(?P<european>(?:end)?antwort|respuesta|r[ée]ponse
          | richtige\ (?:option|lösung|wahl)|opción\ correcta|bonne\ option|option\ correcte
          | (?:ergebnis|lösung|resultado|solución|résultat|solution)(?=\ (?:ist|lautet|est?)\ ))
      (?:\ (?:correct[ae]|finale?|exacte))?[*_\ \u00a0\u202f]{0,4}
      (?:(?:ist|lautet|es|est)\b(?!\ nicht\b)(?:\ (?:also|daher|somit|donc)\b)?(?:[*_\ ]{0,3}:)?|:)
    | (?:答案|正确选项)[*\ ]{0,3}(?:(?:应该?|就)?[是为為选][:\uff1a]?|[:\uff1a】])
    | (?:故|应该?|所以|因此|本题)选择?[:\uff1a]?|答[:\uff1a]
    | ^[#*\ ]{0,8}(?:(?:final\ )?answer|antwort|respuesta|réponse|(?:最终)?答案)[*\ ]{0,4}$
    | ^(?-i:A):(?=\ ?[-$]{0,2}\.?\d)
    | \#\#\#\#(?=\ ?[-$]{0,2}[\d,.]{1,40}\ {0,9}$)
    | <answer>
    """,
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)
_REJECTED = re.compile(  # a clause that names an answer which is not the reply's own
    r"""
    (?: \b(?:wrong|incorrect|mistaken|false|tempting|na[iï]ve|intuitive|common|trap|obvious|initial
          |previous|earlier|(?<!only\ )possible|alternative|(?:an)?other
          |(?:check|verify)(?:ing)?\ \w+
          |(?:might|may|some|many|people|students|if\ you|not|don't)(?:\ \w+)?
            \ (?:think|thought|say|said|guess|assume|believe)(?:\ that)?\ the
        )[*_]{0,2}\ (?:final\ )?answers?\b,?
      | \bfalsche\ antwort|\brespuesta\ (?:incorrecta|errónea|equivocada)
      | \bmauvaise\ réponse|\bréponse\ (?:incorrecte|fausse|erronée)|错误的?答案
    )(?:(?![.,;]\s|\ but\ )[^\n。\uff0c]){0,200}
    | \banswer\ (?:is|would\ be|seems\ to\ be)\ (?:(?![.;]\s|answer)[^\n]){1,40}?
      (?:\b(?:but\ (?:that|this|it)|which)(?:\ is|'s|\ would\ be)
          \ (?:wrong|incorrect|a\ mistake|not\ (?:right|correct))
        | \W{1,4}(?:no,\ wait|wait,\ no)\b)
    """,
    re.IGNORECASE | re.VERBOSE,
)
_DENIAL = re.compile(  # which ends where the value begins
    r"(?i)(?:(?:\b(?:not|never|cannot|neither|nor|nicht|pas)|n't)[*_]{0,2}"
    r"(?: (?:think|believe) [^.,]{1,30}|(?: (?!(?:is|are|so)\b)[^\W\d]+){0,3})"
    r"|thing but|\bthan|\binstead of|不是)[\s*_`\"'$\\({\[:]*\Z"
)
_WITHDRAWAL = re.compile(  # in all that follows the value
    r"(?i)\A[^\n.]{0,24}?(?:\?|(?: is|'s| would be) (?:wrong|incorrect|not (?:the|right|correct)))"
    r"|\b(?:wait|actually|no|correction|sorry)[,:!.]|\bon (?:reflection|second thought)"
    r"|\b(?:that|this)(?: is|'s| was) (?:wrong|incorrect|a mistake)"
)
_OPEN_EMPHASIS = re.compile(r"(\*\*+|^\*)(?=\w)[^*]*\Z")
_OPENING = re.compile(r"\A(?:[\s:]|[*_]++(?=\s++\S)|(?<=\n)>|\$\$|\\\[)*+")
_BRACE = re.compile(r"\\.|[{}]")
_STEP_NUMBER = re.compile(r"(?i)^[#* ]*(?:step )?\d{1,2}[.):]\**(?= \S)")
_SENTENCE_END = re.compile(r"(?:(?<=[.!?])|(?<=\.\$)) +(?=[^a-z ])|(?<=\.\\\])|(?<=。)")
_LIST_MARK = re.compile(r"\A(?:1[.)]|-) (?=\S)")
_GAP = r"(?:[\s$*~,;{}]|\\[()\[\],;: ]|\\q?quad|\\(?:text|mbox|mathrm)[a-z]{0,2}){0,24}"
_JOIN = re.compile(
    rf"(?i){_GAP}(?:(?:{OR}|{AND})(?: maybe| possibly| perhaps)?|,){_GAP}(?:[a-z] ?= ?)?"
)
_STYLED = re.compile(r"\\(?:(?:text|math)[a-z]{0,4}|mbox) ?\{([^{}]{0,1000})\}")


@dataclass(frozen=True)
class Statement:
    text: str  # what is in the box, or the first line after words like "the answer is"
    passage: str  # all of the reply that follows the box, or those words
    boxed: bool = False
    opens_line: bool = False  # those words do, as "Final answer:" may
    is_heading: bool = False  # they have a line to themselves
    european: bool = False  # in a language that writes the decimal comma

    @property
    def paragraph(self) -> str:
        if not self.is_heading:
            return self.text
        return self.passage[:MAX_STATEMENT_CHARACTERS].partition("\n\n")[0]


def statements(reply: str) -> list[Statement]:
    """The reply's statements of an answer, the last first. What it only supposes counts least."""
    reply = _REJECTED.sub("", reply)
    firm: list[Statement] = []
    supposed: list[Statement] = []
    box_end = None
    for marker in deque(_MARKER.finditer(reply), maxlen=MAX_STATEMENTS):
        start, rest = marker.start(), reply[marker.end() :]
        if not marker["box"]:
            (supposed if marker["would"] else firm).append(_worded(marker, rest))
            box_end = None
        elif (length := closing_brace(rest[:MAX_STATEMENT_CHARACTERS])) is not None:
            text = rest[:length].strip()
            if box_end and joins(reply[box_end:start]):
                earlier = firm.pop().text  # boxes side by side are one answer, or a hedge
                text = text if earlier == text else f"{earlier}, {text}"
            firm.append(Statement(text, rest[length + 1 :], boxed=True))
            box_end = marker.end() + length + 1
    return [statement for statement in reversed(supposed + firm) if statement.text]


def announces(lead: str) -> bool:
    """Whether a text ends with words such as "the answer is"."""
    lead = _REJECTED.sub(".", lead)
    return any(not lead[marker.end() :].strip("*_: \n") for marker in _MARKER.finditer(lead))


def is_denied(lead: str) -> bool:
    """Whether the text that leads up to a value turns it down."""
    lead = lead[-MAX_LEAD_CHARACTERS:]
    rejections = _REJECTED.finditer(lead)
    return bool(_DENIAL.search(lead)) or any(not lead[each.end() :].strip() for each in rejections)


def is_withdrawn(sequel: str) -> bool:
    """Whether the text that follows a value takes it back."""
    return bool(_WITHDRAWAL.search(sequel))


def joins(between: str) -> bool:
    """Whether the text between two values is only a comma, an "and" or an "or"."""
    return bool(_JOIN.fullmatch(between))


def _worded(marker: re.Match[str], rest: str) -> Statement:
    if marker["key"]:
        text = _keyed_value(rest[:MAX_STATEMENT_CHARACTERS]).strip()
        return Statement(text, text)
    before = marker.string[max(0, marker.start() - MAX_LEAD_CHARACTERS) : marker.end()]
    before = before.rpartition("\n")[2]
    if emphasis := _OPEN_EMPHASIS.search(before):
        rest = rest.replace(emphasis[1], "", 1)  # Its end is no part of the answer.
    passage = _OPENING.sub("", rest)
    is_heading = "\n" in rest[: len(rest) - len(passage)]
    passage = passage.partition("</answer>")[0]
    if is_heading:
        passage = _LIST_MARK.sub("", passage)
    line = passage[:MAX_STATEMENT_CHARACTERS].partition("\n")[0].strip()
    return Statement(
        line,
        passage,
        opens_line=len(re.findall(r"\w+", before)) <= 2,
        is_heading=is_heading,
        european=bool(marker["european"]),
    )


def _keyed_value(rest: str) -> str:
    """The value that follows a key such as "answer", in JSON that need not be well formed."""
    if not rest.startswith(('"', "'")):
        return re.split(r',\s*"\w+" ?:|[}\n]', rest.lstrip())[0]
    with suppress(ValueError):
        text: str = json.JSONDecoder().raw_decode(rest)[0]
        if text.replace("\n", "").isprintable():  # or the \f of an unescaped \frac is lost
            return text
    return rest[1:].partition(rest[0])[0]


def last_lines(reply: str) -> list[str]:
    """The ends of the last lines that hold a word or a number, in order."""
    lines = reply.rstrip().rsplit("\n", MAX_STATEMENTS)[-MAX_STATEMENTS:]
    ends = (_REJECTED.sub("", line.strip()[-MAX_STATEMENT_CHARACTERS:]) for line in lines)
    return [end for end in ends if re.search(r"[^\W_]", end)]


def sentences(reply: str) -> list[str]:
    """Those of its last lines."""
    lines = (_STEP_NUMBER.sub("", line) for line in last_lines(reply))
    return [sentence for line in lines for sentence in _SENTENCE_END.split(line) if sentence]


def closing_brace(text: str) -> int | None:
    """Where the brace that was opened just before the text is closed."""
    depth = 1
    for brace in _BRACE.finditer(text):
        depth += {"{": 1, "}": -1}.get(brace[0], 0)
        if depth == 0:
            return brace.start()
    return None


def unstyled(text: str) -> str:
    r"""The text without LaTeX's \text{...} and the like around its words."""
    return _STYLED.sub(r"\1", _STYLED.sub(r"\1", text))
