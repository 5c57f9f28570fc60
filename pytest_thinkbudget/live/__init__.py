"""Runs policies for real: over a suite, or in an application."""
