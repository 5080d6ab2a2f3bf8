"""One structure's shape on the slices that nobody has labelled, from all that is known of it.

Four sources are joined: the model's prediction, moved towards the labels; interpolation between the labelled slices;
their contours, tracked through the image; and the shades that they show to belong to the structure.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import scipy

from nextslice.arrays import Array, Floats
from nextslice.labels.masks import appearance
from nextslice.labels.masks.between import sections_between, sections_to_end, with_area
from nextslice.labels.masks.neighbours import REACH, TOUCHING, towards_labels
from nextslice.labels.masks.window import DEPTH, Block, Window

TRACKING = 0.5
"""The share of tracking, against interpolation. It is less where neighbouring slices hardly resemble each other."""
SEARCH = 0.25
"""How far a contour may move from one slice to the next, in radii."""
SHADE_PULL = 0.5
"""How far the clearest difference in shade moves a contour, in radii."""
LEAST_SHARE = 0.25
"""The image may shrink an interpolated section to this share of its area, and no further."""
OWN_SHARE = 0.3
DISTRUST = 2
"""The labels' own shape has `OWN_SHARE` against a prediction, and this much more for each unit of Dice that
the prediction lacks on the labelled slices."""
FULLY_DOUBTED = 0.03
"""If a prediction lacks less Dice than this there, shape and shade count for less. To accept a slice moves no other."""
CLIP_TRAVEL = 3
"""How far a structure is followed across a clip's frames, in radii."""
LONGEST_CLIP_GAP = 30


@dataclass(frozen=True)
class Scan:
    """A volume with its slices along the first axis.

    Args:
        steps_mm: From slice to slice, and then along a slice's own two axes.
        read: Gives its voxels as (slices, channels, rows, columns), or None if they cannot be had.
        is_clip: Whether its slices are moments, between which a structure moves.
    """

    steps_mm: Sequence[float]
    read: Callable[[], Array | None] = lambda: None
    is_clip: bool = False


@dataclass(frozen=True)
class Body:
    """What is known of a structure, as flags.

    Args:
        shape: The whole stack's.
        ends: The slices that it lies on, if someone has said so.
    """

    shape: tuple[int, ...]
    predicted: Array | None
    labelled: Mapping[int, Array]
    ends: range | None = None


def shape_of(body: Body, scan: Scan) -> tuple[Block, Floats] | None:
    """Return a block of the stack, and there each voxel's millimetres inside the structure, if anything shows it."""
    guess = _interpolated(body, scan)
    start = guess if body.predicted is None else body.predicted
    if not (either := start | guess).any():
        return None
    window = Window.around(either, scan.steps_mm, _margins(body, scan))
    before = window.depths(start)
    first = window.slices.start
    own = {index - first: window.depth(label) for index, label in body.labelled.items() if index in window.slices}
    if not own or len(own) == len(before) or (scan.is_clip and body.predicted is not None and not body.ends):
        depth = before.copy()
        image = None
    else:
        voxels = scan.read() if guess.any() else None
        image = None if voxels is None else appearance.standardised(window.cut(voxels[window.block[0]]))
        interpolated = before if body.predicted is None else window.depths(guess)
        depth = _joined(body, scan, window, own, before, interpolated, image)
    for index, label in own.items():
        depth[index] = label
    if body.ends:
        depth[[index not in body.ends for index in window.slices]] = -DEPTH
    elif body.predicted is not None:
        depth = np.where(_is_apart(before, list(own)), before, depth)
    return window.block, window.moved_mm(start, before, depth - before)


def _joined(
    body: Body,
    scan: Scan,
    window: Window,
    own: Mapping[int, Floats],
    before: Floats,
    interpolated: Floats,
    image: Floats | None,
) -> Floats:
    areas = np.count_nonzero(interpolated > 0, axis=(1, 2))
    depth = interpolated.copy()
    if image is not None:
        share = 1 if scan.is_clip else min(TRACKING, appearance.resemblance(image))
        depth += share * (_tracked(image, own, interpolated, window, scan) - interpolated)
    doubt = 1.0
    if body.predicted is not None:
        lacking = 1 - _dice_on_labels(before, own)
        doubt = 1.0 if body.ends else min(1.0, lacking / FULLY_DOUBTED)
        moved = before if scan.is_clip else towards_labels(before, own, window.steps[0])
        share = min(1.0, doubt * OWN_SHARE + DISTRUST * lacking)
        is_spanned = areas > 0 if body.ends else _is_between(own, len(depth))
        depth = moved + (share * is_spanned).astype(np.float32)[:, None, None] * (depth - moved)
    if image is not None:
        distances = window.steps[0] * np.abs(np.arange(len(depth))[:, None] - list(own)).min(axis=1)
        pull = doubt * SHADE_PULL * np.sqrt(1 - np.exp(-2 * distances)) * (depth.max(axis=(1, 2)) > -0.9 * DEPTH)
        depth += pull.astype(np.float32)[:, None, None] * appearance.likeness(image, own, window.steps)
    if body.predicted is None or body.ends:
        for index in np.flatnonzero(np.count_nonzero(depth > 0, axis=(1, 2)) < LEAST_SHARE * areas):
            depth[index] = with_area(depth[index] + interpolated[index], int(np.ceil(LEAST_SHARE * areas[index])))
    return depth


