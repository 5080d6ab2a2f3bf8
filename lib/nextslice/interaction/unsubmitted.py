"""What clicks have drawn in a viewer that does not send its mask along with them."""

import threading
from collections.abc import Hashable
from dataclasses import dataclass, field

from cachetools import LRUCache

from nextslice.arrays import Array

KEPT_IMAGES = 16


@dataclass
class Unsubmitted:
    """One open image in one viewer, since its mask was last loaded."""

    added: dict[tuple[int, str], Array] = field(default_factory=dict)
    """For a slice and a class id, flags for what the latest reply added."""
    explained: set[tuple[int, int, int]] = field(default_factory=set)
    """The background points of which the person has been told that they cannot erase."""

    def keep(self, index: int, class_id: str, added: Array) -> Array:
        """Remember an addition, and return it without the smaller ones of other classes, such as a lesion in it."""
        self.added[index, class_id] = added
        for (other_index, other_id), other in list(self.added.items()):
            if other_index == index and other_id != class_id and other.sum() < added.sum():
                added = added & ~other
        return added


class OpenImages:
    """The images that were last clicked on in viewers."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._images: LRUCache[Hashable, Unsubmitted] = LRUCache(KEPT_IMAGES)

    def of(self, key: Hashable) -> Unsubmitted:
        with self._lock:
            return self._images.setdefault(key, Unsubmitted())

    def forget(self, key: Hashable) -> None:
        with self._lock:
            self._images.pop(key, None)
