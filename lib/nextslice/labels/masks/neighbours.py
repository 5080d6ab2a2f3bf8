"""Carrying a person's corrections over to the slices beside them, with no training.

Each contour is turned into the distance of every pixel from it. On a labelled slice, the difference between the
person's distances and the model's says how far each stretch of the contour was moved. That is interpolated between
labelled slices, and fades beyond them. Lengths are in radii of the structure, so that one rule fits all sizes.
"""

from collections.abc import Collection, Mapping, Sequence
from functools import reduce

import numpy as np
import torch
from scipy import ndimage
from torch.nn import functional

from nextslice.arrays import Array, Floats, Mask
from nextslice.dataset.cases import Volume
from nextslice.images.region import Region
from nextslice.labels.classes import ClassList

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


def improved(stack: Mask, anchors: Anchors, classes: ClassList, steps_mm: Sequence[float], *, has_model: bool) -> Mask:
    """Return a prediction, with its slices along the first axis, moved towards the labelled slices.

    With no model, the labelled slices' shapes are interpolated instead.
    """
    result, depths = np.zeros_like(stack), np.zeros(stack.shape, np.float32)
    numbers = sorted(range(1, len(classes.classes) + 1), key=lambda number: len(classes.outer_classes(number)))
    for number in numbers:
        predicted = classes.pixels_of(stack, number)
        labelled = {
            i: classes.pixels_of(label, number) for i, (label, whole) in sorted(anchors.items()) if number in whole
        }
        if not (found := _moved(predicted, labelled, steps_mm, has_model=has_model)):
            continue
        box, depth = found
        # Where two structures meet, a voxel goes to the one that it is deeper in. An inner one lies on its outer ones.
        wins = depth > depths[box]
        for outer in classes.outer_classes(number):
            wins |= (depth > 0) & (result[box] == outer)
        np.copyto(result[box], np.uint8(number), where=wins)
        np.copyto(depths[box], depth, where=wins)
    return result


def steps_of(volume: Volume) -> tuple[float, ...]:
    """Return the millimetres from slice to slice, and then along a slice's own two axes."""
    spacing = volume.layout.grid.spacing_mm
    return (spacing[volume.axis], *np.delete(spacing, volume.axis))


def radius_mm(areas: Array, steps_mm: Sequence[float]) -> float:
    """Return the radius of a disc as large as a structure's largest section, given each section's pixels."""
    return float(np.sqrt(max(1, areas.max(initial=0)) * steps_mm[1] * steps_mm[2] / np.pi))


def _moved(
    predicted: Array, labelled: Mapping[int, Array], steps_mm: Sequence[float], *, has_model: bool
) -> tuple[tuple[slice, ...], Floats] | None:
    """Return the box that one structure lies in, and there each voxel's depth inside it, which is negative outside."""
    either = [plane | labelled[index] if index in labelled else plane for index, plane in enumerate(predicted)]
    if not (areas := np.array([np.count_nonzero(plane) for plane in either])).any():
        return None
    drawn, radius = np.flatnonzero(areas), radius_mm(areas, steps_mm)
    tight = (drawn[0], drawn[-1] + 1, *Region.around(reduce(np.logical_or, (either[index] for index in drawn))))
    steps = np.divide(steps_mm, radius)
    margins = np.ceil(np.divide([REACH, DEPTH, DEPTH], steps)).astype(int)
    box = tuple(slice(max(0, tight[2 * n] - more), tight[2 * n + 1] + more) for n, more in enumerate(margins))
    # A large structure is moved on a coarser grid, which keeps a liver as quick as a prostate.
    stride = max(1, int(1 / max(steps[1:]) / PIXELS_A_RADIUS))
    predicted, steps = predicted[box], steps * [1, stride, stride]
    coarse, first = predicted[:, ::stride, ::stride], box[0].start
    before = np.array([_depth(plane, steps) for plane in coarse])
    own = {
        index - first: _depth(label[box[1:]][::stride, ::stride], steps)
        for index, label in labelled.items()
        if first <= index < box[0].stop
    }
    shifts = _shifts(before, own, steps[0], has_model=has_model) if own else np.zeros_like(before)
    if stride > 1:
        before, shifts = (_enlarged(each, stride, predicted.shape) for each in (before, shifts))
        before = np.where(predicted, np.maximum(before, HAIR), np.minimum(before, -HAIR))
    return box, np.float32(radius) * (before + shifts)


def _shifts(before: Floats, own: Mapping[int, Floats], step: float, *, has_model: bool) -> Floats:
    """Return how far outwards to move each voxel's contour, given the depths of the prediction and of the labels."""
    depth = ndimage.gaussian_filter1d(before, SMOOTHING / step, axis=0, mode="nearest")
    moves, places = {index: own[index] - depth[index] for index in own}, np.array(list(own))
    for index in range(len(depth)):
        for place, weight in _weights(index, places, step / REACH, has_model=has_model):
            depth[index] += weight * moves[place]
    # A part that comes near no labelled slice may be a finding of its own, which averaging would wipe out.
    parts, count = ndimage.label(before > 0, TOUCHING)
    is_moved = np.zeros(1 + count, bool)
    is_moved[0] = is_moved[parts[np.unique(np.clip(places[:, None] + [-1, 0, 1], 0, len(depth) - 1))]] = True
    return (depth - before) * is_moved[parts]


def _enlarged(values: Floats, stride: int, shape: tuple[int, ...]) -> Floats:
    padded = torch.from_numpy(np.pad(values, ((0, 0), (0, 1), (0, 1)), "edge"))[:, None]
    size = [stride * length + 1 for length in values.shape[1:]]
    return functional.interpolate(padded, size, mode="bilinear", align_corners=True)[
        :, 0, : shape[1], : shape[2]
    ].numpy()


def _weights(index: int, places: Array, rate: float, *, has_model: bool) -> list[tuple[int, float]]:
    """Return what the nearest labelled slice on each side gives to a slice: kriging with an exponential kernel."""
    nearest = [*places[places <= index][-1:].tolist(), *places[places > index][:1].tolist()]
    if len(nearest) == 1:
        return [(nearest[0], float(np.exp(-rate * abs(index - nearest[0]))))] if has_model else []
    (low, high), gap = nearest, nearest[1] - nearest[0]
    if not has_model:  # across a gap wider than the structure, two shapes say nothing of what lies between
        return [(low, (high - index) / gap), (high, (index - low) / gap)] if gap * rate * REACH <= 2 else []
    down, up = np.exp(-rate * (index - low)), np.exp(-rate * (high - index))
    return [(low, down * (1 - up**2) / (1 - (down * up) ** 2)), (high, up * (1 - down**2) / (1 - (down * up) ** 2))]


def _depth(inside: Array, steps: Floats) -> Floats:
    if not inside.any() or inside.all():
        return np.full(inside.shape, DEPTH if inside.any() else -DEPTH, np.float32)
    inwards, outwards = (ndimage.distance_transform_edt(each, steps[1:]) for each in (inside, ~inside))
    half = min(steps[1:]) / 2
    return np.where(inside, inwards - half, half - outwards).clip(-DEPTH, DEPTH).astype(np.float32)
