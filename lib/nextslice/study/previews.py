"""Small pictures of one slice, in its true proportions, with what the model or a person made of it."""

from typing import Literal

import numpy as np
from PIL import Image, ImageColor
from scipy import ndimage, special

from nextslice.arrays import Array, Floats, Mask
from nextslice.dataset.cases import Case, Volume
from nextslice.dataset.screen import stack
from nextslice.errors import NotFoundError
from nextslice.images.region import Region
from nextslice.images.slicing import turned
from nextslice.labels.events import MaskEvent
from nextslice.labels.image_ref import ImageRef
from nextslice.study.images import StudyImages
from nextslice.study.labels import StudyLabels
from nextslice.study.masks import Masks
from nextslice.study.model import Shown, StudyModel

SIDE = 320
LARGE_SIDE = 1024
OUTLINED = ("shown", "prediction", "label", "draft")
Under = Literal["uncertainty", "prediction"]
GLOW_ON_GREY = (255, 176, 32)
GLOW_ON_COLOUR = (0, 210, 255)
"""Tissue is itself orange."""
FILL_OPACITY = 0.4
BRIGHTNESS_OUTSIDE = 0.35


class Previews:
    """Draws the pictures on the dashboard and beside second readings."""

    def __init__(self, images: StudyImages, labels: StudyLabels, masks: Masks, model: StudyModel) -> None:
        self._images = images
        self._labels = labels
        self._masks = masks
        self._model = model

    def picture(
        self,
        case: Case,
        index: int,
        kind: str,
        version: int | None = None,
        *,
        under: Under | None = None,
        within: int | None = None,
        person: str | None = None,
        side: int = SIDE,
    ) -> Array:
        """Return a slice as (rows, columns, 3) bytes.

        Args:
            kind: `image`; `shown`, with the mask that an editor would show; `prediction`, the model's alone;
                `uncertainty`; `label`; `draft`; or one of the method's overlays.
            version: For `label`, the version to show in place of the current one.
            under: What to paint below the outlines: the model's uncertainty, or its prediction as a fill.
            within: A version. If it answers for a box only, the rest of the slice is dimmed and has no outline.
        """
        volume = case.volume
        canvas = _Canvas(volume, self._images.pixels(case).shades(index), side)
        region = None if within is None else self._region(case, index, within)
        if "uncertainty" in (kind, under):
            chances = turned(self._model.probabilities(case, index))
            canvas.glow((special.entr(chances).sum(axis=0) / np.log(2)) ** 2)
        if under == "prediction":
            canvas.fill(self._model.predict_slice(case, index))
        if kind in OUTLINED:
            canvas.outline(self._mask(case, index, kind, version, person), region)
        elif kind not in ("image", "uncertainty"):
            canvas.glow(stack.pictures(volume, self._model.overlay(kind, case))[0])
        if region:
            canvas.dim_outside(region)
        return canvas.colours.round().astype(np.uint8)

    def _region(self, case: Case, index: int, version: int) -> Region | None:
        event = self._labels.of(case.volume.key).event(version)
        if not isinstance(event, MaskEvent) or index not in event.entries:
            raise NotFoundError(f"Version {version} says nothing about slice {index}.")
        return event.entries[index].region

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
    def __init__(self, volume: Volume, shades: Array, side: int) -> None:
        extent_mm = np.multiply(volume.slicing.shape, volume.slicing.spacing_mm)
        width, height = (max(1, round(side * length / extent_mm.max())) for length in extent_mm)
        self._volume = volume
        self._size = (width, height)
        self._glow = GLOW_ON_COLOUR if shades.ndim == 3 else GLOW_ON_GREY
        picture = Image.fromarray(shades).resize(self._size, Image.Resampling.BILINEAR)
        self.colours = np.asarray(picture.convert("RGB")).astype(np.float32)

    def glow(self, strength: Floats) -> None:
        smooth = Image.fromarray(strength.astype(np.float32)).resize(self._size, Image.Resampling.BILINEAR)
        self.colours += 0.8 * np.asarray(smooth).clip(0, 1)[..., None] * (self._glow - self.colours)

    def fill(self, shown: Shown) -> None:
        mask = self._resized(shown.mask)
        inside = mask > 0
        self.colours[inside] += FILL_OPACITY * (_palette(shown)[mask[inside] - 1] - self.colours[inside])

    def outline(self, shown: Shown, region: Region | None) -> None:
        """Draw round each class of a mask, two pixels wide."""
        mask = self._resized(shown.mask)
        if region:
            mask = mask * self._inside(region)
        highest = ndimage.maximum_filter(mask, 3)
        rim = highest != ndimage.minimum_filter(mask, 3, mode="constant")
        self.colours[rim] = _palette(shown)[highest[rim] - 1]

    def dim_outside(self, region: Region) -> None:
        """The box also gets a white edge, as dimming does not show on a dark image."""
        inside = self._inside(region)
        self.colours[~inside] *= BRIGHTNESS_OUTSIDE
        self.colours[ndimage.binary_dilation(inside) & ~inside] = 255

    def _inside(self, region: Region) -> Array:
        plane = np.zeros(self._volume.plane_shape, np.uint8)
        plane[region.pixels] = 1
        return self._resized(plane) > 0

    def _resized(self, plane: Mask) -> Mask:
        """Bring a slice's mask from the file's own axes onto the canvas."""
        picture = stack.as_pictures(self._volume, plane.reshape(self._volume.plane_shape))
        return np.asarray(Image.fromarray(np.ascontiguousarray(picture)).resize(self._size, Image.Resampling.NEAREST))


def _palette(shown: Shown) -> Array:
    return np.array([ImageColor.getrgb(each.colour) for each in shown.classes.classes])
