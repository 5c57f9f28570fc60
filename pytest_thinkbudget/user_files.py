"""Runs a Python file that the user named on the command line."""

import runpy
import sys
from pathlib import Path
from typing import Any

from pytest_thinkbudget.errors import ThinkBudgetError


def run_file(file: Path, remedy: str) -> dict[str, Any]:
    """The names that it defines."""
    if not (file := file.expanduser()).is_file():
        raise ThinkBudgetError(f"{file} is not a file. {remedy}")
    sys.path.insert(0, str(file.resolve().parent))  # as pytest does for a conftest.py
    return runpy.run_path(str(file))
