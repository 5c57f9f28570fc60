"""Turns prompts into replies at each thinking budget."""
