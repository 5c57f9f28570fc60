"""Runs the engine in a process of its own, so that its crash is an error and not the end."""
