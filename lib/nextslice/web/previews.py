"""Small pictures of one slice, in its true proportions, with what the model or a person made of it."""

from typing import Literal

import numpy as np
from PIL import Image
from scipy import ndimage, special

from nextslice.arrays import Array, Floats
from nextslice.dataset.cases import Case, Volume
from nextslice.errors import ConflictError, NotFoundError
from nextslice.study.study import Study
from nextslice.web import stack
from nextslice.web.pixels import Pixels

SIDE = 320
LABEL, MODEL = (77, 228, 121), (255, 110, 199)
GLOW_ON_GREY, GLOW_ON_COLOUR = (255, 176, 32), (0, 210, 255)
"""Tissue is itself orange."""

Kind = Literal["image", "uncertainty", "disagreement", "draft", "cam", "coarse", "standard", "fine"]


def preview(study: Study, case: Case, pixels: Pixels, index: int, kind: Kind) -> Array:
    """(rows, columns, 3) bytes."""
    volume, predictor, labels = case.volume, study.learner.predictor, study.store.labels
    canvas, known = _Canvas(volume, pixels.shades(index)), labels.label_index.of(volume.key)
    if kind in ("uncertainty", "disagreement"):
        if predictor is None:
            raise ConflictError("There is no model yet.")
        p = stack.turned(predictor.probabilities(volume, pixels.voxels, index))
        if kind == "uncertainty":
            canvas.glow((special.entr(p).sum(axis=0) / np.log(2)) ** 2)
        else:
            canvas.outline(np.argmax([canvas.smooth(plane) for plane in p], axis=0), MODEL)
    elif kind not in ("image", "draft"):
        canvas.glow(stack.pictures(volume, study.deal_maps.of_kind(kind, predictor, case.read()))[0])
    if kind in ("disagreement", "draft"):
        if not (layers := (known.drafts if kind == "draft" else known.confirmed).get(index)):
            raise NotFoundError(f"Slice {index} of {case.name} has no {'draft' if kind == 'draft' else 'label'}.")
        canvas.outline(canvas.blocky(stack.turned(volume.slicing.upright(labels.plane(volume, index, layers)))), LABEL)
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

    def outline(self, mask: Array, colour: tuple[int, int, int]) -> None:
        """Each class's own, two pixels wide."""
        self.colours[ndimage.maximum_filter(mask, 3) != ndimage.minimum_filter(mask, 3, mode="constant")] = colour
