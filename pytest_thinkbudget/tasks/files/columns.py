"""Decides which of a file's columns are which fields.

A column is a field, or its name shows that it is a note, or the user has said what the question is.
Any other may be part of the question, and so the file is refused.
"""

import difflib
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from string import ascii_lowercase
from typing import NamedTuple

from pytest_thinkbudget.tasks.files.names import BOOKKEEPING, COMMON, LISTS, NOTE, TEXTS, plain_name
from pytest_thinkbudget.tasks.files.rows import LineError, Row
from pytest_thinkbudget.tasks.task import Task

_TOOLS = ("tools", "tool_choice", "functions")
_LIKE_ANSWER = re.compile("answer|expect|correct|gold|label$|output|reference")
_SCORED_BY = ("answer", "answer_from_0", "answer_from_1", "target_scores", "hidden", "visible")
# What holds for every task where it stands beside their list.
_SHARED = {*COMMON["system"], *COMMON["context"], *COMMON["prompt"], *_TOOLS}
_SHARED |= {"messages", "choices", "labels", "kind", "schema", "setup", "preamble", "tags"}


class _Cell(NamedTuple):
    line: int
    value: object


class Columns:
    def __init__(self, rows: Sequence[Row], given: Mapping[str, str]) -> None:
        self._rows, self._given = rows, given
        self._written: dict[str, str] = {}  # by plain name, like all the others
        self._first: dict[str, _Cell] = {}  # that has a value
        self._beside: dict[str, None] = {}
        self._answers = {*COMMON["answer"], plain_name(given.get("answer", "answer"))}
        self._cells = [self._filled(row) for row in rows]
        self._used: set[str] = set()

        named = {field: self._named(field) for field in given}
        free = self._written.keys() - {name for names in named.values() for name in names}
        free |= self._answers & self._written.keys() & set(named.get("choices", ()))
        self._complete = {f for f, names in named.items() if self._written.keys() >= set(names)}
        self._joined = {f: [n for n in names if n in self._written] for f, names in named.items()}
        self._either: dict[str, list[str]] = {}  # a row gives the first that it has filled
        for field, common in COMMON.items():
            if field not in self._complete:
                found = [name for name in common if name in free]
                self._either[field] = [] if field in TEXTS else found
                more = found if field in TEXTS else _spread(field, self._written, free)
                self._joined[field] = self._joined.get(field, []) + more
        self._fields = [f for f in COMMON if self._joined.get(f) or self._either.get(f)]
        taken = {n for names in [*self._joined.values(), *self._either.values()] for n in names}
        self._left = [name for name in self._first if name not in taken]
        self._refuse_what_is_unclear()

    def rows(self) -> Iterable[tuple[Row, dict[str, list[object]]]]:
        """With each field's cells. None stands for an empty one between two that are filled."""
        fields = [field for field in self._fields if field != "unused"]
        for row, cells in zip(self._rows, self._cells, strict=True):
            found = {}
            for field in fields:
                names = [name for name in self._either.get(field, ()) if name in cells][:1]
                names += self._joined[field]
                while names and names[-1] not in cells:
                    names.pop()
                if names:
                    self._used.update(names)
                    found[field] = [cells.get(name) for name in names]
            yield row, found

    @property
    def answer_is_a_choice(self) -> bool:
        """The right option has a column of its own, so its place would give it away."""
        answers = {*self._joined["answer"], *self._either.get("answer", ())}
        return not answers.isdisjoint(self._joined["choices"])

    def unused(self) -> list[str]:
        """Known once the rows have been read."""
        return [*(self._written[n] for n in self._first if n not in self._used), *self._beside]

    def refuse_deciding_notes(self, tasks: Sequence[Task]) -> None:
        """If it alone tells apart two tasks with different answers, `comment` is the question."""
        notes = [name for name in self._left if NOTE.fullmatch(name) and name[0] != "_"]
        if not notes or self._knows_question:
            return
        seen: dict[object, tuple[Task, dict[str, object]]] = {}
        for row, cells, task in zip(self._rows, self._cells, tasks, strict=True):
            other, its_cells = seen.setdefault(task.conversation, (task, cells))
            differing = [name for name in notes if cells.get(name) != its_cells.get(name)]
            if differing and other.answer != task.answer:
                raise self._unknown(differing, row.line)

    @property
    def _knows_question(self) -> bool:
        return bool(self._complete & {"prompt", "messages"})

    def _filled(self, row: Row) -> dict[str, object]:
        cells = {}
        for written, value in row.values.items():
            self._written.setdefault(name := plain_name(written), written)
            if value is None or (isinstance(value, str) and not value.strip()):
                continue
            if value in ([], {}) and name not in self._answers:  # In JSON, it is an answer.
                continue
            if name in cells:
                raise LineError(row.line, f"`{name}` is given twice for one task. Keep one.")
            cells[name] = value
        for written, value in row.beside.items():
            if (name := plain_name(written)) in _SHARED and value and name not in cells:
                self._written.setdefault(name, written)
                cells[name] = value
            elif value:
                self._beside[written] = None
        for name, value in cells.items():
            if name not in self._first:
                self._first[name] = _Cell(row.line, value)
        return cells

    def _named(self, field: str) -> list[str]:
        columns = self._given[field]
        parts = [columns] if plain_name(columns) in self._written else columns.split("+")
        if len(parts) > 1 and field not in (*TEXTS, *LISTS, "id", "unused"):
            raise LineError(1, f"`{field}` is one column, and {columns!r:.60} is not. Name one.")
        return list(map(plain_name, parts))

    def _refuse_what_is_unclear(self) -> None:
        for name in self._left:
            if name in _TOOLS:
                raise LineError(
                    self._first[name].line,
                    f"`{name}` cannot be sent, since tool calls are not supported. To ask without "
                    f"it, give {self._option(unused=[*self._joined['unused'], name])}.",
                )
        unknown = [n for n in self._left if not (BOOKKEEPING.fullmatch(n) or NOTE.fullmatch(n))]
        spare = sorted(self._left, key=lambda name: (name not in unknown, name != "solution"))
        guess = {}
        if not {"prompt", "messages"} & set(self._fields):
            longest = sorted(spare, key=lambda name: -len(str(self._first[name].value)))
            guess["prompt"] = longest[:1]
        if not set(_SCORED_BY) & set(self._fields):
            before = [*guess.get("prompt", self._joined["prompt"]), *self._first][0]
            after = list(self._written)[list(self._written).index(before) + 1 :]
            spare = [name for name in spare if name not in guess.get("prompt", ())]
            spare.sort(key=lambda name: (not _LIKE_ANSWER.search(name), name not in after))
            guess["answer"] = spare[:1]
        if guess:
            missing = " or the ".join(f"`{field}`" for field in guess)
            # With the prompt named, the other columns are no longer refused.
            is_whole = set(unknown) <= set(guess.get("answer", ()))
            guess = guess if is_whole else {"prompt": self._joined["prompt"]} | guess
            raise LineError(
                self._rows[0].line,
                f"no column is known to be the {missing}. {self._listing()} Say which is which, "
                f"as in {self._option(**guess)}, with + between all parts of the question.",
            )
        if unknown and not self._knows_question:
            raise self._unknown(unknown, self._first[unknown[0]].line)

    def _unknown(self, names: list[str], line: int) -> LineError:
        shown = ", ".join(f"`{self._written[name][:40]}`" for name in names[:5])
        field = "prompt" if self._joined["prompt"] else "messages"
        own = self._joined["prompt"] or self._either["messages"]
        if meant := difflib.get_close_matches(names[0][:40], COMMON, 1, 0.83):
            use = f"If `{meant[0]}` is meant, give {self._option(**{meant[0]: names[:1]})}"
        elif field == "prompt":
            order = [name for name in self._written if name in (*own, *names)]
            # One of several might give the answer away, so none is put forward.
            sent = self._option(prompt=order if len(names) == 1 else ["COLUMN", *own])
            use = f"To send a column, give {sent}"
        else:
            use = f"To send a column, give {self._option(context=names if len(names) == 1 else [])}"
        return LineError(
            line,
            f"{shown}{' and others' if len(names) > 5 else ''} may be part of the question. "
            f"{self._listing()} {use}. If the question is whole as it is, give "
            f"{self._option(**{field: own})}.",
        )

    def _listing(self) -> str:
        names = [f"`{written[:40]}`" for written in self._written.values()]
        return f"The columns are {', '.join(names[:100])}{', ...' if len(names) > 100 else ''}."

    def _option(self, **columns: list[str]) -> str:
        fields = dict(self._given)
        for field, names in columns.items():
            fields[field] = "+".join(self._written.get(name, name) for name in names) or "COLUMN"
        return "--think-fields " + shlex.quote(",".join(map("=".join, fields.items())))


def _spread(field: str, names: Iterable[str], free: set[str]) -> list[str]:
    """A list spread over columns: A, B, C or choice_a or option1, and hidden_1, hidden_2."""
    names = [name for name in names if name in free]
    if field != "choices":
        return [name for name in names if field == "hidden" and re.fullmatch(r"hidden_?\d+", name)]
    labels = {re.sub(r"^(?:choice|option)_?", "", name): name for name in names}
    choices = []
    for number, letter in enumerate(ascii_lowercase, 1):
        if not (name := labels.get(letter) or labels.get(str(number))):
            break
        choices.append(name)
    return choices if len(choices) > 1 else []
