"""Fills in the templates. Whatever is put into one is escaped."""

from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from pytest_thinkbudget.reports.blocks import printable


def _shown(value: object) -> object:
    if isinstance(value, float):  # a coordinate; figures arrive as text
        return round(value, 1)
    # Escaping leaves control characters alone, and one of them makes an SVG file unreadable.
    return printable(value) if type(value) is str and not value.isprintable() else value


def _breakable(spec: str) -> Markup:
    """Lets a long spec fold after a comma, and not in the middle of a number."""
    return Markup(",<wbr>").join(printable(spec).split(","))


_environment = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=_shown,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
    optimized=False,  # quicker to compile, which every run pays for
)
_environment.filters["breakable"] = _breakable


def render(template: str, **values: object) -> Markup:
    return Markup(_environment.get_template(template).render(values))
