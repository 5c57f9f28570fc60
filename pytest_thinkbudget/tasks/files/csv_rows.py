"""Reads CSV as spreadsheets save it: any usual delimiter, titles above the header, empty rows."""

import ast
import csv
import io
import itertools
import json
import re
from collections.abc import Iterator
from contextlib import suppress

from pytest_thinkbudget.tasks.asserts import parse_python
from pytest_thinkbudget.tasks.files.rows import LineError, Row, field_names, plain_name

DELIMITERS = ",;\t|"
MAX_LINES_ABOVE_HEADER = 50


def csv_rows(text: str) -> Iterator[Row]:
    if not text.strip():
        return
    lines_above, delimiter = _find_header(text)
    records = _records(text.split("\n", lines_above)[-1], delimiter, lines_above)
    header_line, header = next(records)
    item_columns = _item_columns(header)
    width = max(position for position, cell in enumerate(header, 1) if cell.strip())
    items_at = {at for columns in item_columns.values() for at in columns}
    written = [cell.strip() or f"unnamed {at}" for at, cell in enumerate(header[:width])]
    names = field_names(("_" if at in items_at else n for at, n in enumerate(written)), header_line)
    for line, cells in records:
        filled = [cell for cell in cells if cell.strip()]
        is_comment = len(filled) == 1 and cells[0].startswith("# ")
        if not filled or is_comment or cells == header:
            continue
        if any(cell.strip() for cell in cells[width:]):
            raise LineError(
                line,
                f"this row has more cells than the header's {width}. Put text that holds "
                f"{delimiter!r} in double quotes, or give the extra column a name.",
            )
        cells += [""] * (width - len(cells))
        fields = {name: _value(name, cells[at]) for at, name in enumerate(names[:width]) if name}
        for name, columns in item_columns.items():
            items = [cells[at].strip() for at in columns]
            while items and not items[-1]:
                items.pop()
            fields[name] = _joined(name, fields.get(name), items)
        yield Row(line, fields, may_have_decimal_comma=delimiter != ",")


def _find_header(text: str) -> tuple[int, str]:
    lines = text.split("\n", MAX_LINES_ABOVE_HEADER + 1)[: MAX_LINES_ABOVE_HEADER + 1]
    for (lines_above, line), delimiter in itertools.product(enumerate(lines), DELIMITERS):
        names = {plain_name(cell.strip(' "')) for cell in line[:100_000].split(delimiter)}
        if len(names - {""}) > 1 and names & {"prompt", "question"}:
            return lines_above, delimiter
    raise LineError(1, "no header was found. Name the columns, as in `id,prompt,answer`.")


def _records(text: str, delimiter: str, lines_above: int) -> Iterator[tuple[int, list[str]]]:
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    line = lines_above + 1
    try:
        for cells in reader:
            yield line, cells
            line = lines_above + reader.line_num + 1
    except csv.Error as error:
        raise LineError(
            line,
            f"the quotes in this row do not pair up ({error}). Put the whole cell in double "
            'quotes, and write each quote inside it as "".',
        ) from None


def _item_columns(header: list[str]) -> dict[str, list[int]]:
    """Lists spread over columns: A, B, C or choice_a or option1, and hidden_1, hidden_2."""
    plain = [plain_name(cell) for cell in header]
    hidden = [at for at, name in enumerate(plain) if re.fullmatch(r"hidden_?\d+", name)]
    labels = [re.sub(r"^(?:choice|option)_?", "", name) for name in plain]
    choices = []
    for letter, number in zip("abcdefghijklmnopqrstuvwxyz", itertools.count(1)):
        if letter in labels:
            choices.append(labels.index(letter))
        elif str(number) in labels:
            choices.append(labels.index(str(number)))
        else:
            break
    columns = {"hidden": hidden, "choices": choices if len(choices) > 1 else []}
    return {name: positions for name, positions in columns.items() if positions}


def _joined(name: str, cell: object, items: list[str]) -> object:
    if not items:
        return cell
    own = cell if isinstance(cell, list) else [cell] if cell else []
    return own + (items if name == "choices" else [item for item in items if item])


def _value(name: str, cell: str) -> object:
    cell = cell.strip()
    if name not in ("choices", "visible", "hidden") or not cell:
        return cell
    if cell.startswith("[") and cell.endswith("]"):
        with suppress(ValueError, RecursionError):
            return json.loads(cell, parse_float=str, parse_int=str)
        with suppress(SyntaxError, ValueError, TypeError):  # a list as pandas saves it
            statement = parse_python(cell).body[0]
            if isinstance(statement, ast.Expr):
                return ast.literal_eval(statement.value)
    return cell
