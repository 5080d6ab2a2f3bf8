"""The size of an image's pixels, as far as its file says."""

import math
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from nextslice.arrays import Floats
from nextslice.dataset.cases import Case, Volume
from nextslice.dataset.screen.stack import is_photograph
from nextslice.images.formats import tiff
from nextslice.images.image import LOOP_STEP
from nextslice.labels.standing import voxel_ml

Unit = Literal["mm", "um", "px"]
MICROSCOPIC_MM = 0.02
"""Images with smaller pixels are measured in micrometres."""


@dataclass(frozen=True)
class Scale:
    """A voxel's sides along the file's three axes, in `unit`."""

    unit: Unit
    spacing: Floats

    @classmethod
    def of(cls, volume: Volume, case: Case | None) -> Self:
        """`case` is None if the image has gone."""
        spacing_mm = _spacing_mm(volume, case)
        if spacing_mm is None:
            return cls("px", np.ones(3))
        if np.delete(spacing_mm, volume.axis).max() < MICROSCOPIC_MM:
            return cls("um", 1000 * spacing_mm)
        return cls("mm", spacing_mm)


def is_clip(volume: Volume) -> bool:
    """Return whether a volume's slices are frames in time, with no distance between them."""
    slicing = volume.slicing
    has_loop_step = math.isclose(slicing.step_mm, LOOP_STEP * max(slicing.spacing_mm), rel_tol=1e-3)
    return volume.slices > 1 and has_loop_step and voxel_ml(volume.layout) is None


def _spacing_mm(volume: Volume, case: Case | None) -> Floats | None:
    layout = volume.layout
    spacing = np.array(layout.grid.spacing_mm, float)
    if voxel_ml(layout) or not is_photograph(volume):
        return spacing
    if layout.format == "dicom":  # a side of exactly 1 stands in for one that the header does not give
        return None if 1 in volume.slicing.spacing_mm else spacing
    # A TIFF of one plane is read as a plain picture, so its pixel size is not on its grid.
    is_flat = volume.slices == 1 or is_clip(volume)
    if is_flat and case and case.is_current and case.source.paths[0].suffix.lower() in (".tif", ".tiff"):
        found = tiff.spacing_of(case.source.paths[0], case.source.part)
        return np.array([*found[:2], 1]) if found else None
    return None
