"""JSON as a task's answer, and JSON Schema as its visible test. Both are kept as text."""

import functools
import json
from collections.abc import Iterable
from decimal import Decimal
from typing import TYPE_CHECKING, Any, NoReturn

from pytest_thinkbudget.errors import PromptError, ThinkBudgetError

if TYPE_CHECKING:
    from jsonschema.protocols import Validator


def unique_keys(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, value in pairs:
        if key in values:
            raise ValueError(f"`{key[:40]}` is given twice")
        values[key] = value
    return values


def _number(text: str) -> int | float:
    value = Decimal(text)
    if abs(value.adjusted()) > 300:
        _refuse(text)
    return int(value) if value == int(value) else float(value)


def _refuse(text: str) -> NoReturn:
    raise ValueError(f"{text[:40]} is not a number in range")


_DECODER = json.JSONDecoder(
    object_pairs_hook=unique_keys, parse_float=_number, parse_constant=_refuse
)


def canonical(text: str, *, sort_keys: bool = True) -> str:
    """Equal for equal values: 2.0 is 2, but true is not 1. Raises ValueError if it is not JSON."""
    try:
        result = json.dumps(_DECODER.decode(text), sort_keys=sort_keys, ensure_ascii=False)
    except (RecursionError, ArithmeticError):
        raise ValueError("it is too deep or too large") from None
    return result.encode().decode()  # half of a character could not be stored


def checked_json(field: str, value: object, *, sort_keys: bool = True) -> str:
    """A text is taken to be JSON already."""
    try:
        text = value if isinstance(value, str) else json.dumps(value)
        return canonical(text, sort_keys=sort_keys)
    except (ValueError, TypeError, RecursionError) as error:
        raise ThinkBudgetError(f"`{field}` is not JSON ({error}): {value!r:.40}.") from None


def schema_fault(schema: str, answer: str) -> str | None:
    """Where and why an answer does not fit the schema."""
    from referencing.exceptions import Unresolvable

    try:
        error = next(_validator(schema).iter_errors(json.loads(answer)), None)
    except Unresolvable as missing:
        raise PromptError(f"`schema` has no part {missing.ref!r}. Add it.") from None
    except ArithmeticError as too_large:  # as from `multipleOf` and a huge number
        return str(too_large)
    except RecursionError:
        return "it is nested too deeply, or the schema refers to itself without end"
    return None if error is None else f"{error.json_path}: {error.message}"[:300]


def load_library() -> None:
    schema_fault('{"type": "null"}', "null")


def checked_schema(value: object) -> str:
    schema = checked_json("schema", value, sort_keys=False)  # the model sees the writer's order
    _validator(schema)
    return schema


@functools.lru_cache(maxsize=256)
def _validator(text: str) -> "Validator":
    import jsonschema
    import referencing

    schema = json.loads(text, object_hook=_without_outside_parts)
    if not isinstance(schema, dict) or not isinstance(schema.get("$schema", ""), str):
        raise ThinkBudgetError('`schema` is not a JSON Schema, such as {"type": "object"}.')
    draft = jsonschema.validators.validator_for(schema, default=jsonschema.Draft202012Validator)
    try:
        draft.check_schema(schema)
    except (jsonschema.SchemaError, RecursionError) as error:
        cause = str(error).partition("\n")[0][:200]
        raise ThinkBudgetError(f"`schema` is not a JSON Schema: {cause}.") from None
    if not schema.keys() & draft.VALIDATORS.keys():
        raise ThinkBudgetError(
            "`schema` tests nothing. Give it a `type`, `properties` or the like."
        )
    return draft(schema, registry=referencing.Registry())  # The default one would fetch a $ref.


def _without_outside_parts(part: dict[str, Any]) -> dict[str, Any]:
    for address in (part.get("$ref"), part.get("$dynamicRef")):
        if isinstance(address, str) and not address.startswith("#"):
            raise ThinkBudgetError(
                f"`schema` refers to {address[:80]!r}, and nothing is fetched. Copy that part into "
                'its `$defs`, and write "#/$defs/NAME".'
            )
    return part
