"""Replays policies over records and measures their uncertainty."""

from pytest_thinkbudget.analysis.gates import check_gates, parse_gate
from pytest_thinkbudget.analysis.summarizing import parse_cost, summarize

__all__ = ["check_gates", "parse_cost", "parse_gate", "summarize"]
