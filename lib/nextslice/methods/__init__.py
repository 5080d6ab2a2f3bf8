"""The ways in which a study can learn."""
