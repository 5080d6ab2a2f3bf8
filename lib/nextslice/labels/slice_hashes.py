"""Hashes of a mask's slices, by which an upload is compared with what the server sent."""

import hashlib
from collections.abc import Collection, Sequence

import numpy as np

from nextslice.arrays import Mask
from nextslice.images.slicing import planes

SliceHash = dict[str, str]
"""A hash of each class's pixels on one slice, by class id; empty for a blank slice.

With one hash a class, an upload that leaves out a class is still recognised as unchanged."""
SliceHashes = dict[int, SliceHash]


def slice_hash(plane: Mask, ids: Sequence[str]) -> SliceHash:
    """Hash one slice of class numbers. `ids` names the classes 1..K."""
    numbers = plane.ravel()
    drawn = np.flatnonzero(numbers).astype("<i8")
    found = numbers[drawn]
    return {
        ids[number - 1]: hashlib.blake2b(drawn[found == number].tobytes(), digest_size=8).hexdigest()
        for number in np.flatnonzero(np.bincount(found)).tolist()
    }


def drawn_slices(mask: Mask, axis: int) -> list[int]:
    """Return the numbers of the slices that are not blank."""
    return np.flatnonzero(planes(mask, axis).max(axis=(1, 2))).tolist()


def slice_hashes(mask: Mask, axis: int, ids: Sequence[str]) -> SliceHashes:
    """Hash each slice that is not blank."""
    return {index: slice_hash(planes(mask, axis)[index], ids) for index in drawn_slices(mask, axis)}


def restricted(hashes: SliceHash, ids: Collection[str]) -> SliceHash:
    """Keep only these classes' hashes."""
    return {key: value for key, value in hashes.items() if key in ids}
