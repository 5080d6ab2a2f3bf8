"""Slices turned and encoded as a screen shows them."""
