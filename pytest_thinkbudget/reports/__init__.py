"""Shows a summary to people and programs."""

from pytest_thinkbudget.reports.files import write_reports
from pytest_thinkbudget.reports.text import terminal_lines

__all__ = ["terminal_lines", "write_reports"]
