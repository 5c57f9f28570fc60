"""Rules that decide how long to think."""
