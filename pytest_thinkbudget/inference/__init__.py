"""Gets replies from the engine, which has a process of its own so that a crash is an error."""
