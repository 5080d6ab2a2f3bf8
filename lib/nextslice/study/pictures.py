"""A study's slices, as a person sees them."""

import numpy as np

from nextslice.arrays import Array
from nextslice.dataset.cases import Case
from nextslice.dataset.screen.pixels import Pixels
from nextslice.errors import UserError
from nextslice.interaction.views import Picture
from nextslice.study import Study


def pixels_of(study: Study, case: Case) -> Pixels:
    """Return a case's slices."""
    return Pixels(case.volume, study.voxels(case), case.display)


def picture_of(
    study: Study, case: Case, index: int, channel: int = 0, limits: tuple[float, float] | None = None
) -> Picture:
    """Return a slice as a person sees it, for clicks. Its pixels are read only when they are needed."""
    if not 0 <= channel < case.volume.channels or (limits and limits[0] >= limits[1]):
        raise UserError(f"{case.name} has no such channel or window.")

    def read() -> Array:
        return np.moveaxis(np.atleast_3d(pixels_of(study, case).brightness(index, channel, limits)), -1, 0)

    return Picture(case.volume.key, index, (channel, *(limits or ())), case.volume.slicing.shape[::-1], read)
