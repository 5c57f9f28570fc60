"""Reads CSV and TSV. The separator is the one with which the header is written."""

import csv
import io
from collections.abc import Iterator, Set

from pytest_thinkbudget.tasks.files.rows import (
    MAX_LINES_ABOVE_HEADER,
    LineError,
    Record,
    Row,
    header_rank,
    table_rows,
)

DELIMITERS = ",;\t|"


def csv_rows(text: str, prompts: Set[str]) -> Iterator[Row]:
    if not text.strip():
        return iter(())
    lines = text.split("\n", MAX_LINES_ABOVE_HEADER + 1)[: MAX_LINES_ABOVE_HEADER + 1]
    _, lines_above, delimiter = min(
        (
            (header_rank((at, line[:100_000].split(delimiter)), prompts), at, delimiter)
            for at, line in enumerate(lines)
            for delimiter in DELIMITERS
        ),
        key=lambda candidate: candidate[0],
    )
    records = _records(text.split("\n", lines_above)[-1], delimiter, lines_above)
    return table_rows(records, Row(0, {}, may_have_decimal_comma=delimiter != ","))


def _records(text: str, delimiter: str, lines_above: int) -> Iterator[Record]:
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    line = lines_above + 1
    try:
        for cells in reader:
            yield line, [cell.strip() for cell in cells]
            line = lines_above + reader.line_num + 1
    except csv.Error as error:
        raise LineError(
            line,
            f"the quotes in this row do not pair up ({error}). Put the whole cell in double "
            'quotes, and write each quote inside it as "".',
        ) from None
