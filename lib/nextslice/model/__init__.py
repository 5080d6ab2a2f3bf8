"""The segmenter: its networks, and how they are trained, run and used to score the pool."""
