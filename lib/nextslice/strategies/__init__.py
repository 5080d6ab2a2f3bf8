"""Arrays in, picks out. A strategy touches no file, model or server."""

from nextslice.strategies.base import Choice, Pool, Strategy

__all__ = ["Choice", "Pool", "Strategy"]
