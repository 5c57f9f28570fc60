"""report.html, one self-contained file, and its charts."""

from pytest_thinkbudget.reports.page.document import render_page, write_page

__all__ = ["render_page", "write_page"]
