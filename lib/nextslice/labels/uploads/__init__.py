"""Whole volumes from viewers and scripts: what they were sent, and what their uploads mean."""
