"""msgspec's JSON, for the types that hold a Budget."""

from functools import cache
from typing import Any

import msgspec

from pytest_thinkbudget.budgets import Budget, as_budget
from pytest_thinkbudget.errors import ThinkBudgetError


def _plain(value: object) -> object:
    if not isinstance(value, Budget):
        raise NotImplementedError(f"{type(value).__name__} cannot be written as JSON")
    return value.plain


def _decoded(shape: type, value: object) -> object:
    try:
        return as_budget(value) if shape is Budget else value
    except ThinkBudgetError as error:
        raise ValueError(str(error)) from None  # msgspec adds where in the document it stands


encode = msgspec.json.Encoder(enc_hook=_plain).encode


@cache
def decoder(shape: Any, *, strict: bool = True) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(shape, strict=strict, dec_hook=_decoded)
