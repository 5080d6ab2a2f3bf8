"""Which of the pool's slices the network may be taught on. The others are left for checking it."""

import hashlib
import heapq
import math
from collections.abc import Sequence

from nextslice.dataset.cases import SliceId
from nextslice.labels.patients import Patients
from nextslice.labels.split import MIN_PATIENTS, ValidationSplit

TAUGHT_PATIENTS = 2 / 3
"""The others stay new to the network, and so can still become test cases."""
TAUGHT_SLICES = 1 / 2
"""Of a volume's. The others let the estimate sample that volume too."""
MAX_SLICES = 256
"""However large the pool is."""
MAX_PIXELS = 2**25
"""Of all the taught slices, whose masks are held in memory."""
ENOUGH_CASES = 32
"""Further volumes are read only while there are too few slices."""


def lot_of(at: SliceId) -> float:
    """Return a number from 0 to 1 that looks random, and is always the same for a slice."""
    return int.from_bytes(hashlib.sha256(f"{at.key} {at.slice}".encode()).digest()[:4]) / 2**32


def is_teachable(at: SliceId, split: ValidationSplit) -> bool:
    """Return whether a slice's lot is to be taught on. That stays the same as labels come and the pool grows."""
    patients = Patients.of(split.dataset)
    if patients.count < MIN_PATIENTS:
        return lot_of(at) < TAUGHT_SLICES
    if lot_of(SliceId(patients.volumes_with(at.key)[0], -1)) >= TAUGHT_PATIENTS:
        return False
    return split.dataset.by_key[at.key].volume.slices == 1 or lot_of(at) < TAUGHT_SLICES


def taught_limit(size: Sequence[int]) -> int:
    """Return how many slices are taught on, with a grid of this size."""
    return min(MAX_SLICES, MAX_PIXELS // math.prod(size))


def slices_to_teach(split: ValidationSplit, limit: int = MAX_SLICES) -> list[SliceId]:
    """Return up to `limit` teachable slices that nobody has answered for, with each volume's together."""
    found: list[SliceId] = []
    cases = 0
    for key in sorted(split.dataset.by_key):
        if cases >= ENOUGH_CASES and len(found) >= limit:
            break
        if split.may_learn_from(key) and key not in split.unwanted:
            teachable = [at for at in split.dataset.slices_of([key]) if is_teachable(at, split)]
            own = [at for at in teachable if not split.label_index.is_closed(at)]
            found += own
            cases += bool(own)
    return sorted(sorted(found, key=lot_of)[:limit])


def signed_slices(split: ValidationSplit, limit: int) -> list[SliceId]:
    """Return up to `limit` teachable slices that only a signature has confirmed."""
    found = [
        SliceId(key, index)
        for key, known in split.label_index.volumes.items()
        if known.signature and key in split.dataset.by_key and split.may_learn_from(key)
        for index in known.confirmed.keys() - known.for_training
    ]
    return sorted(heapq.nsmallest(limit, (at for at in found if is_teachable(at, split)), key=lot_of))
