"""Replays policies over records and measures their uncertainty."""

from pytest_thinkbudget.analysis.gates import Gate, GateResult, check_gates, parse_gate
from pytest_thinkbudget.analysis.summarizing import parse_cost, summarize
from pytest_thinkbudget.analysis.summary import Summary

__all__ = ["Gate", "GateResult", "Summary", "check_gates", "parse_cost", "parse_gate", "summarize"]
