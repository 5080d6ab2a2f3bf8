"""Small pictures of one slice, in its true proportions, with what the model or a person made of it."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageColor
from scipy import ndimage, special

from nextslice.arrays import Array, Floats
from nextslice.dataset.cases import Case, Volume
from nextslice.dataset.screen import stack
from nextslice.dataset.screen.pixels import Pixels
from nextslice.errors import NotFoundError
from nextslice.images.slicing import turned
from nextslice.labels.image_ref import ImageRef
from nextslice.study import Study

SIDE = 320
GLOW_ON_GREY, GLOW_ON_COLOUR = (255, 176, 32), (0, 210, 255)
"""Tissue is itself orange."""


def preview(study: Study, case: Case, index: int, kind: str, version: int | None = None) -> Array:
    """Return a slice as (rows, columns, 3) bytes.

    Args:
        kind: `image`, `uncertainty`, `prediction`, `label`, `draft`, or one of the method's overlays.
        version: For `label`, the version to show in place of the current one.
    """
    volume = case.volume
    canvas = _Canvas(volume, Pixels(volume, study.voxels(case), case.display).shades(index))
    if kind in ("uncertainty", "prediction"):
        p = turned(study.probabilities(case, index))
        if kind == "uncertainty":
            canvas.glow((special.entr(p).sum(axis=0) / np.log(2)) ** 2)
        else:
            colours = [each.colour for each in study.classes.classes]
            # Classes may have been merged since the model was trained.
            canvas.outline(np.argmax([canvas.smooth(plane) for plane in p], axis=0), colours * len(p))
    elif kind not in ("image", "label", "draft"):
        canvas.glow(stack.pictures(volume, study.overlay(kind, case))[0])
    if kind == "draft":
        if not (draft := study.labels_of(volume.key).drafts.get(index)):
            raise NotFoundError(f"Slice {index} of {case.name} has no draft.")
        version = draft[-1].id
    if kind in ("label", "draft"):
        shown = study.slice_label(ImageRef(case.name, volume, case), index, version)
        canvas.outline(canvas.blocky(stack.as_pictures(volume, shown.mask)), [c.colour for c in shown.classes.classes])
    return canvas.colours.round().astype(np.uint8)


class _Canvas:
    def __init__(self, volume: Volume, shades: Array) -> None:
        extent_mm = np.multiply(volume.slicing.shape, volume.slicing.spacing_mm)
        width, height = (max(1, round(SIDE * side / extent_mm.max())) for side in extent_mm)
        self._size, self._glow = (width, height), GLOW_ON_COLOUR if shades.ndim == 3 else GLOW_ON_GREY
        picture = Image.fromarray(shades).resize(self._size, Image.Resampling.BILINEAR)
        self.colours = np.asarray(picture.convert("RGB")).astype(np.float32)

    def smooth(self, values: Floats) -> Floats:
        return np.asarray(Image.fromarray(values.astype(np.float32)).resize(self._size, Image.Resampling.BILINEAR))

    def blocky(self, mask: Array) -> Array:
        return np.asarray(Image.fromarray(np.ascontiguousarray(mask)).resize(self._size, Image.Resampling.NEAREST))

    def glow(self, strength: Floats) -> None:
        self.colours += 0.8 * self.smooth(strength).clip(0, 1)[..., None] * (self._glow - self.colours)

    def outline(self, mask: Array, colours: Sequence[str]) -> None:
        """Draw round each class of a mask, two pixels wide."""
        highest = ndimage.maximum_filter(mask, 3)
        rim = highest != ndimage.minimum_filter(mask, 3, mode="constant")
        self.colours[rim] = np.array([ImageColor.getrgb(colour) for colour in colours])[highest[rim] - 1]
