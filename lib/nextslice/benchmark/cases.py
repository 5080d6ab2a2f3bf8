"""Images with their ground truth, and their split by patient."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from nextslice.arrays import Mask
from nextslice.errors import UserError
from nextslice.images.discover import Source, discover
from nextslice.images.formats import read_image
from nextslice.images.image import Layout
from nextslice.images.masks import read_mask


@dataclass(frozen=True)
class Case:
    image: Source
    label: Path
    classes: tuple[str, ...]

    @property
    def name(self) -> str:
        return self.image.name

    @cached_property
    def layout(self) -> Layout:
        return read_image(self.image.paths).layout

    def truth(self) -> Mask:
        return read_mask(self.label, self.layout, self.classes).mask


def pair(images: Path, labels: Path, classes: Sequence[str]) -> list[Case]:
    """Images and masks of the same name."""
    masks = {source.name: source.paths[0] for source in discover(labels).sources}
    sources = discover(images).sources
    if unpaired := sorted(masks.keys() ^ {source.name for source in sources}):
        raise UserError(f"These have an image or a mask, but not both: {', '.join(unpaired)}.")
    return [Case(source, masks[source.name], tuple(classes)) for source in sources]


def hold_out(cases: Sequence[Case], share: float = 0.2) -> tuple[list[Case], list[Case]]:
    """The pool and the test cases. Names alone decide, so no seed changes the split."""
    ordered = sorted(cases, key=lambda case: hashlib.sha256(case.name.encode()).digest())
    count = max(1, round(share * len(cases)))
    return ordered[count:], ordered[:count]


def lay_out(cases: Sequence[Case], folder: Path) -> Path:
    """A studies folder that links to these cases' images and to nothing else."""
    for case in cases:
        for path in case.image.paths:
            link = (folder / case.name).parent / path.name
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(path.resolve())
    return folder
