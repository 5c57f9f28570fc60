"""What every format's reader yields: a task's fields as written, and where."""

import difflib
import functools
import re
from collections.abc import Iterable
from dataclasses import dataclass, fields

from pytest_thinkbudget.tasks.task import Task

FIELDS = tuple(field.name for field in fields(Task))

_OTHER_NAMES = {
    "question": "prompt",
    "task_id": "id",
    "options": "choices",
    "visible_test": "visible",
    "hidden_tests": "hidden",
}
# The last word of a name that describes a task, and so is no part of its question.
_NOTE = re.compile(
    r"(?:.*_)?(?:id|idx|index|note|comment|source|url|author|category|subject|topic|type|level"
    r"|difficulty|tag|split|solution|explanation|rationale|metadata)s?|_.*|unnamed_0|<<"
)


class LineError(Exception):
    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


@dataclass(frozen=True)
class Row:
    line: int
    fields: dict[str, object]  # numbers are kept as they were spelled
    # Semicolons and tabs are how spreadsheets save in countries that write a half as 0,5.
    may_have_decimal_comma: bool = False


def plain_name(written: str) -> str:
    return re.sub(r"[\s_-]+", "_", written.strip(" \t\n\u00a0\ufeff\u200b:*").lower())


def field_names(written: Iterable[str], line: int) -> list[str | None]:
    """The field that each key or column stands for; None for a user's own, such as `notes`."""
    try:
        return _field_names(tuple(written))
    except ValueError as error:
        raise LineError(line, str(error)) from None


@functools.lru_cache(maxsize=256)
def _field_names(written: tuple[str, ...]) -> list[str | None]:
    plain = [plain_name(name) for name in written]
    missing = [field for field in FIELDS if field not in plain]
    names: list[str | None] = []
    for name in plain:
        name = _OTHER_NAMES[name] if _OTHER_NAMES.get(name) in missing else name
        if name in FIELDS and name in names:
            raise ValueError(f"`{name}` is given twice for one task. Keep one.")
        if name not in FIELDS and not _NOTE.fullmatch(name):
            meant = difflib.get_close_matches(name[:40], missing, 1, 0.83) or ["prompt"]
            raise ValueError(
                f"`{name[:40]}` is not a field, and may be part of the question. Move it into "
                f"`{meant[0]}`, or begin its name with _ to leave it out."
            )
        names.append(name if name in FIELDS else None)
    return names


def refuse_shared_fields(names: Iterable[str], line: int) -> None:
    """Beside the list of tasks, a field would reach none of them."""
    for name in map(plain_name, names):
        if name != "id" and name in (*FIELDS, "context", "passage", "instruction", "tools"):
            raise LineError(line, f"`{name}` stands beside `tasks`. Move it into each task.")


def row_of(pairs: list[tuple[str, object]], line: int) -> Row:
    names = field_names((name for name, _ in pairs), line)
    return Row(line, {name: value for name, (_, value) in zip(names, pairs, strict=True) if name})
