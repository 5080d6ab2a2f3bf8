"""Carrying a person's corrections over to the slices beside them, with no training.

Each contour is turned into the distance of every pixel from it. On a labelled slice, the difference between the
person's distances and the model's says how far each stretch of the contour was moved. That is interpolated between
labelled slices, and fades beyond them. Lengths are in radii of the structure, so that one rule fits all sizes.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import reduce

import numpy as np
import torch
from scipy import ndimage
from torch.nn import functional

from nextslice.arrays import Array, Floats, Mask
from nextslice.dataset.cases import Volume
from nextslice.images.region import Region
from nextslice.labels.classes import ClassList
from nextslice.labels.masks.between import sections_between, signed_depth

DEPTH = 0.5
"""Distances from a contour count up to this."""
REACH = 0.7
"""A correction fades to 1/e over this length."""
SMOOTHING = 0.12
"""The deviation of the Gaussian with which the model's contours are averaged across slices."""
PIXELS_A_RADIUS = 32
HAIR = 1e-3
TOUCHING = np.ones((3, 3, 3), bool)

Anchors = Mapping[int, tuple[Mask, Collection[int]]]
"""For each labelled slice, its label, and the classes that this knows everywhere."""
Shape = tuple[tuple[int | slice, ...], Floats]
"""An index into the stack, and there each voxel's millimetres inside a structure. They are negative outside."""


def improved(stack: Mask, anchors: Anchors, classes: ClassList, steps_mm: Sequence[float], *, has_model: bool) -> Mask:
    """Return a prediction, with its slices along the first axis, moved towards the labelled slices.

    With no model, the labelled slices' shapes are interpolated instead.
    """
    result = np.zeros_like(stack)
    depths = np.zeros(stack.shape, np.float32)
    numbers = sorted(range(1, len(classes.classes) + 1), key=lambda number: len(classes.outer_classes(number)))
    for number in numbers:
        labelled = {
            i: classes.pixels_of(label, number) for i, (label, whole) in sorted(anchors.items()) if number in whole
        }
        if has_model:
            shapes = _moved(classes.pixels_of(stack, number), labelled, steps_mm)
        else:
            shapes = _interpolated(labelled, steps_mm)
        for where, depth in shapes:
            # Where two structures meet, a voxel goes to the one that it is deeper in. Inner ones lie on outer ones.
            wins = depth > depths[where]
            for outer in classes.outer_classes(number):
                wins |= (depth > 0) & (result[where] == outer)
            np.copyto(result[where], np.uint8(number), where=wins)
            np.copyto(depths[where], depth, where=wins)
    return result


def steps_of(volume: Volume) -> tuple[float, ...]:
    """Return the millimetres from slice to slice, and then along a slice's own two axes."""
    spacing = volume.layout.grid.spacing_mm
    return (spacing[volume.axis], *np.delete(spacing, volume.axis))


def radius_mm(areas: Array, steps_mm: Sequence[float]) -> float:
    """Return the radius of a disc as large as a structure's largest section, given each section's pixels."""
    return float(np.sqrt(max(1, areas.max(initial=0)) * steps_mm[1] * steps_mm[2] / np.pi))


def _interpolated(labelled: Mapping[int, Array], steps_mm: Sequence[float]) -> Iterator[Shape]:
    for index, inside in labelled.items():
        yield (index,), inside.astype(np.float32)
    for section in sections_between(labelled, steps_mm):
        yield (section.index, *section.region.pixels), section.depth


def _moved(predicted: Array, labelled: Mapping[int, Array], steps_mm: Sequence[float]) -> Iterator[Shape]:
    """Yield one structure of a prediction, moved towards the labels, unless neither shows it."""
    either = [plane | labelled[index] if index in labelled else plane for index, plane in enumerate(predicted)]
    areas = np.array([np.count_nonzero(plane) for plane in either])
    if not areas.any():
        return
    drawn = np.flatnonzero(areas)
    radius = radius_mm(areas, steps_mm)
    steps = np.divide(steps_mm, radius)
    region = Region.around(reduce(np.logical_or, (either[index] for index in drawn)))
    tight = (slice(drawn[0], drawn[-1] + 1), *region.pixels)
    margins = np.ceil(np.divide([REACH, DEPTH, DEPTH], steps)).astype(int)
    block = tuple(slice(max(0, each.start - more), each.stop + more) for each, more in zip(tight, margins, strict=True))
    predicted = predicted[block]
    # A large structure is moved on a coarser grid, which keeps a liver as quick as a prostate.
    stride = max(1, int(1 / max(steps[1:]) / PIXELS_A_RADIUS))
    steps = steps * [1, stride, stride]
    before = np.array([_depth(plane, steps) for plane in predicted[:, ::stride, ::stride]])
    own = {
        index - block[0].start: _depth(label[block[1:]][::stride, ::stride], steps)
        for index, label in labelled.items()
        if block[0].start <= index < block[0].stop
    }
    shifts = _shifts(before, own, steps[0]) if own else np.zeros_like(before)
    if stride > 1:
        before = _enlarged(before, stride, predicted.shape)
        before = np.where(predicted, np.maximum(before, HAIR), np.minimum(before, -HAIR))
        shifts = _enlarged(shifts, stride, predicted.shape)
    yield block, np.float32(radius) * (before + shifts)


def _shifts(before: Floats, own: Mapping[int, Floats], step: float) -> Floats:
    """Return how far outwards to move each voxel's contour, given the depths of the prediction and of the labels."""
    depth = ndimage.gaussian_filter1d(before, SMOOTHING / step, axis=0, mode="nearest")
    moves = {index: own[index] - depth[index] for index in own}
    places = np.array(list(own))
    for index in range(len(depth)):
        for place, weight in _weights(index, places, step / REACH):
            depth[index] += weight * moves[place]
    # An island that comes near no labelled slice may be a finding of its own, which averaging would wipe out.
    islands, count = ndimage.label(before > 0, TOUCHING)
    near_labels = np.unique(np.clip(places[:, None] + [-1, 0, 1], 0, len(depth) - 1))
    is_moved = np.zeros(1 + count, bool)
    is_moved[0] = True
    is_moved[islands[near_labels]] = True
    return (depth - before) * is_moved[islands]


def _enlarged(values: Floats, stride: int, shape: tuple[int, ...]) -> Floats:
    padded = torch.from_numpy(np.pad(values, ((0, 0), (0, 1), (0, 1)), "edge"))[:, None]
    size = [stride * length + 1 for length in values.shape[1:]]
    return functional.interpolate(padded, size, mode="bilinear", align_corners=True)[
        :, 0, : shape[1], : shape[2]
    ].numpy()


def _weights(index: int, places: Array, rate: float) -> list[tuple[int, float]]:
    """Return what the nearest labelled slice on each side gives to a slice: kriging with an exponential kernel."""
    nearest = [*places[places <= index][-1:].tolist(), *places[places > index][:1].tolist()]
    if len(nearest) == 1:
        return [(nearest[0], float(np.exp(-rate * abs(index - nearest[0]))))]
    low, high = nearest
    down, up = np.exp(-rate * (index - low)), np.exp(-rate * (high - index))
    return [(low, down * (1 - up**2) / (1 - (down * up) ** 2)), (high, up * (1 - down**2) / (1 - (down * up) ** 2))]


def _depth(inside: Array, steps: Floats) -> Floats:
    if not inside.any() or inside.all():
        return np.full(inside.shape, DEPTH if inside.any() else -DEPTH, np.float32)
    return signed_depth(inside, steps[1:]).clip(-DEPTH, DEPTH)
