"""Reads the one visible sheet of a workbook that holds tasks."""

import datetime
import io
import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Set
from typing import Any

import openpyxl
from openpyxl.utils.escape import unescape

from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.tasks.files.rows import (
    MAX_LINES_ABOVE_HEADER,
    Record,
    Row,
    header_rank,
    table_rows,
)

MAX_UNPACKED_BYTES = 150_000_000

_LITERAL = re.compile(r'"[^"]*"|\\.')  # in a number's format


def xlsx_rows(data: bytes, prompts: Set[str]) -> Iterator[Row]:
    sheets = _workbook(data).worksheets
    tables = {}
    for sheet in sheets:
        if sheet.sheet_state == "visible" and (records := _records(sheet)):
            ranks = [header_rank(each, prompts) for each in records[: MAX_LINES_ABOVE_HEADER + 1]]
            tables[sheet.title] = min(ranks)[0], records[ranks.index(min(ranks)) :]
    if len(with_tasks := [title for title, (rank, _) in tables.items() if rank == 0]) > 1:
        raise ThinkBudgetError(
            f"has tasks on several sheets ({', '.join(with_tasks)}). Hide all but one, or save "
            "each as a file of its own."
        )
    if not tables:
        return iter(())
    title = min(tables, key=lambda title: tables[title][0])
    others = {f"sheet {each.title}": True for each in sheets if each.title != title and each._cells}
    return table_rows(tables[title][1], Row(0, {}, others))


def _workbook(data: bytes) -> Any:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            size = sum(part.file_size for part in archive.infolist())
        if size <= MAX_UNPACKED_BYTES:
            with warnings.catch_warnings(action="ignore"):  # of what it could not save again
                return openpyxl.load_workbook(io.BytesIO(data), data_only=True, keep_links=False)
    except Exception as error:  # A damaged part raises errors of every kind.
        raise ThinkBudgetError(
            f"cannot be read as a workbook ({str(error)[:200]}). Save it as .xlsx, unlocked."
        ) from None
    raise ThinkBudgetError(
        f"unpacks to over the limit of {MAX_UNPACKED_BYTES // 10**6} MB. Split it into several."
    )


def _records(sheet: Any) -> list[Record]:
    rows: dict[int, dict[int, object]] = defaultdict(dict)
    # iter_rows would make every cell up to the furthest one that was ever coloured.
    for (row, column), cell in sheet._cells.items():
        if cell.value is not None and (value := _shown(cell)) != "":
            rows[row][column] = value
    for merged in sheet.merged_cells.ranges:  # such as one passage beside several questions
        if first := rows.get(merged.min_row, {}).get(merged.min_col):
            for row in filter(rows.__contains__, range(merged.min_row, merged.max_row + 1)):
                rows[row][merged.min_col] = first
    columns = sorted({column for cells in rows.values() for column in cells})
    return [(row, [rows[row].get(column, "") for column in columns]) for row in sorted(rows)]


def _shown(cell: Any) -> object:
    """The cell's text, or the error to raise if its column turns out to be used."""
    match cell.value:
        case str() if cell.data_type == "e":
            return ThinkBudgetError(f"cell {cell.coordinate} is {cell.value}. Correct it.")
        case str():
            return unescape(cell.value).replace("\r\n", "\n").strip()
        case bool():
            return str(cell.value).upper()
        case int() | float():
            form = _LITERAL.sub("", cell.number_format)
            if "%" in form:
                return f"{cell.value * 100:.15g}%"
            text = str(cell.value) if isinstance(cell.value, int) else f"{cell.value:.15g}"
            return text.zfill(len(form)) if not form.strip("0") else text
        case datetime.datetime() if re.search("[yY]", cell.number_format):
            return cell.value.isoformat(" ").removesuffix(" 00:00:00")
    return ThinkBudgetError(
        f"cell {cell.coordinate} is a time or a day, which is what Excel makes of 4:30 and 3/4. "
        "Format the column as text, and type it again."
    )
