"""How long should this model think on these tasks, and what does that cost?"""
