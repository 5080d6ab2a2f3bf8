"""What can be told from the values of a mask that does not name them."""

import re
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import scipy

from nextslice.arrays import Array
from nextslice.images.masks.counting import bounds

VOID_VALUES = (255, 65535, -1, -100)
MAX_BESIDE_VOID = 63
"""Beside higher values, 255 is one of several greys."""
MIN_ENCLOSED = 0.75
MIN_SHARE_BESIDE_VOID = 0.1
MAX_PIECES_A_VALUE = 1.25
MIN_OBJECT_PIXELS = 4
MANY_OBJECTS = 16
COUNTABLE = re.compile(
    r"(?i)cell|nucle|cyte|blast|lesion|nodule|polyp|gland|metasta|node|vertebra|tooth|teeth|\brib|mitochondri|vesicle"
    r"|organoid|spheroid|colon(y|ies)|particle|glomerul|follicle|bacteri|yeast|worm|cyst|stone|spot|fib(er|re)|axon"
    r"|neuron|instance|object"
)
"""The names of structures that an image has several of."""
NAMED_AS_INSTANCES = re.compile(r"(?i)instance|inst_|cp_masks|SegmentationObject|stardist|cellpose|man_(seg|track)")


@dataclass(frozen=True)
class Contents:
    """The values in one image's mask.

    Args:
        values: Those other than 0 and `void`.
        void: The value that stands for "unknown", if it has one.
        is_in_pieces: Whether it has several values, and each is one connected object.
        is_numbered: Whether, besides, something says that they number the objects of one class.
        called: What a table that names none of the study's classes calls the values.
        is_brats: Whether its image has the four sequences of BraTS.
    """

    values: frozenset[int] = frozenset()
    void: int | None = None
    is_in_pieces: bool = False
    is_numbered: bool = False
    called: tuple[tuple[int, str], ...] = ()
    is_brats: bool = False


def void_value(
    voxels: Array, found: Collection[int], class_values: Collection[int], *, has_palette: bool
) -> int | None:
    """Return the value that marks unknown pixels, as 255 does the borders in Pascal VOC."""
    void = next((value for value in VOID_VALUES if value in found and value not in class_values), None)
    others = set(found) - {void}
    if void is None or void < 0:
        return void
    if not others or max(others) > MAX_BESIDE_VOID:
        return None
    is_void = voxels == void
    drawn = (voxels != 0) & ~is_void
    has_every_class = others == set(class_values) and drawn.sum() >= MIN_SHARE_BESIDE_VOID * is_void.sum()
    if has_palette or has_every_class:
        return void
    around = scipy.ndimage.binary_dilation(drawn) & ~drawn
    is_enclosed = is_void[around].mean() >= MIN_ENCLOSED and drawn.sum() >= MIN_SHARE_BESIDE_VOID * is_void.sum()
    return void if is_enclosed else None


def numbering(voxels: Array, count: int, *, name: str, path: str, is_placed: bool) -> tuple[bool, bool]:
    """Return `is_in_pieces` and `is_numbered` for a mask with `count` values, in a study of the one class `name`.

    Organs are each one piece too, so that alone is no reason to join them.
    """
    from skimage.measure import label

    if count < 2 or (count <= MANY_OBJECTS and voxels.all()):  # one of the values is the background
        return False, False
    pieces = label(np.rint(voxels[bounds(voxels)]).astype(np.int32))
    sizes = np.bincount(pieces[pieces > 0])[1:]
    if np.sum(sizes >= MIN_OBJECT_PIXELS) > MAX_PIECES_A_VALUE * count or np.median(sizes) < MIN_OBJECT_PIXELS:
        return False, False
    if NAMED_AS_INSTANCES.search(path):
        return True, True
    if count == 2 and scipy.ndimage.label(pieces > 0)[1] < len(
        sizes
    ):  # as an organ and its tumour, or a cell and its nucleus
        return True, False
    is_label_image = not is_placed and (voxels.dtype.itemsize > 1 or count > MANY_OBJECTS)
    return True, is_label_image or bool(COUNTABLE.search(name))
