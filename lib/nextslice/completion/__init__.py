"""Whole cases: their complete masks, how doubtful those are, and how each case stands."""
