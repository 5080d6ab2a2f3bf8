"""The common grid and normalisation that a pool's slices are brought to, derived from the pool."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from nextslice.arrays import Array
from nextslice.images.intensity import Intensity, Values
from nextslice.images.slicing import Slicing
from nextslice.model.networks.devices import CPU, to_device

SIZE_STEP = 16
"""Four poolings halve a size without remainder."""
MIN_SIZE = 32
MIN_WINDOW, WINDOW_STEP = 128, 32
AIR_HU = (-3100, -700)
"""A CT's darkest values are air, or the scanner's filler outside its field of view."""
SOFT_TISSUE_HU = 400
IMAGENET_SCALE = tuple(
    Intensity(low=0.0, high=255.0, mean=255 * mean, std=255 * std)
    for mean, std in zip((0.485, 0.456, 0.406), (0.229, 0.224, 0.225), strict=True)
)


@dataclass(frozen=True)
class Box:
    """The part of the common grid that a slice covers. The rest is padding."""

    top: int
    left: int
    height: int
    width: int

    def crop(self, canvas: Values) -> Values:
        return canvas[..., self.top : self.top + self.height, self.left : self.left + self.width]

    def window(self, size: Sequence[int]) -> "Box":
        """Return the part of a grid that a network must see for this box: all of it, unless much is padding."""
        height, width = (
            min(whole, max(MIN_WINDOW, math.ceil(own / WINDOW_STEP) * WINDOW_STEP))
            for own, whole in zip((self.height, self.width), size, strict=True)
        )
        if math.prod(size) <= max(2 * height * width, 4 * MIN_WINDOW**2):
            height, width = size
        return Box((size[0] - height) // 2, (size[1] - width) // 2, height, width)

    def within(self, window: "Box") -> "Box":
        return Box(self.top - window.top, self.left - window.left, self.height, self.width)


def by_window(boxes: Sequence[Box], size: Sequence[int]) -> dict[Box, list[int]]:
    """Group the numbers of slices by their windows."""
    windows = {box: box.window(size) for box in set(boxes)}
    groups = defaultdict(list)
    for row, box in enumerate(boxes):
        groups[windows[box]].append(row)
    return groups


@dataclass(frozen=True)
class Plan:
    """The size, spacing and normalisation of a network's input."""

    size: tuple[int, int]
    spacing_mm: tuple[float, float]
    channels: int
    intensity: tuple[Intensity, ...] | None
    """One scale for the pool where values mean the same in every image (CT, colour); else each volume's own."""
    stretch: bool = False
    """Every slice fills the grid, whatever its size. That suits frames, whose pixels have no spacing."""

    @classmethod
    def of(
        cls,
        slicings: Sequence[Slicing],
        intensities: Sequence[Sequence[Intensity]],
        *,
        max_size: int,
        zoom: float = 1,
        has_scans: bool = False,
    ) -> Self:
        """Median spacing over `zoom`, coarsened until nine slices in ten fit into `max_size` pixels a side.

        With `has_scans`, three channels are sequences or stains, and never red, green and blue.
        """
        spacing = np.median([slicing.spacing_mm for slicing in slicings], axis=0) / zoom
        extents_mm = [np.multiply(slicing.shape, slicing.spacing_mm) for slicing in slicings]
        extent_mm = np.quantile(extents_mm, 0.9, axis=0, method="higher")
        largest = max(MIN_SIZE, max_size // SIZE_STEP * SIZE_STEP)
        spacing *= max(1, (extent_mm / spacing).max() / largest)
        rows, columns = (max(MIN_SIZE, math.ceil(round(n) / SIZE_STEP) * SIZE_STEP) for n in extent_mm / spacing)
        return cls(
            size=(rows, columns),
            spacing_mm=(float(spacing[0]), float(spacing[1])),
            channels=max(map(len, intensities)),
            intensity=_shared_intensity(intensities, has_scans),
        )

    @classmethod
    def of_frames(cls, intensities: Sequence[Sequence[Intensity]], *, side: int, has_scans: bool = False) -> Self:
        """8-bit photographs get the scale that ImageNet weights expect."""
        channels = max(map(len, intensities))
        is_8_bit = all(c.low >= 0 and c.high <= 255 for own in intensities for c in own)
        shared = IMAGENET_SCALE if is_8_bit and channels == len(IMAGENET_SCALE) and not has_scans else None
        return cls(size=(side, side), spacing_mm=(1.0, 1.0), channels=channels, intensity=shared, stretch=True)

    def resembles(self, other: "Plan") -> bool:
        """Whether a model on this plan may stay on it, although the pool now suggests `other`."""
        ratios = np.divide(self.size + self.spacing_mm, other.size + other.spacing_mm)
        same_kind = self.channels == other.channels and (self.intensity is None) == (other.intensity is None)
        same_scale = all(map(Intensity.resembles, self.intensity or (), other.intensity or ()))
        return same_kind and same_scale and bool((np.abs(np.log(ratios)) < math.log(1.2)).all())

    def box(self, slicing: Slicing) -> Box:
        """Centred at the plan's spacing. A slice too large for that is shrunk, never cut."""
        if self.stretch:
            return Box(0, 0, *self.size)
        pixels = np.multiply(slicing.shape, slicing.spacing_mm) / self.spacing_mm
        pixels /= max(1, (pixels / self.size).max())
        height, width = (max(1, round(n)) for n in pixels)
        return Box((self.size[0] - height) // 2, (self.size[1] - width) // 2, height, width)

    def resample(self, slices: Tensor, box: Box) -> Tensor:
        """Bring (N, C, rows, columns) onto the common grid, padded with zeros."""
        canvas = slices.new_zeros(*slices.shape[:2], *self.size)
        box.crop(canvas)[:] = functional.interpolate(slices, (box.height, box.width), mode="bilinear", antialias=True)
        return canvas

    def brightness(self, images: Tensor) -> Tensor:
        """Undo the normalisation of (N, C, H, W), so that black is 0 and white is 1."""
        if self.intensity is None:
            low, high = images.amin((2, 3), keepdim=True), images.amax((2, 3), keepdim=True)
            return (images - low) / (high - low).clamp(min=1e-6)
        scales = images.new_tensor([[c.low, c.high, c.mean, c.std] for c in self.intensity])
        low, high, mean, std = scales.T[:, :, None, None]
        return (images * std + mean - low) / (high - low)

    def prepare(self, slices: Array, own: Sequence[Intensity], box: Box, device: torch.device = CPU) -> Tensor:
        """Raw (N, C, rows, columns) to the network's input. Grey is repeated in a colour pool."""
        raw = to_device(torch.from_numpy(slices.astype(np.float32)), device).unbind(dim=1)
        pairs = islice(zip(cycle(self.intensity or own), cycle(raw)), self.channels)
        return self.resample(torch.stack([scale.standardised(c.nan_to_num(scale.low)) for scale, c in pairs], 1), box)


def is_ct(intensities: Sequence[Sequence[Intensity]]) -> bool:
    """Whether a pool is in Hounsfield units: half of it shows air, and the rest could be CT that is cropped."""
    if any(len(own) != 1 for own in intensities):
        return False
    grey = [own[0] for own in intensities]
    # Filler may lie far below air. A phase image, which does too, reaches as far above 0.
    shows_air = [each.low <= AIR_HU[1] and (each.low >= AIR_HU[0] or each.high < -0.9 * each.low) for each in grey]
    is_cropped = [AIR_HU[1] < each.low < -20 or (each.low > 0 and each.high < SOFT_TISSUE_HU) for each in grey]
    return 2 * sum(shows_air) >= len(grey) and bool(np.logical_or(shows_air, is_cropped).all())


def _is_colour(intensities: Sequence[Sequence[Intensity]]) -> bool:
    """Whether photographs are in 8-bit colour. Three equal channels are a grey image that was saved as RGB."""
    is_rgb = all(len(own) == 3 and all(c.low >= 0 and 1 < c.high <= 255 for c in own) for own in intensities)
    return is_rgb and any(len(set(own)) > 1 for own in intensities)


def _shared_intensity(intensities: Sequence[Sequence[Intensity]], has_scans: bool) -> tuple[Intensity, ...] | None:
    ct = is_ct(intensities)
    if not ct and (has_scans or not _is_colour(intensities)):
        return None
    return tuple(  # filler below air is clipped away, so it must not count towards a CT's mean and deviation
        Intensity(
            low=-1024.0 if ct else 0.0,
            high=max(own.high for own in channel) if ct else 255.0,
            mean=float(np.mean([max(own.mean, -1024) for own in channel])),
            std=float(np.median([min(own.std, (own.high + 1024) / 2) if ct else own.std for own in channel])),
        )
        for channel in zip(*intensities, strict=True)
    )
