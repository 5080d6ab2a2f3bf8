"""A cache of large things by volume key, bounded in both bytes and number."""

from collections.abc import Callable
from typing import TypeVar

from cachetools import LRUCache

T = TypeVar("T")


def volume_cache(limit_bytes: int, most: int, size: Callable[[T], int]) -> LRUCache[str, T]:
    """Make a cache of at most `most` items and `limit_bytes`. An item past the limit is still kept, but alone."""
    return LRUCache(limit_bytes, getsizeof=lambda item: min(max(size(item), limit_bytes // most), limit_bytes))
