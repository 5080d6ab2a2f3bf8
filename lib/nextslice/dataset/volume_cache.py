"""A cache of large things by volume key, bounded in both bytes and number."""

from collections.abc import Callable
from typing import TypeVar

from cachetools import LRUCache

T = TypeVar("T")


def volume_cache(limit_bytes: int, most: int, size: Callable[[T], int | None]) -> LRUCache[str, T]:
    """Make a cache of at most `most` items and `limit_bytes`. An item past the limit is still kept, but alone.

    An item whose size is None is too large for any cache, so `cachedmethod` returns it without keeping it.
    """

    def counted_size(item: T) -> int:
        if (own := size(item)) is None:
            return limit_bytes + 1
        return min(max(own, limit_bytes // most), limit_bytes)

    return LRUCache(limit_bytes, getsizeof=counted_size)
