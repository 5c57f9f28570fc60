"""Reads Parquet, a few rows at a time, so that a file over the limits is not unpacked whole."""

import io
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from arro3.io import read_parquet

from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.tasks.files.rows import Bare, Row


def parquet_rows(data: bytes) -> Iterator[Row]:
    line = 0
    try:
        for batch in read_parquet(io.BytesIO(data), batch_size=256):
            columns = [
                [_value(each, "Float32" in str(column.type)) for each in column.to_pylist()]
                for column in batch.columns
            ]
            names = batch.schema.names
            for values in zip(*columns, strict=True):
                line += 1
                yield Row(line, dict(zip(names, values, strict=True)))
    except (KeyboardInterrupt, GeneratorExit):
        raise
    except BaseException as error:  # On a damaged file, the library raises Rust's PanicException.
        raise ThinkBudgetError(
            f"cannot be read as Parquet ({str(error)[:200]}). Export it again."
        ) from None


def _single(value: float) -> str:
    """The shortest digits that give this float32. One that is no float32 keeps its own."""
    single = np.float32(value)
    return np.format_float_positional(single if float(single) == value else value, trim="-")


def _value(value: Any, is_single: bool) -> object:
    match value:
        case None | str():
            return value
        case dict():
            return {key: _value(item, is_single) for key, item in value.items()}
        case list() | tuple():
            return [_value(item, is_single) for item in value]
        case float():  # In single precision, 0.1 comes back as 0.10000000149.
            return None if math.isnan(value) else Bare(_single(value) if is_single else value)
        case bool():
            return Bare(str(value).lower())
        case bytes():
            return ThinkBudgetError("a column holds bytes, such as an image. Only text is sent.")
    return Bare(value)
