"""Outlines from other annotation tools. Each format is read into named shapes, and those are filled in one place."""
