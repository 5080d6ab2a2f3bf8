"""Fingerprints of a mask's slices, by which an upload is compared with what the server sent."""

import hashlib
from collections.abc import Collection, Sequence

import numpy as np

from nextslice.arrays import Mask
from nextslice.images.masks import name_key
from nextslice.images.slicing import planes

SliceHash = dict[str, str]
"""A hash of each class's pixels on one slice; empty for a blank slice.

One hash a class lets an upload that leaves out a class still be recognised as unchanged."""
SliceHashes = dict[int, SliceHash]


def slice_hash(plane: Mask, classes: Sequence[str]) -> SliceHash:
    values = plane.ravel()
    drawn = np.flatnonzero(values).astype("<i8")
    return {
        name_key(classes[value - 1]): hashlib.blake2b(
            drawn[values[drawn] == value].tobytes(), digest_size=8
        ).hexdigest()
        for value in np.unique(values[drawn]).tolist()
    }


def slice_hashes(mask: Mask, axis: int, classes: Sequence[str]) -> SliceHashes:
    """Blank slices are left out."""
    stack = planes(mask, axis)
    return {index: slice_hash(stack[index], classes) for index in np.flatnonzero(stack.any(axis=(1, 2))).tolist()}


def restricted(marks: SliceHashes, classes: Collection[str]) -> SliceHashes:
    keys = {name_key(name) for name in classes}
    return {index: {key: mark[key] for key in mark.keys() & keys} for index, mark in marks.items()}
