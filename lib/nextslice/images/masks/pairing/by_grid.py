"""Pair a mask that no name explains with the only image on its grid."""

from collections.abc import Collection
from itertools import compress
from pathlib import Path

import numpy as np

from nextslice.errors import UserError
from nextslice.images.formats.files import read_grid, split_suffix
from nextslice.images.grid import Grid, overlap, place
from nextslice.images.masks.pairing.index import NameIndex, numbers_in, stem_of
from nextslice.images.masks.sets import Target
from nextslice.images.names import case_words, hints_at_mask, without_mask_ending, words
from nextslice.images.source import shown


class GridMatcher:
    """Finds masks' images by their grids. The images whose keys are `taken` have a mask already, and get no other."""

    def __init__(self, index: NameIndex, taken: Collection[str]) -> None:
        self._index = index
        self._taken = taken
        self._finest_mm = np.array([target.layout.grid.spacing_mm.min() for target in index.targets])

    def match(self, path: Path) -> Target:
        """Return a mask's image, or raise."""
        near = self._index.possible(self._on_grid_of(path), path)
        is_one = len({each.key for each in near}) == 1
        if is_one and near[0].key not in self._taken and not self._is_anothers(stem_of(path), near[0]):
            return near[0]
        called = without_mask_ending(split_suffix(shown(path, self._index.folder))[0])
        several = f", and {len(near)} lie on its grid; name it as its image is" if len(near) > 1 else ""
        raise UserError(f"no image is called {called}{several}")

    def _on_grid_of(self, path: Path) -> list[Target]:
        targets = self._index.targets
        if len(self._taken) >= len(targets) or not (grid := read_grid(path)):
            return []
        alike = compress(targets, np.isclose(self._finest_mm, grid.spacing_mm.min(), rtol=0.01))
        return [each for each in alike if fits(grid, each, is_cropped=path.name.lower().endswith(".seg.nrrd"))]

    def _is_anothers(self, stem: str, target: Target) -> bool:
        """Whether a mask's name says that it is another case's, as `case8` does beside `case7`."""
        key = case_words(stem)
        if target.source.is_dicom:
            return self._index.rules_out(key, target)
        is_only_a_name = bool(key) and key not in self._index.classes and not hints_at_mask(stem)
        return is_only_a_name or not numbers_in(key) <= numbers_in(words(target.name))


def fits(grid: Grid, target: Target, *, is_cropped: bool = False) -> bool:
    """Whether a mask covers an image voxel for voxel, perhaps with a margin; or a part of it, if it may be cropped."""
    layout = target.layout
    if not layout.is_placed or not (is_cropped or np.all(np.sort(grid.shape) >= np.sort(layout.grid.shape))):
        return False
    for own in {layout.grid, layout.itk_grid or layout.grid.unsheared()}:
        box = overlap(grid, own)
        shape = tuple(part.stop - part.start for part in box)
        if min(shape) > 0 and place(grid.part([part.start for part in box], shape), own, cropped=is_cropped):
            return True
    return False
