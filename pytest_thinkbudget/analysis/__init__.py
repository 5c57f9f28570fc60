"""Replays policies over records and measures their uncertainty."""

from pytest_thinkbudget.analysis.costs import check_priced, parse_cost
from pytest_thinkbudget.analysis.gates import check_gates, parse_gate
from pytest_thinkbudget.analysis.summarizing import summarize

__all__ = ["check_gates", "check_priced", "parse_cost", "parse_gate", "summarize"]
