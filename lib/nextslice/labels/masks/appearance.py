"""What a case's own image says about a structure, given some labelled slices. It needs no model and no training.

All arrays are on a `Window`'s grid. Images are (slices, channels, rows, columns).
"""

from collections.abc import Mapping
from itertools import product

import numpy as np
import scipy

from nextslice.arrays import Array, Floats
from nextslice.images.region import Region
from nextslice.labels.masks.between import signed_depth
from nextslice.labels.masks.window import DEPTH

PATCH = 0.2
"""Half the side of the patches that are compared, in radii."""
SEARCH_STEPS = 3
"""A patch is looked for at this many places in each direction."""
TOLERANCE = 0.2
"""A patch whose difference is larger than the best one's by this share counts 1/e as much."""
BAND = 0.3
"""Shades are learnt within this distance of a labelled contour, in radii."""
BLURS = (0.03, 0.1)
SHADES = 16


def standardised(image: Array) -> Floats:
    """Scale each channel by its own values in the window, so that no unit and no outlier matters."""
    values = np.nan_to_num(image.astype(float), posinf=0, neginf=0)
    low, high = np.percentile(values[..., ::2, ::2], [1, 99], axis=(0, 2, 3), keepdims=True)
    values = values.clip(low, high) - low
    spread = values.std(axis=(0, 2, 3), keepdims=True)
    return (values / np.where(spread > 0, spread, 1)).astype(np.float32)


def resemblance(image: Floats) -> float:
    """Return the correlation of each slice with the next, or 0 if there is none."""
    centred = image - image.mean(axis=(2, 3), keepdims=True)
    return max(0.0, float(np.mean(centred[1:] * centred[:-1]) / max(1e-12, np.mean(np.square(centred)))))


def tracked(image: Floats, depth: Floats, path: range, steps: Floats, search: float) -> Floats:
    """Follow a contour from the first slice of `path` through the others, and return its depths on all of them.

    Each pixel takes the depth of the pixels on the slice before whose surroundings look most like its own.

    Args:
        search: How far the contour may move from one slice to the next, in radii.
    """
    reach = np.maximum(1, np.rint(search / steps[1:])).astype(int)
    offsets = [_offsets(far) for far in reach]
    patch = np.maximum(3, 2 * (PATCH / steps[1:]).astype(int) + 1)
    margins = [(far, far) for far in reach]
    depths = np.full((len(path), *depth.shape), -DEPTH, np.float32)
    depths[0] = depth
    for number in range(1, len(path)):
        if not (near := depths[number - 1] > -0.9 * DEPTH).any():
            break
        region = Region.around(near)
        places = [
            (slice(*np.add(region[:2], reach[0] + down)), slice(*np.add(region[2:], reach[1] + across)))
            for down, across in product(*offsets)
        ]
        before = np.pad(image[path[number - 1]], [(0, 0), *margins], "edge")
        known = np.pad(depths[number - 1], margins, "edge")
        now = image[path[number]][:, *region.pixels]
        differences = np.stack([np.square(before[:, *place] - now).mean(axis=0) for place in places])
        differences = scipy.ndimage.uniform_filter(differences, (1, *patch))
        least = differences.min(axis=0)
        weights = np.exp((least - differences) / (TOLERANCE * np.abs(least) + 1e-3))
        votes = np.stack([known[place] for place in places])
        depths[number][region.pixels] = (weights * votes).sum(axis=0) / weights.sum(axis=0)
        wider = region.widened(int(reach.max()), depth.shape).pixels
        depths[number][wider] = _sharpened(depths[number][wider], steps[1:])
    return depths


def _offsets(far: int) -> list[int]:
    """Small moves are the most common, so the places lie densest there."""
    one_way = np.unique(np.rint(np.geomspace(1, far, SEARCH_STEPS)).astype(int)).tolist()
    return [0, *one_way, *(-each for each in one_way)]


def _sharpened(votes: Floats, steps: Floats) -> Floats:
    """Make distances of the votes again, or they would blur from slice to slice. The contour keeps its place."""
    inside = votes > 0
    if inside.all() or not inside.any():
        return votes
    depth = signed_depth(inside, steps).clip(-DEPTH, DEPTH)
    half = steps.min() / 2
    return np.where(np.abs(depth) < 2 * half, votes.clip(depth - half, depth + half), depth)


def likeness(image: Floats, labelled: Mapping[int, Floats], steps: Floats) -> Floats:
    """Return how far each voxel's shade speaks for the structure, from -1 to 1.

    It is near 0 throughout where shades do not tell the inside of the labelled contours from their outside.
    """
    indices = list(labelled)
    depths = np.stack([labelled[index] for index in indices])
    is_near = np.abs(depths) < min(0.99 * DEPTH, max(BAND, 1.5 * steps[1:].max()))
    is_inside = depths[is_near] > 0
    total = np.zeros((len(image), *image.shape[2:]), np.float32)
    if is_inside.all() or not is_inside.any():
        return total
    contrasts = []
    for channel, blur in product(range(image.shape[1]), BLURS):
        blurred = scipy.ndimage.gaussian_filter(image[:, channel], (0, *np.maximum(0.5, blur / steps[1:])))
        samples = blurred[indices][is_near]
        edges = np.quantile(samples, np.linspace(0, 1, SHADES + 1)[1:-1])
        shades = np.digitize(samples, edges)
        inside = np.bincount(shades[is_inside], minlength=SHADES) / is_inside.sum()
        outside = np.bincount(shades[~is_inside], minlength=SHADES) / (~is_inside).sum()
        contrasts.append(np.abs(inside - outside).sum() / 2)
        verdicts = (inside - outside) / np.maximum(inside + outside, 1e-9)
        total += (contrasts[-1] ** 4 * verdicts).astype(np.float32)[np.digitize(blurred, edges)]
    # The channel and the blur that tell most have most say.
    total *= np.float32(max(contrasts) ** 2 / max(1e-9, np.sum(np.power(contrasts, 4))))
    return scipy.ndimage.gaussian_filter(total, (0, *(BLURS[0] / steps[1:])))
