"""Decides which of a file's columns are which fields.

A column is a field, or its name cannot be part of a question, or the user has left it out.
A file with any other column is refused. So is one with two columns for one field.
"""

import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from string import ascii_lowercase

from pytest_thinkbudget.tasks.files.names import (
    ABOUT_FILE,
    ANSWER_FORMS,
    BOOKKEEPING,
    COMMON,
    LIKE_ANSWER,
    LISTS,
    TEXTS,
    plain_name,
)
from pytest_thinkbudget.tasks.files.rows import LineError, Row

_TOOLS = ("tools", "tool_choice", "functions")
_SCORED_BY = {"answer", *ANSWER_FORMS, "target_scores", "hidden", "visible"}


class Columns:
    def __init__(self, rows: Sequence[Row], given: Mapping[str, str]) -> None:
        self._rows, self._given = rows, given
        self._written: dict[str, str] = {}  # by plain name, like all the others
        self._first_lines: dict[str, int] = {}  # of those that have a value
        self._about_file: dict[str, None] = {}
        self._answers = {*COMMON["answer"], plain_name(given.get("answer", "answer"))}
        self._cells = [self._filled(row) for row in rows]
        self._used: set[str] = set()

        named = {field: self._named(field) for field in given}
        free = self._written.keys() - {name for names in named.values() for name in names}
        free |= self._answers & self._written.keys() & set(named.get("choices", ()))
        self._complete = {f for f, names in named.items() if self._written.keys() >= set(names)}
        self._complete |= {"answer"} if self._complete & set(ANSWER_FORMS) else set()
        self._joined = {f: [n for n in named.get(f, ()) if n in self._written] for f in COMMON}
        self._either: dict[str, list[str]] = {field: [] for field in COMMON}  # a row fills one
        for field in COMMON.keys() - self._complete:
            found = [name for name in COMMON[field] if name in free]
            self._either[field] = [] if field in TEXTS else found
            self._joined[field] += found if field in TEXTS else _spread(field, self._written, free)
        self._fields = [field for field in COMMON if self._joined[field] or self._either[field]]
        # If the right option has a column of its own, its place would give it away.
        answers = {*self._joined["answer"], *self._either["answer"]}
        self.answer_is_a_choice = not answers.isdisjoint(self._joined["choices"])
        self._refuse_what_is_unclear()

    def rows(self) -> Iterable[tuple[Row, dict[str, list[object]]]]:
        """With each field's cells. None stands for an empty one between two that are filled."""
        fields = [field for field in self._fields if field != "unused"]
        for row, cells in zip(self._rows, self._cells, strict=True):
            found = {}
            for field in fields:
                names = [name for name in self._either[field] if name in cells]
                if field != "id" and any(cells[name] != cells[names[0]] for name in names[1:]):
                    raise self._rivals(field, names, row.line)
                names = names[:1] + self._joined[field]
                while names and names[-1] not in cells:
                    names.pop()
                if names:
                    self._used.update(names)
                    found[field] = [cells.get(name) for name in names]
            yield row, found

    def unused(self) -> list[str]:
        """Known once the rows have been read."""
        unused = [self._written[name] for name in self._first_lines if name not in self._used]
        return [*unused, *self._about_file]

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
        for written, value in row.beside.items():  # It holds for each task that has none.
            name = plain_name(written)
            if isinstance(value, bool) or name == "id" or ABOUT_FILE.fullmatch(name):
                self._about_file[written] = None
            elif value:
                self._written.setdefault(name, written)
                cells.setdefault(name, value)
        for name in cells:
            self._first_lines.setdefault(name, row.line)
        return cells

    def _named(self, field: str) -> list[str]:
        columns = self._given[field]
        parts = [columns] if plain_name(columns) in self._written else columns.split("+")
        if len(parts) > 1 and field not in (*TEXTS, *LISTS, "id", "unused"):
            raise LineError(1, f"`{field}` is one column, and {columns!r:.60} is not. Name one.")
        return list(map(plain_name, parts))

    def _refuse_what_is_unclear(self) -> None:
        taken = {n for names in [*self._joined.values(), *self._either.values()] for n in names}
        taken |= {name for field in self._complete - set(TEXTS) for name in COMMON[field]}
        left = [n for n in self._first_lines if n not in taken and not BOOKKEEPING.fullmatch(n)]
        line = self._first_lines[left[0]] if left else self._rows[0].line
        leave_out = [*self._joined["unused"], *left]
        if tools := [name for name in left if name in _TOOLS]:
            raise LineError(
                line,
                f"`{tools[0]}` cannot be sent, since tool calls are not supported. To ask without "
                f"it, give {self._option(unused=leave_out)}.",
            )
        is_known = {"prompt": {"prompt", "messages"}, "answer": _SCORED_BY}
        if missing := [field for field, any_of in is_known.items() if not any_of & {*self._fields}]:
            raise LineError(
                self._rows[0].line,
                f"no column is known to be the `{'` or the `'.join(missing)}`. {self._listing()} "
                f"Say which is which, as in {self._option(**{field: [] for field in missing})}, "
                "with + between all parts of the question.",
            )
        rivals = [name for name in left if LIKE_ANSWER.search(name)] + self._rival_reference()
        if rivals and self._either["answer"]:
            raise self._rivals("answer", self._either["answer"] + rivals, line)
        if left and not self._complete & {"prompt", "messages"}:
            field = "prompt" if self._joined["prompt"] else "context"
            sent = [name for name in self._written if name in (*self._joined[field], *left)]
            # One of several might give the answer away, so none is put forward.
            sent = sent if len(left) == 1 else ["COLUMN", *self._joined[field]]
            raise LineError(
                line,
                f"{self._quoted(left)} may be part of the question. {self._listing()} To leave "
                f"that out, give {self._option(unused=leave_out)}. To send a column, give "
                f"{self._option(**{field: sent})}.",
            )

    def _rival_reference(self) -> list[str]:
        """A right reply holds the answer. Some tools give the gold answer itself that name."""
        for cells in self._cells if self._either["reference"] else ():
            answers = [cells[name] for name in self._either["answer"] if name in cells]
            gold = answers[0] if answers and isinstance(answers[0], str) else ""
            if gold.casefold() not in str(cells.get("reference", gold)).casefold():
                return ["reference"]
        return []

    def _rivals(self, field: str, names: list[str], line: int) -> LineError:
        return LineError(
            line,
            f"each of {self._quoted(names)} could be the `{field}`. {self._listing()} "
            f"Say which is, with {self._option(**{field: []})}.",
        )

    def _listing(self) -> str:
        return f"The columns are {self._quoted(list(self._written))}."

    def _quoted(self, names: list[str]) -> str:
        shown = ", ".join(f"`{self._written[name][:40]}`" for name in names[:100])
        return f"{shown}, ..." if len(names) > 100 else shown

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
