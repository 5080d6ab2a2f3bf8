"""Keeping a volume's mask in little memory."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nextslice.arrays import Mask
from nextslice.images.slicing import planes


@dataclass(frozen=True)
class CroppedMask:
    """A volume's mask without its blank margins, which are most of a CT."""

    shape: tuple[int, ...]
    box: tuple[slice, ...]
    pixels: Mask

    @classmethod
    def of(cls, mask: Mask) -> Self:
        across = mask.max(axis=2)
        spans = map(np.flatnonzero, (across.max(axis=1), across.max(axis=0), mask.max(axis=(0, 1))))
        box = tuple(slice(span[0], span[-1] + 1) if len(span) else slice(0, 0) for span in spans)
        return cls(mask.shape, box, mask[box].copy("F"))

    def whole(self) -> Mask:
        mask = np.zeros(self.shape, np.uint8, order="F")
        mask[self.box] = self.pixels
        return mask

    def plane(self, axis: int, index: int) -> Mask:
        plane, span = np.zeros(np.delete(self.shape, axis), np.uint8), self.box[axis]
        if span.start <= index < span.stop:
            plane[self.box[:axis] + self.box[axis + 1 :]] = planes(self.pixels, axis)[index - span.start]
        return plane
