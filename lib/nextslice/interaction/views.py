"""The views of a slice that SAM encodes. They come in a few sizes and places, so that a small pan needs no new one."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from nextslice.arrays import Array
from nextslice.images.region import Region

MIN_SIDE = 48
PLACES = 4
"""Views of one size begin at this many places within the length of their side."""


@dataclass(frozen=True)
class Picture:
    """One slice as a person sees it, with rows and columns as on screen."""

    key: str
    index: int
    look: tuple[float, ...]
    """What tells it from the same slice in another channel or window."""
    shape: tuple[int, int] = field(compare=False)
    read: Callable[[], Array] = field(compare=False)
    """Gives (C, H, W), from 0 for black to 1 for white."""


@dataclass(frozen=True)
class View:
    """A region of a picture."""

    picture: Picture
    region: Region

    @classmethod
    def around(cls, picture: Picture, wanted: Region) -> "View":
        """Return the smallest view that holds a region, as far as that is in the picture."""
        whole = Region.whole(picture.shape)
        wanted = wanted.overlap(whole) or whole
        middle = np.array([(each.start + each.stop) / 2 for each in wanted.pixels])
        halvings = math.floor(math.log2(max(1, max(picture.shape) / MIN_SIDE)))
        for side in (max(picture.shape) >> halving for halving in range(halvings, 0, -1)):
            sides = np.minimum(side, picture.shape)
            step = side // PLACES
            starts = np.rint((middle - sides / 2) / step).astype(int) * step
            top, left = starts.clip(0, picture.shape - sides).tolist()
            if (region := Region(top, top + int(sides[0]), left, left + int(sides[1]))).contains(wanted):
                return cls(picture, region)
        return cls(picture, whole)

    @property
    def side(self) -> int:
        return max(self.region.shape)

    def read(self) -> Array:
        return self.picture.read()[:, *self.region.pixels]

    def may_stand_for(self, other: "View", needed: Region) -> bool:
        """Return whether this shows the same slice and channel, holds a region, and is at most twice as coarse."""
        ours, theirs = ((each.picture.key, each.picture.index, each.picture.look[0]) for each in (self, other))
        return ours == theirs and self.region.contains(needed) and other.side <= self.side <= 2 * other.side + 1
