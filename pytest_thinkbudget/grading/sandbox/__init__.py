"""Runs model-written code in confined, short-lived processes."""