def _interpolated(body: Body, scan: Scan) -> Array:
    """Return flags for the labelled slices, the shapes between them, and those from them to the ends."""
    guess = np.zeros(body.shape, bool)
    labelled = dict(sorted(body.labelled.items()))
    for index, inside in labelled.items():
        guess[index] = inside
    if not guess.any():
        return guess
    if scan.is_clip:
        for low, high in pairwise(labelled):
            if (body.ends or high - low <= LONGEST_CLIP_GAP) and labelled[low].any() and labelled[high].any():
                guess[low + 1 : high] = labelled[low]
        if body.ends:
            guess[body.ends.start : min(labelled)] = labelled[min(labelled)]
            guess[max(labelled) + 1 : body.ends.stop] = labelled[max(labelled)]
        return guess
    sections = [*sections_between(labelled, scan.steps_mm, is_one=bool(body.ends))]
    if body.ends:
        for index, end in ((min(labelled), body.ends[0]), (max(labelled), body.ends[-1])):
            sections += sections_to_end(labelled[index], index, end, scan.steps_mm)
    for section in sections:
        guess[section.index][section.region.pixels] |= section.depth > 0
    return guess


def _tracked(image: Floats, own: Mapping[int, Floats], interpolated: Floats, window: Window, scan: Scan) -> Floats:
    """Return the labelled contours, tracked as far as the interpolation reaches. The nearer one has more say."""
    is_open = interpolated.max(axis=(1, 2)) > 0
    is_open[list(own)] = False
    search = 2 * SEARCH if scan.is_clip else min(SEARCH, window.steps[0] + window.steps[1:].max())
    blurred = scipy.ndimage.gaussian_filter(image, (0, 0, 0.7, 0.7))
    total = np.zeros_like(interpolated)
    weights = np.zeros(len(interpolated), np.float32)
    for index, depth in own.items():
        for direction in (-1, 1) if (depth > 0).any() else ():
            stop = index + direction
            while 0 <= stop < len(is_open) and is_open[stop]:
                stop += direction
            path = range(index, stop, direction)
            for distance, found in enumerate(appearance.tracked(blurred, depth, path, window.steps, search)[1:], 1):
                total[path[distance]] += found / distance
                weights[path[distance]] += 1 / distance
    reached = weights[:, None, None]
    return np.divide(total, reached, out=interpolated.copy(), where=reached > 0)


def _margins(body: Body, scan: Scan) -> tuple[float, float]:
    if scan.is_clip:
        return 0, CLIP_TRAVEL
    return (0 if body.predicted is None else REACH), (2 * DEPTH if body.ends else DEPTH)


def _dice_on_labels(predicted: Floats, own: Mapping[int, Floats]) -> float:
    ours = predicted[list(own)] > 0
    theirs = np.stack(list(own.values())) > 0
    return float((1 + 2 * (ours & theirs).sum()) / (1 + ours.sum() + theirs.sum()))


def _is_between(own: Mapping[int, Floats], count: int) -> Array:
    """Flag the slices that have a label which shows the structure as their nearest on both sides."""
    flags = np.zeros(count, bool)
    for low, high in pairwise(sorted(own)):
        flags[low:high] = (own[low] > 0).any() and (own[high] > 0).any()
    return flags


def _is_apart(predicted: Floats, places: Sequence[int]) -> Array:
    """Flag the islands that come near no labelled slice. Each may be a finding of its own, and is left as it is."""
    islands, count = scipy.ndimage.label(predicted > 0, TOUCHING)
    near_labels = np.unique(np.clip(np.array(places, int)[:, None] + [-1, 0, 1], 0, len(predicted) - 1))
    is_apart = np.ones(1 + count, bool)
    is_apart[0] = False
    is_apart[islands[near_labels]] = False
    return is_apart[islands]
