"""Renders a chat template. It comes with a model file, so it runs in Jinja's sandbox."""

import json
from collections.abc import Mapping
from datetime import datetime
from typing import Any, NoReturn

import jinja2
from jinja2.ext import Extension
from jinja2.nodes import Node
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from pytest_thinkbudget.engine.backend import Messages
from pytest_thinkbudget.errors import PromptError, ThinkBudgetError

# Some templates put the date in the prompt. A fixed one lets a run be repeated on another day.
_TODAY = datetime(2026, 1, 1)


class ChatTemplate:
    def __init__(self, source: str, *, bos_token: str = "", eos_token: str = "") -> None:
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True,
            lstrip_blocks=True,
            extensions=["jinja2.ext.loopcontrols", _Generation],
        )
        environment.filters["tojson"] = _to_json
        environment.globals.update(
            raise_exception=_raise_exception,
            strftime_now=_TODAY.strftime,
            bos_token=bos_token,
            eos_token=eos_token,
        )
        try:
            self._template = environment.from_string(source)
        except jinja2.TemplateError as error:
            raise _unusable(error) from error

    def render(self, messages: Messages, switches: Mapping[str, object]) -> str:
        try:
            return self._template.render(messages=messages, add_generation_prompt=True, **switches)
        except Exception as error:  # A template can raise whatever Python can.
            raise _unusable(error) from error


class _Generation(Extension):
    """Transformers' {% generation %} block marks text for training; here it only holds its body."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> list[Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def _to_json(value: object, **options: Any) -> str:
    return json.dumps(value, **{"ensure_ascii": False, **options})


def _raise_exception(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


def _unusable(error: Exception) -> ThinkBudgetError:
    return PromptError(
        f"The model's chat template failed: {error}. If it takes no system message, leave out "
        "--think-system and the tasks' own. If it rejects a keyword, set --think-switches-on and "
        "--think-switches-off. Otherwise use another conversion of the model."
    )
