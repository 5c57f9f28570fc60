"""Reads energy meters and shares their joules out over the work."""
