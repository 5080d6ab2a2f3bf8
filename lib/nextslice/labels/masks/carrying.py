"""Carrying labels and hints to the rest of a volume, class by class and structure by structure."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from nextslice.arrays import Array, Floats, Mask
from nextslice.dataset.cases import Volume
from nextslice.images.region import Region
from nextslice.labels.classes import ClassList
from nextslice.labels.masks.between import TOUCHING_IN_PLANE
from nextslice.labels.masks.body import Body, Scan, shape_of
from nextslice.labels.masks.neighbours import REACH, TOUCHING, towards_labels
from nextslice.labels.masks.window import DEPTH, Block, Window

Anchors = Mapping[int, tuple[Mask, Collection[int]]]
"""For each labelled slice, its label, and the classes that this knows everywhere."""
Shape = tuple[Block, Floats]
"""A block of the stack, and there each voxel's millimetres inside a structure. They are negative outside."""


@dataclass(frozen=True)
class Extent:
    """A whole structure as someone has pointed it out: its outline on the slice `index`, and where all of it lies."""

    number: int
    index: int
    outline: Array
    slices: range
    region: Region


@dataclass(frozen=True)
class Cut:
    """A class's outline in another plane: where the stack's `axis` has the index `at`."""

    number: int
    axis: int
    at: int
    outline: Array


def improved(
    stack: Mask,
    anchors: Anchors,
    classes: ClassList,
    scan: Scan,
    *,
    has_model: bool,
    hints: Sequence[Extent | Cut] = (),
) -> Mask:
    """Return a prediction, with its slices along the first axis, once it has learnt from the labels and the hints.

    With no model, they alone make the mask. `hints` are the oldest first.
    """
    result = np.zeros_like(stack)
    depths = np.zeros(stack.shape, np.float32)
    for number in sorted(range(1, len(classes.classes) + 1), key=lambda number: len(classes.outer_classes(number))):
        predicted = classes.pixels_of(stack, number) if has_model else None
        labelled = {i: classes.pixels_of(label, number) for i, (label, whole) in anchors.items() if number in whole}
        own = [hint for hint in hints if hint.number == number]
        bodies = _bodies(Body(stack.shape, predicted, labelled), [hint for hint in own if isinstance(hint, Extent)])
        shapes = [shape for body in bodies if (shape := shape_of(body, scan))]
        if cuts := [hint for hint in own if isinstance(hint, Cut)]:
            shapes = _cut(shapes, cuts, stack.shape, scan.steps_mm)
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


def _bodies(whole: Body, extents: Sequence[Extent]) -> Iterator[Body]:
    """Part a class into the structures that were pointed out, and the rest. A newer hint replaces one on its spot."""
    predicted = whole.predicted
    rest = dict(whole.labelled)
    taken: list[Extent] = []
    for extent in reversed(extents):
        if any(_is_same(extent, newer) for newer in taken):
            continue
        taken.append(extent)
        own = {index: _islands_in(rest[index], extent.region) for index in rest if index in extent.slices}
        rest |= {index: rest[index] & ~inside for index, inside in own.items()}
        own_prediction = None
        if predicted is not None:
            own_prediction = _parts_in(predicted, extent)
            predicted = predicted & ~own_prediction
        yield Body(whole.shape, own_prediction, {extent.index: extent.outline} | own, extent.slices)
    yield Body(whole.shape, predicted, rest)


def _is_same(older: Extent, newer: Extent) -> bool:
    shares_slices = older.slices.start < newer.slices.stop and newer.slices.start < older.slices.stop
    smaller = min(older.outline.sum(), newer.outline.sum())
    return bool(shares_slices and 2 * (older.outline & newer.outline).sum() >= smaller)


def _islands_in(inside: Array, region: Region) -> Array:
    """Return the islands of a slice that lie mostly in a region."""
    islands, count = scipy.ndimage.label(inside, TOUCHING_IN_PLANE)
    sizes = np.bincount(islands.ravel(), minlength=1 + count)
    within = np.bincount(islands[region.pixels].ravel(), minlength=1 + count)
    return inside & (2 * within >= sizes)[islands]


def _parts_in(predicted: Array, extent: Extent) -> Array:
    """Return what a prediction has of a structure: within its region, the parts that meet its outline's column."""
    column = (slice(None), *extent.region.pixels)
    parts, count = scipy.ndimage.label(predicted[column], TOUCHING)
    is_own = np.zeros(1 + count, bool)
    is_own[parts[extent.slices.start : extent.slices.stop, extent.outline[extent.region.pixels]]] = True
    is_own[0] = False
    own = np.zeros_like(predicted)
    own[column] = is_own[parts]
    return own


def _cut(shapes: list[Shape], cuts: Sequence[Cut], size: tuple[int, ...], steps_mm: Sequence[float]) -> list[Shape]:
    """Move a class's shapes towards its outlines in the other planes, as a prediction moves towards a label."""
    inside = np.zeros(size, bool)
    for where, depth in shapes:
        inside[where] |= depth > 0
    for cut in cuts:
        turned = np.moveaxis(inside, cut.axis, 0)
        either = turned.copy()
        either[cut.at] |= cut.outline
        if not either.any():
            continue
        window = Window.around(either, [steps_mm[cut.axis], *np.delete(steps_mm, cut.axis)], (REACH, DEPTH))
        if cut.at not in window.slices:
            continue
        before = window.depths(turned)
        own = {cut.at - window.slices.start: window.depth(cut.outline)}
        shifts = towards_labels(before, own, window.steps[0], smoothing=0) - before
        turned[window.block] = window.moved_mm(turned, before, shifts) > 0
    if not inside.any():
        return []
    window = Window.around(inside, steps_mm, (0, 0))
    before = window.depths(inside)
    return [(window.block, window.moved_mm(inside, before, np.zeros_like(before)))]
