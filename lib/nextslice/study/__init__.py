"""The one object that the server calls, and the typed views that it returns."""

from nextslice.study.study import Study

__all__ = ["Study"]
