"""Reads the one visible sheet of a workbook that holds tasks."""

import datetime
import io
import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Set
from decimal import ROUND_HALF_UP, Decimal, localcontext
from typing import Any

import openpyxl

from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.tasks.files.rows import (
    MAX_LINES_ABOVE_HEADER,
    Record,
    Row,
    header_rank,
    table_rows,
)

MAX_UNPACKED_BYTES = 150_000_000

_CALCULATE = "Open the file in a spreadsheet program, and save it"
_RETYPE = "Format the column as text, and type what is meant"

# A number's format, less its paddings and colours, is digits with words or signs around them.
_NOT_SHOWN = re.compile(r'("[^"]*"|\\.)|[_*].|\[[A-Za-z]+ ?\d*\]')
_AFFIX = r"""(?:"[^"]*"|\\.|\[\$[^\]]*\]|[^0#?@."\\\[,/Ee])*"""
_NUMBER_FORM = re.compile(
    rf"(?P<before>{_AFFIX})(?:General|(?P<whole>[#,]*[0#]0*)(?:\.(?P<places>0*#*))?"
    rf"(?P<power>[Ee]\+0+)?)(?P<after>{_AFFIX})"
)


def xlsx_rows(data: bytes, prompts: Set[str]) -> Iterator[Row]:
    book, uncalculated = _workbook(data)
    sheets = book.worksheets
    tables, header_ranks = {}, {}
    for sheet in sheets:
        if sheet.sheet_state == "visible" and (records := _records(sheet, uncalculated)):
            ranks = [header_rank(each, prompts) for each in records[: MAX_LINES_ABOVE_HEADER + 1]]
            tables[sheet.title] = records[ranks.index(min(ranks)) :]
            header_ranks[sheet.title], *_ = min(ranks)
    if len(with_tasks := [title for title, rank in header_ranks.items() if rank == 0]) > 1:
        raise ThinkBudgetError(
            f"has tasks on several sheets ({', '.join(with_tasks)}). Hide all but one, or save "
            "each as a file of its own."
        )
    if not tables:
        return iter(())
    title = min(tables, key=header_ranks.__getitem__)
    others = {f"sheet {each.title}": True for each in sheets if each.title != title and each._cells}
    return table_rows(tables[title], Row(0, {}, others))


def _workbook(data: bytes) -> tuple[Any, set[Any]]:
    """Also the cells whose formula was never worked out, as in a file that a program wrote."""

    def load(**options: bool) -> Any:
        with warnings.catch_warnings(action="ignore"):  # of what it could not save again
            return openpyxl.load_workbook(io.BytesIO(data), keep_links=False, **options)

    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(part.file_size for part in archive.infolist()) <= MAX_UNPACKED_BYTES:
                xml = b"".join(map(archive.read, archive.namelist()))
                book = load(data_only=True, rich_text=True)
                # XlsxWriter saves 0 as each result, and asks for them to be worked out on opening.
                stand_ins = (None, 0) if b'fullCalcOnLoad="1"' in xml else (None,)
                results = (
                    book[sheet.title].cell(*place)
                    for sheet in (load().worksheets if re.search(rb"[<:]f[ >]", xml) else ())
                    for place, cell in sheet._cells.items()
                    if cell.data_type == "f"
                )
                return book, {c for c in results if c.value in stand_ins and c.data_type == "n"}
    except Exception as error:  # A damaged part raises errors of every kind.
        raise ThinkBudgetError(
            f"cannot be read as a workbook ({str(error)[:200]}). Save it as .xlsx, unlocked."
        ) from None
    raise ThinkBudgetError(
        f"unpacks to over the limit of {MAX_UNPACKED_BYTES // 10**6} MB. Split it into several."
    )


def _records(sheet: Any, uncalculated: set[Any]) -> list[Record]:
    rows: dict[int, dict[int, object]] = defaultdict(dict)
    hidden = {row for row, dimension in sheet.row_dimensions.items() if dimension.hidden}
    # iter_rows would make every cell up to the furthest one that was ever coloured.
    for (row, column), cell in sheet._cells.items():
        if row in hidden and cell.value is not None:
            rows[row][column] = _refusal(cell, "in a hidden row", "Show the row, or delete it")
        elif cell in uncalculated:
            rows[row][column] = _refusal(cell, "a formula with no saved result", _CALCULATE)
        elif cell.value is not None and (value := _shown(cell)) != "":
            rows[row][column] = value
    for merged in sheet.merged_cells.ranges:  # such as one passage beside several questions
        if first := rows.get(merged.min_row, {}).get(merged.min_col):
            for row in filter(rows.__contains__, range(merged.min_row, merged.max_row + 1)):
                rows[row][merged.min_col] = first
    columns = sorted({column for cells in rows.values() for column in cells})
    return [(row, [rows[row].get(column, "") for column in columns]) for row in sorted(rows)]


def _shown(cell: Any) -> object:
    """The cell's text as Excel shows it, or the error to raise if its column is used."""
    runs = cell.value if isinstance(cell.value, list) else []
    fonts = [cell.font, *(run.font for run in runs if not isinstance(run, str))]
    if any(font.strike or font.vertAlign in ("superscript", "subscript") for font in fonts):
        return _refusal(cell, "partly raised, lowered or struck out", "Write plainly, as in 2^10")
    form = cell.number_format
    match cell.value:
        case str() if cell.data_type == "e":
            return _refusal(cell, cell.value, "Correct it")
        case str() | list():  # Excel spells only control characters in this way.
            text = re.sub(r"_x(00[01][\dA-F])_", lambda n: chr(int(n[1], 16)), str(cell.value))
            return text.replace("\r\n", "\n").strip()
        case bool():
            return str(cell.value).upper()
        case int() | float():
            return _number(cell.value, form) or _refusal(cell, f"in the format {form}", _RETYPE)
        case datetime.datetime() if {"y", "d"} <= set(form.lower()):
            return str(cell.value if "h" in form.lower() else cell.value.date())
    return _refusal(cell, "a time or part of a date, as Excel makes of 4:30 and 3/4", _RETYPE)


def _number(value: float, form: str) -> str | None:
    """None for a format that is not plain, as one with a fraction or a word for zero."""
    sections = _NOT_SHOWN.sub(lambda found: found[1] or "", form.replace("@", "General")).split(";")
    own = sections[1 if value < 0 else 2 if value == 0 else 0 :][:1] or sections
    shape = _NUMBER_FORM.fullmatch(sections[0])
    if not shape or not re.search(r"[0#?]|General", own[0]):
        return None
    number = Decimal(abs(value) if isinstance(value, int) else f"{abs(value):.15g}")
    if "%" in re.sub(r'"[^"]*"|\\.', "", sections[0]):
        number *= 100
    whole, places = shape["whole"], shape["places"] or ""
    digits = f"{number:f}"
    if whole:
        grouping = "," if "," in whole else ""
        with localcontext(rounding=ROUND_HALF_UP):
            digits = format(number, f"{grouping}.{len(places)}{'E' if shape['power'] else 'f'}")
        digits = digits.zfill(whole.count("0"))
    before, after = (
        re.sub(r'\[\$([^-\]]*)[^\]]*\]|\\(.)|"', r"\1\2", shape[n]) for n in ("before", "after")
    )
    return f"{'-' if value < 0 else ''}{before.lstrip()}{digits}{after}".strip()


def _refusal(cell: Any, what: str, remedy: str) -> ThinkBudgetError:
    return ThinkBudgetError(f"cell {cell.coordinate} is {what}. {remedy}.")
