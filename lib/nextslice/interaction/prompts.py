"""What a person says about one class on one slice."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np
from scipy import ndimage
from skimage.draw import line

from nextslice.arrays import Array
from nextslice.images.region import Region

Kind = Literal["add", "remove", "box"]


@dataclass(frozen=True)
class Prompt:
    """A click or a scribble that adds or removes, or a box around a structure."""

    kind: Kind
    points: Array
    """Rows and columns: one for a click, all of a scribble, or a box's two corners."""

    @classmethod
    def along(cls, kind: Kind, corners: Array) -> "Prompt":
        """Make a scribble of every pixel on the line through some corners."""
        if kind == "box" or len(corners) == 1:
            return cls(kind, corners)
        return cls(kind, np.concatenate([np.stack(line(*start, *end), axis=1) for start, end in pairwise(corners)]))

    @property
    def adds(self) -> bool:
        return self.kind != "remove"

    @property
    def is_click(self) -> bool:
        return self.kind != "box" and len(self.points) == 1

    @property
    def pixels(self) -> tuple[Array, Array]:
        """The index of its points in a slice."""
        return self.points[:, 0], self.points[:, 1]

    @property
    def bounds(self) -> Region:
        top, left = self.points.min(axis=0).tolist()
        bottom, right = self.points.max(axis=0).tolist()
        return Region(top, bottom + 1, left, right + 1)

    def within(self, region: Region) -> "Prompt":
        """Return the same in the coordinates of a region that holds it."""
        return Prompt(self.kind, self.points - (region.first_start, region.second_start))


def islands_at(flags: Array, prompt: Prompt) -> Array:
    """Return flags for the islands that a prompt touches."""
    islands, count = ndimage.label(flags)
    is_touched = np.zeros(count + 1, bool)
    is_touched[islands[prompt.pixels]] = True
    return flags & is_touched[islands]
