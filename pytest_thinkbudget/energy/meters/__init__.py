"""The hardware's energy counters, a file for each vendor."""
