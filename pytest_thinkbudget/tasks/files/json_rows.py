"""Reads JSON and JSON Lines alike, since files are often saved as one and named as the other."""

import json
import re
from collections.abc import Iterator, Mapping

from pytest_thinkbudget.kinds.schemas import unique_keys
from pytest_thinkbudget.tasks.files.names import task_list
from pytest_thinkbudget.tasks.files.rows import TOO_DEEP, Bare, LineError, Row

DECODER = json.JSONDecoder(
    object_pairs_hook=unique_keys,
    parse_float=Bare,
    parse_int=Bare,
    parse_constant=lambda _: None,  # pandas writes an empty cell as NaN
    strict=False,
)
_GAP = re.compile(r"(?:[\s,\ufeff\x1a]+|(?://|#)[^\n]*)*+")


class _Reader:
    """Walks the outer lists itself, because `json` does not say where a value was."""

    def __init__(self, text: str) -> None:
        self._text, self._position, self._line = text, 0, 1

    def rows(self, beside: Mapping[str, object], closing: str = "") -> Iterator[Row]:
        while (character := self._next_character()) != closing:
            line, start = self._line, self._position
            if character == "[" and not closing:
                self._move_to(start + 1)
                yield from self.rows(beside, "]")
                continue
            values = self._value()
            if not isinstance(values, dict):
                raise LineError(line, 'expected a task, as in {"prompt": "...", "answer": 4}.')
            if not closing and (key := task_list(values)):
                self._position, self._line = start + 1, line
                del values[key]
                yield from self._wrapped_rows(key, values)
            else:
                yield Row(line, values, beside)
        self._move_to(self._position + 1)

    def _wrapped_rows(self, key: str, beside: Mapping[str, object]) -> Iterator[Row]:
        """The tasks in {"tasks": [...]}, an object that is known to be well formed."""
        while self._next_character() != "}":
            name = self._value()
            self._move_to(self._text.index(":", self._position) + 1)
            if self._next_character() == "[" and name == key:
                self._move_to(self._position + 1)
                yield from self.rows(beside, "]")
            else:
                self._value()
        self._move_to(self._position + 1)

    def _next_character(self) -> str:
        gap = _GAP.match(self._text, self._position)
        self._move_to(gap.end() if gap else self._position)
        return self._text[self._position : self._position + 1]

    def _value(self) -> object:
        try:
            value, end = DECODER.raw_decode(self._text, self._position)
        except json.JSONDecodeError as error:
            cause = f"{error.msg.removesuffix(' at')}, at line {error.lineno}, column {error.colno}"
            raise LineError(self._line, f"this is not JSON ({cause}). Correct it.") from None
        except ValueError as error:
            raise LineError(self._line, f"{error}. Keep one.") from None
        except RecursionError:
            raise LineError(self._line, TOO_DEEP) from None
        self._move_to(end)
        return value

    def _move_to(self, position: int) -> None:
        self._line += self._text.count("\n", self._position, position)
        self._position = position


def json_rows(text: str) -> Iterator[Row]:
    return _Reader(text).rows({})
