"""A running study: the small objects that the server calls, and the typed views that they return."""

from nextslice.study.study import Study

__all__ = ["Study"]
