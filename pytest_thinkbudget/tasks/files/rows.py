"""What every format's reader yields: a task's columns as written, and where."""

from collections.abc import Mapping
from dataclasses import dataclass, field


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
