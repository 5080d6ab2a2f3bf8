"""Masks from any other source, read as an import would read them."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from nextslice.arrays import Mask
from nextslice.dataset.cases import Case
from nextslice.dataset.state.paths import is_state_folder
from nextslice.errors import UserError
from nextslice.images.masks.pairing import pair_masks
from nextslice.images.masks.sets import MaskSet, fitted_legend
from nextslice.labels.snapshot import Snapshot


class OtherMasks:
    """The masks in a folder, paired with a study's images. `notes` says what had to be guessed."""

    def __init__(self, folder: Path, study: Snapshot) -> None:
        if not folder.is_dir():
            raise UserError(f"--masks {folder}: there is no such folder.")
        legend = study.labels.classes.legend
        dataset = study.dataset
        pairing = pair_masks(
            folder, dataset.targets, legend, not_masks=dataset.unused, descend=lambda inner: not is_state_folder(inner)
        )
        self._folder = folder
        self._sets: dict[str, list[MaskSet]] = defaultdict(list)
        for masks in pairing.sets:
            self._sets[masks.target.key].append(masks)
        self._legend, note = fitted_legend(pairing.sets, legend)
        self.notes = [f"{each.file}: {each.reason}." for each in (*pairing.problems, *pairing.notes)]
        self.notes += [f"{folder.name}: {note}."] if note else []

    def of(self, case: Case) -> Mask:
        """Return a case's mask as class numbers. A series may have a file for each class."""
        sets = self._sets.get(case.volume.key)
        if not sets:
            raise UserError(f"it has no mask in {self._folder}")
        mask = np.zeros(case.volume.layout.grid.shape, np.uint8)
        seen: set[str] = set()
        for masks in sets:
            drawing = masks.read(self._legend)
            if twice := seen.intersection(drawing.classes):
                raise UserError(f"it has two masks of {min(twice)} in {self._folder}")
            seen.update(drawing.classes)
            np.copyto(mask, drawing.mask, where=drawing.mask > 0)
        return mask
