"""Small pictures of one slice, in its true proportions, with what the model or a person made of it."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageColor
from scipy import ndimage, special

from nextslice.arrays import Array, Floats
from nextslice.dataset.cases import Case, Volume
from nextslice.dataset.screen import stack
from nextslice.errors import NotFoundError
from nextslice.images.slicing import turned
from nextslice.labels.image_ref import ImageRef
from nextslice.study.images import StudyImages
from nextslice.study.labels import StudyLabels
from nextslice.study.masks import Masks
from nextslice.study.model import Shown, StudyModel

SIDE = 320
OUTLINED = ("shown", "prediction", "label", "draft")
GLOW_ON_GREY = (255, 176, 32)
GLOW_ON_COLOUR = (0, 210, 255)
"""Tissue is itself orange."""


class Previews:
    """Draws the pictures on the dashboard and beside second readings."""

    def __init__(self, images: StudyImages, labels: StudyLabels, masks: Masks, model: StudyModel) -> None:
        self._images = images
        self._labels = labels
        self._masks = masks
        self._model = model

    def picture(
        self, case: Case, index: int, kind: str, version: int | None = None, *, person: str | None = None
    ) -> Array:
        """Return a slice as (rows, columns, 3) bytes.

        Args:
            kind: `image`; `shown`, with the mask that an editor would show; `prediction`, the model's alone;
                `uncertainty`; `label`; `draft`; or one of the method's overlays.
            version: For `label`, the version to show in place of the current one.
        """
        volume = case.volume
        canvas = _Canvas(volume, self._images.pixels(case).shades(index))
        if kind == "uncertainty":
            chances = turned(self._model.probabilities(case, index))
            canvas.glow((special.entr(chances).sum(axis=0) / np.log(2)) ** 2)
        elif kind in OUTLINED:
            shown = self._mask(case, index, kind, version, person)
            picture = stack.as_pictures(volume, shown.mask.reshape(volume.plane_shape))
            canvas.outline(canvas.blocky(picture), [each.colour for each in shown.classes.classes])
        elif kind != "image":
            canvas.glow(stack.pictures(volume, self._model.overlay(kind, case))[0])
        return canvas.colours.round().astype(np.uint8)

    def _mask(self, case: Case, index: int, kind: str, version: int | None, person: str | None) -> Shown:
        ref = ImageRef(case.name, case.volume, case)
        if kind == "shown":
            return self._masks.of_slices(ref, index, index + 1, person=person)
        if kind == "prediction":
            return self._model.predict_slice(case, index)
        if kind == "draft":
            if not (draft := self._labels.of(case.volume.key).drafts.get(index)):
                raise NotFoundError(f"Slice {index} of {case.name} has no draft.")
            version = draft[-1].id
        return self._masks.slice_label(ref, index, version, person=person)


class _Canvas:
    def __init__(self, volume: Volume, shades: Array) -> None:
        extent_mm = np.multiply(volume.slicing.shape, volume.slicing.spacing_mm)
        width, height = (max(1, round(SIDE * side / extent_mm.max())) for side in extent_mm)
        self._size = (width, height)
        self._glow = GLOW_ON_COLOUR if shades.ndim == 3 else GLOW_ON_GREY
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
