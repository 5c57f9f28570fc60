"""A small code task, and answers to it, for the tests of code grading."""

import textwrap

from pytest_thinkbudget.tasks.task import Task

RIGHT = "def double(x):\n    return 2 * x"


def double_task(**fields):
    defaults = {"visible": "assert double(2) == 4", "hidden": ["assert double(5) == 10"]}
    return Task(id="double", prompt="Double a number.", **defaults | fields)


def fenced(code):
    return f"```python\n{textwrap.dedent(code).strip()}\n```"


def right_after(code):
    """An answer that passes if, and only if, `code` runs to its end."""
    return fenced(textwrap.dedent(code) + "\n" + RIGHT)
