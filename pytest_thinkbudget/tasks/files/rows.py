"""What every format's reader yields: a task's columns as written, and where."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field

from pytest_thinkbudget.tasks.files.names import plain_name

MAX_LINES_ABOVE_HEADER = 50
TOO_DEEP = "this is nested too deeply to be a task."

Record = tuple[int, Sequence[object]]  # a line's number and its cells, "" where one is empty


class LineError(Exception):
    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


class Bare(str):
    """A value with no quotes, kept as it was spelled. Only in a JSON value is it more than text."""


@dataclass(frozen=True, slots=True)
class Row:
    line: int
    values: dict[str, object]  # texts, lists and mappings, by the name of their column or field
    beside: Mapping[str, object] = field(default_factory=dict)  # what the file holds beside tasks
    is_table: bool = False  # where a list can only be written as text
    # Semicolons and tabs are how spreadsheets save in countries that write a half as 0,5.
    may_have_decimal_comma: bool = False


def header_rank(record: Record, prompts: Set[str]) -> tuple[int, ...]:
    """Lowest for the first row that names a prompt, or else for the first of several cells.

    The latter is a header in the user's own words, which a refusal lists.
    """
    line, cells = record
    names = {plain_name(str(cell)[:200].strip(' "')) for cell in cells} - {""}
    if len(names) < 2:
        return (2, not names, line)
    return (0, line) if names & prompts else (1, line, -len(names))


def table_rows(records: Iterable[Record], like: Row) -> Iterator[Row]:
    """The first record is the header."""
    records = iter(records)
    line, header = next(records)
    width = max((at for at, cell in enumerate(header, 1) if cell != ""), default=0)
    names = [str(cell) or f"unnamed {at}" for at, cell in enumerate(header[:width])]
    seen = set()
    for name in map(plain_name, names):
        if name in seen and not name.startswith("_"):
            raise LineError(line, f"`{name}` is given twice for one task. Keep one.")
        seen.add(name)
    for line, cells in records:
        filled = [cell for cell in cells if cell != ""]
        is_comment = len(filled) == 1 and str(cells[0]).startswith("# ")
        if not filled or is_comment or cells == header:
            continue
        if any(cell != "" for cell in cells[width:]):
            raise LineError(
                line,
                f"this row has more cells than the header's {width}. Give the extra column a name "
                "or, in CSV, put text that holds the separator in double quotes.",
            )
        values = dict(zip(names, [*cells, *[""] * (width - len(cells))], strict=False))
        yield Row(line, values, like.beside, True, like.may_have_decimal_comma)
