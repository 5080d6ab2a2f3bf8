"""What is learnt about an image when it is first read: its identity, intensities and thumbnails."""

import hashlib

import numpy as np
import PIL.Image

from nextslice.arrays import Floats
from nextslice.images.image import Image
from nextslice.images.intensity import Intensity
from nextslice.images.slicing import Slicing

THUMBNAIL_SIDE = 16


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
    return tuple(Intensity.of(channel) for channel in image.voxels)


def thumbnails(image: Image, axis: int, intensity: tuple[Intensity, ...]) -> Floats:
    """Features that need no labels: each slice, normalised and shrunk, as one row."""
    rows = []
    for channels in Slicing.of(image.layout.grid, axis).stack(image.voxels):
        grey = np.mean([scale.normalise(plane) for scale, plane in zip(intensity, channels, strict=True)], axis=0)
        small = PIL.Image.fromarray(grey).resize((THUMBNAIL_SIDE,) * 2, PIL.Image.Resampling.BOX)
        rows.append(np.asarray(small).ravel())
    return np.array(rows, np.float16)
