"""The arrays that a scoring pass leaves behind."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np

from nextslice.arrays import Array
from nextslice.dataset.cases import SliceId
from nextslice.durable import storing

LABELLED = "labelled_"
MAX_KEPT_COLUMNS = 2
"""Wider arrays are features, which only the newest round needs."""


@dataclass(frozen=True)
class Scores:
    """A round's arrays for its open slices, and some for its confirmed ones."""

    slices: Sequence[SliceId] = ()
    arrays: dict[str, Array] = field(default_factory=dict)
    """One row for each of `slices`."""
    labelled: dict[str, Array] = field(default_factory=dict)
    """One row for each confirmed slice, of the arrays that are compared with those."""
    placed: dict[SliceId, tuple[float, float]] = field(default_factory=dict)
    """Where confirmed slices fall on the UMAP, which is fitted without them."""

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path, allow_pickle=False) as file:
            arrays = dict(file)
        keys, indices = arrays.pop("volume_key").astype(str).tolist(), arrays.pop("slice").tolist()
        placed = {SliceId(key, index): (x, y) for key, index, x, y in arrays.pop("placed", np.empty(0)).tolist()}
        labelled = {name.removeprefix(LABELLED): arrays.pop(name) for name in list(arrays) if name.startswith(LABELLED)}
        return cls(list(map(SliceId, keys, indices)), arrays, labelled, placed)

    def save(self, path: Path) -> None:
        keys = np.array([key for key, _ in self.slices], "S32")
        indices = np.array([index for _, index in self.slices], np.int32)
        labelled = {LABELLED + name: rows for name, rows in self.labelled.items()}
        placed = np.array([(*at, *point) for at, point in self.placed.items()], "U32,i4,f4,f4")
        with storing(path) as temporary:
            arrays = self.arrays | labelled
            np.savez(temporary, allow_pickle=False, volume_key=keys, slice=indices, placed=placed, **arrays)

    def without_features(self) -> "Scores":
        kept = {name: a for name, a in self.arrays.items() if a.ndim == 1 or a.shape[1] <= MAX_KEPT_COLUMNS}
        return Scores(self.slices, kept)
