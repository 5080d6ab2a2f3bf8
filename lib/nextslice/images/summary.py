"""What is learnt about an image when it is first read: its identity, intensities and thumbnails."""

import hashlib

import numpy as np
import PIL.Image
import scipy

from nextslice.arrays import Array, Floats
from nextslice.images.image import Image
from nextslice.images.intensity import Intensity
from nextslice.images.slicing import Slicing

THUMBNAIL_SIDE = 16
MAX_MASK_VALUES = 128
FEW_VALUES = 16
MIN_FLATNESS_OF_FEW, MIN_FLATNESS_OF_MANY = 0.6, 0.85
"""The share of a mask's drawn voxels that have the same value as their neighbour. A dark picture is quite flat too."""
MIN_BACKGROUND = 0.02
MIN_FILL = 0.25
"""The least share of its box that a typical numbered object fills. A grey value is scattered over a far larger one."""
MAX_OBJECTS = 2**20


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


def looks_like_mask(image: Image) -> bool:
    """Whether an image is whole numbers on a background of 0: a few that fill areas, or one for each object."""
    if len(image.voxels) not in (1, 3) or image.layout.format == "dicom":
        return False
    return _has_few_flat_values(image) or (len(image.voxels) == 1 and _has_numbered_objects(image.voxels[0]))


def _has_numbered_objects(voxels: Array) -> bool:
    middle = voxels[:, :, voxels.shape[2] // 2]
    drawn = middle != 0
    flat = drawn[1:] & (middle[1:] == middle[:-1])
    if not 0 < drawn.mean() <= 1 - MIN_BACKGROUND or flat.sum() < MIN_FLATNESS_OF_FEW * drawn.sum():
        return False
    if not 0 <= middle.min() <= middle.max() <= MAX_OBJECTS or (middle % 1).any():
        return False
    numbers = middle.astype(np.int32)
    sizes = np.bincount(numbers.ravel())
    fills = [
        sizes[number] / numbers[box].size for number, box in enumerate(scipy.ndimage.find_objects(numbers), 1) if box
    ]
    return len(fills) > FEW_VALUES and bool(np.quantile(fills, 0.2) >= MIN_FILL)


def _has_few_flat_values(image: Image) -> bool:
    if len(np.unique(image.voxels[0, ::5, ::5, image.voxels.shape[3] // 2])) > MAX_MASK_VALUES + 1:
        return False
    values: set[float] = set()
    drawn = flat = 0
    for plane in image.voxels.T:  # by slice, to need little memory for a CT
        grey = plane.max(axis=-1)
        if (inside := grey != 0).any():
            values.update(np.unique(grey[inside]).tolist())
            if len(values) > MAX_MASK_VALUES or not all(value > 0 and float(value).is_integer() for value in values):
                return False
            drawn += int(inside.sum())
            flat += int((inside[:, 1:] & (grey[:, 1:] == grey[:, :-1])).sum())
    least = 0 if len(values) == 1 else MIN_FLATNESS_OF_FEW if len(values) <= FEW_VALUES else MIN_FLATNESS_OF_MANY
    return 0 < drawn < image.voxels[0].size and flat >= least * drawn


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
