"""Wires the rest into a pytest session."""
