"""What is learnt about an image when it is first read: its identity, intensities and thumbnails."""

import hashlib

import numpy as np
import PIL.Image
from pydantic import BaseModel

from nextslice.arrays import Array, Floats
from nextslice.images.image import Image
from nextslice.images.slicing import Slicing

THUMBNAIL_SIDE = 16
SAMPLED_VOXELS = 2**20


class Intensity(BaseModel, frozen=True):
    """One channel's 0.5th and 99.5th percentiles, and its mean and deviation once clipped to them."""

    low: float
    high: float
    mean: float
    std: float

    def normalise(self, voxels: Array) -> Floats:
        """NaN voxels, which mean "no signal", become the darkest value."""
        clipped = np.clip(np.nan_to_num(voxels.astype(np.float32), nan=self.low), self.low, self.high)
        return (clipped - np.float32(self.mean)) / np.float32(self.std)


def content_key(image: Image) -> str:
    """A hash of voxels and geometry that ignores file name, format and data type.

    Stored labels are bound to this value, so its definition is part of the state format.
    """
    micrometres = np.rint(image.layout.grid.matrix[:3] * 1000).astype("<i8")
    digest = hashlib.sha256(np.array(image.voxels.shape, "<i8").tobytes() + micrometres.tobytes())
    for channel in image.voxels:
        for plane in channel.T:
            values = plane.astype("<f4") + np.float32(0)  # the sum turns -0.0 into 0.0
            values[np.isnan(values)] = np.nan
            digest.update(values.tobytes())
    return digest.hexdigest()[:32]


def intensities(image: Image) -> tuple[Intensity, ...]:
    return tuple(_intensity(channel) for channel in image.voxels)


def thumbnails(image: Image, axis: int, intensity: tuple[Intensity, ...]) -> Floats:
    """Features that need no labels: each slice, normalised and shrunk, as one row."""
    rows = []
    for channels in Slicing.of(image.layout.grid, axis).stack(image.voxels):
        grey = np.mean([scale.normalise(plane) for scale, plane in zip(intensity, channels, strict=True)], axis=0)
        small = PIL.Image.fromarray(grey).resize((THUMBNAIL_SIDE,) * 2, PIL.Image.Resampling.BOX)
        rows.append(np.asarray(small).ravel())
    return np.array(rows, np.float16)


def _intensity(channel: Array) -> Intensity:
    step = int(np.ceil((channel.size / SAMPLED_VOXELS) ** (1 / 3)))
    sample = channel[::step, ::step, ::step].astype(np.float64).ravel()
    sample = sample[np.abs(sample) < 1e37]  # finite, also as float32
    if not sample.size:
        return Intensity(low=0, high=0, mean=0, std=1)
    low, high = np.percentile(sample, [0.5, 99.5])
    if low == high:  # a small object in a constant field must not be clipped away
        low, high = sample.min(), sample.max()
    clipped = sample.clip(low, high)
    return Intensity(low=low, high=high, mean=clipped.mean(), std=clipped.std() if high > low else 1)
