"""Scoring masks against signed cases, and the report on a study."""
