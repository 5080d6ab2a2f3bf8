"""A seeded random walk through the annotator and the case view. docs/development.md describes it."""
