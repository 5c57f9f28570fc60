"""Replays policies over records and measures their uncertainty."""
