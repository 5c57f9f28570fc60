"""Shows a summary to people and programs."""
