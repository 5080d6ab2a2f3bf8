"""A segment that frames the requested slices, for 3D Slicer, which cannot be told to go to a slice.

The frame lies just outside the image, in a margin of its own. So it hides no pixel, and no setting of the
editor can make it replace one.
"""

from collections.abc import Sequence

import numpy as np

from nextslice.arrays import Mask
from nextslice.images.image import Layout
from nextslice.images.slicing import planes

GUIDE = "Label the framed slices"
MARGIN_SHARE = 0.02


def framed(mask: Mask, layout: Layout, *, axis: int, slices: Sequence[int], value: int) -> tuple[Mask, Layout]:
    """Pad a mask with a margin, which holds `value` on `slices`. Returns it with its wider layout."""
    margins = np.array([0 if n == axis else max(1, round(MARGIN_SHARE * mask.shape[n])) for n in range(3)])
    frame = np.pad(np.zeros_like(mask), [(m, m) for m in margins], constant_values=value)
    wider = np.pad(mask, [(m, m) for m in margins])
    planes(wider, axis)[list(slices)] += planes(frame, axis)[list(slices)]
    grid = (layout.itk_grid or layout.grid).part(-margins, wider.shape)
    return wider, Layout(format="nrrd", grid=grid)
