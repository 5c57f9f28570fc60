"""Charts as SVG. The same drawing goes into the page and into a file of its own."""

from pytest_thinkbudget.reports.page.charts.catalogue import Chart, save_charts, suite_charts
from pytest_thinkbudget.reports.page.charts.frame import suite_title

__all__ = ["Chart", "save_charts", "suite_charts", "suite_title"]
