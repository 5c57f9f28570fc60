"""JSON values, compared by value. A JSON Schema is their own visible test."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import islice, pairwise
from typing import Any, NamedTuple, Self

from pytest_thinkbudget.errors import PromptError, ThinkBudgetError
from pytest_thinkbudget.kinds.question import Question, Script, shows
from pytest_thinkbudget.kinds.schemas import canonical, checked_json, load_library, schema_fault
from pytest_thinkbudget.kinds.statements import (
    MAX_LEAD_CHARACTERS,
    MAX_STATEMENTS,
    announces,
    is_denied,
    is_withdrawn,
    joins,
)
from pytest_thinkbudget.workers import Workers

SCHEMA_CPU_SECONDS = 30.0

_WORKERS = Workers(load_library, "that the schema is sound")
_SCALAR = r"\s*+(?:-?\d[\d.eE+-]*+|true|false|null|True|False|None)\s*+"
# A bracket that begins JSON, well formed or not. Those of "[1, 7)" and "[a note]" do not.
_OPENING = re.compile(
    rf"""\{{(?=\s*+(?:["'}}/#]|\w++\s*+:))
      | \[(?=(?:{_SCALAR},)*+(?:\s*+["'{{\[\]]|{_SCALAR}(?:\]|\Z)))""",
    re.VERBOSE,
)
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\\n]|\\.)*+"?|[{}\[\]]')
_FENCE = re.compile(r"```(?:json[c5]?\b)?|</?\w+>", re.IGNORECASE)


class _Found(NamedTuple):
    value: str | None  # None if it is cut off, or is not strict JSON
    lead: str  # the words between it and the one before
    sequel: str  # those between it and the next

    @property
    def stands_apart(self) -> bool:
        return bool(
            re.search(r"\n[ \t*`]*\Z", self.lead) and re.match(r"[ \t\r*`,]*\n", self.sequel)
        )


class JsonQuestion(Question):
    kind, noun = "json", "JSON value"
    parts = ("answer", "function", "schema")
    example, example_check = '"Describe Peru as JSON."', 'schema={"type": "object"}'
    _stub_form = "```json\n{}\n```"

    def completed(self) -> Self:
        if self.schema and self.visible:
            raise ThinkBudgetError("it has a `visible` beside its `schema`. Keep one of them.")
        if self.schema is None or shows(f"{self.system}{self.prompt}", self.schema):
            return self
        request = f"Reply with JSON that fits this JSON Schema:\n\n{self.schema}"
        return replace(self, prompt=f"{self.prompt}\n\n{request}")

    def golds(self, written: object) -> list[str]:
        """Here a list is the answer, and not several accepted ones."""
        if written is None:
            return []
        gold = checked_json("answer", written)
        if self.schema and (fault := schema_fault(self.schema, gold)):
            raise ThinkBudgetError(
                f"`answer` does not fit `schema` ({fault}). Correct one of them."
            )
        return [gold]

    def read(self, reply: str) -> str | None:
        """The value last stated as the answer, or else the only one that stands out."""
        if whole := _parsed(_FENCE.sub("", reply) if "{" not in reply else reply):
            return whole
        found = [each for each in _found(f"\n{reply}\n") if not is_denied(each.lead)]
        for at in reversed(range(len(found))):
            if announces(found[at].lead[-MAX_LEAD_CHARACTERS:]):
                is_hedged = found[at + 1 :] and joins(found[at].sequel)
                return None if is_hedged else found[at].value
        # Brackets with no quotes in them, such as [1], may be a part of the words.
        rivals = [each for each in found if each.stands_apart]
        rivals = rivals or [each for each in found if '"' in (each.value or '"')] or found
        if self.schema and len({each.value for each in rivals}) > 1:
            rivals = [each for each in rivals if not self.own_failure(each.value)]
        if len({each.value for each in rivals}) != 1:
            return None
        sequel = "\n".join(each.sequel for each in found[found.index(rivals[-1]) :])
        return None if is_withdrawn(sequel) else rivals[-1].value

    def mistake(self, value: str, gold: str) -> str | None:
        field = _differing_field(json.loads(value), json.loads(gold))
        return f"wrong in {field.removeprefix('.')}" if field else None

    def own_failure(self, value: str | None) -> str | None:
        if self.schema is None:
            return None
        if value is None:
            return f"no single {self.noun} could be read"
        fault = _fault(self.schema, value, self.cpu_seconds or SCHEMA_CPU_SECONDS)
        return fault and f"does not fit the schema\n{fault}"

    def script(
        self, golds: Sequence[str] = (), reference: str | None = None, hidden: Sequence[str] = ()
    ) -> Script:
        script = super().script(golds, reference)
        if not (golds and self.schema):
            return script
        near = (canonical(json.dumps(each)) for each in islice(_changed(json.loads(golds[0])), 20))
        fitting = (
            text for text in near if text != golds[0] and not schema_fault(self.schema, text)
        )
        return Script(script.right, script.wrong, next(map(self._stub_form.format, fitting), None))

    def _wrong_values(self, gold: str) -> Sequence[str]:
        return ['{"unknown": 1}', '["unknown"]', "7919", "null"]


def is_json(gold: object) -> bool:
    """An object, or a list that holds objects or lists."""
    if isinstance(gold, str):
        return bool(re.match(r'\s*(?:\[\s*)?\{\s*"[^"]*"\s*:', gold))
    if isinstance(gold, list | tuple):
        return any(isinstance(item, Mapping | list | tuple) for item in gold)
    return isinstance(gold, Mapping)


def _parsed(text: str) -> str | None:
    try:
        return canonical(text)
    except ValueError:
        return None


def _found(reply: str) -> list[_Found]:
    """One that is never closed runs to the end, so that no part of a cut-off value is read."""
    edges = [0]  # Words and values take turns between these.
    while opening := _OPENING.search(reply, edges[-1]):
        depth, end = 0, len(reply)
        for token in _STRING_OR_BRACKET.finditer(reply, opening.start()):
            depth += {"{": 1, "[": 1, "}": -1, "]": -1}.get(token[0], 0)
            if depth == 0:
                end = token.end()
                break
        edges += [opening.start(), end]
    pieces = [reply[start:end] for start, end in pairwise([*edges, len(reply)])]
    pieces = pieces[-2 * MAX_STATEMENTS - 1 :]
    words = [_FENCE.sub("\n", each) for each in pieces[::2]]
    return [*map(_Found, map(_parsed, pieces[1::2]), words, [*words[1:-1], f"{words[-1]}\n"])]


@lru_cache(maxsize=64)
def _fault(schema: str, value: str, cpu_seconds: float) -> str | None:
    try:
        return _WORKERS.run(schema_fault, schema, value, cpu_seconds=cpu_seconds)
    except TimeoutError:
        raise PromptError(
            f"Testing against the schema did not end within {cpu_seconds:g} s. Simplify it."
        ) from None


def _differing_field(ours: Any, theirs: Any) -> str:
    """The path to the first one, as in `.items[].count`, so that it is the same for many tasks."""
    parts: list[tuple[str, Any, Any]] = []
    if isinstance(ours, dict) and isinstance(theirs, dict):
        parts = [(f".{key}", ours.get(key, ...), theirs.get(key, ...)) for key in theirs | ours]
    elif isinstance(ours, list) and isinstance(theirs, list) and len(ours) == len(theirs):
        parts = [("[]", a, b) for a, b in zip(ours, theirs, strict=True)]
    # By their text, since Python takes True for 1.
    differing = (name + _differing_field(a, b) for name, a, b in parts if repr(a) != repr(b))
    return next(differing, "").removesuffix("[]")


def _changed(value: object) -> Iterator[object]:
    """The value with one of its parts changed."""
    match value:
        case dict():
            yield from (value | {key: new} for key in value for new in _changed(value[key]))
        case list():
            for at, item in enumerate(value):
                yield from ([*value[:at], new, *value[at + 1 :]] for new in _changed(item))
        case bool():
            yield not value
        case int() | float():
            yield value + 1
        case str():
            yield f"{value}s"
