"""Images paired with their ground truth."""

import contextlib
import logging
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import nibabel as nib
import numpy as np

from nextslice.arrays import Mask
from nextslice.errors import UserError
from nextslice.images.discover import discover
from nextslice.images.formats.detached import data_files
from nextslice.images.formats.files import format_of, split_suffix
from nextslice.images.grid import Grid, Plane
from nextslice.images.image import Layout
from nextslice.images.masks.legend import Legend
from nextslice.images.masks.pairing import pair_masks
from nextslice.images.masks.pictures import LIGHT
from nextslice.images.masks.reading import values_in
from nextslice.images.masks.sets import MaskSet, Target, fitted_legend
from nextslice.images.slicing import planes
from nextslice.images.source import Source
from nextslice.images.summary import content_key

logger = logging.getLogger(__name__)
LISTED_PROBLEMS = 20


@dataclass(frozen=True)
class Case:
    """An image with its complete mask."""

    image: Source
    masks: tuple[MaskSet, ...]
    legend: Legend
    layout: Layout
    """The format and grid of the image's files."""
    axis: int
    key: str
    channels: int
    present: tuple[frozenset[int], ...]
    """The classes on each slice of the files."""
    kept: tuple[int, ...] | None = None
    """After a split by slice, the slices of the files that make up this case."""
    merged: bool = False

    @property
    def name(self) -> str:
        return self.image.name

    @property
    def classes(self) -> tuple[str, ...]:
        return self.legend.names

    @property
    def slices(self) -> Sequence[int]:
        """For each of the case's own slices, its number in the files."""
        return self.kept or range(len(self.present))

    @property
    def served_layout(self) -> Layout:
        if self.kept is None:
            return self.layout
        shape = [len(self.kept) if axis == self.axis else n for axis, n in enumerate(self.layout.grid.shape)]
        return Layout(format="nifti", grid=Grid.of(tuple(shape), self.layout.grid.matrix))

    def truth(self) -> Mask:
        mask = self.masks[0].read(self.legend).mask
        for further in self.masks[1:]:  # a series may have a SEG for each class
            replace(self.legend, is_lenient=True).add_segments(mask, further.read(self.legend).mask)
        mask = mask if self.kept is None else mask.take(self.kept, self.axis)
        return np.minimum(mask, 1) if self.merged else mask

    def write_image(self, folder: Path) -> Path:
        """Put the case's image into `folder` as one file, unless it is there. A file that will do is linked."""
        home = (folder / self.name).parent
        home.mkdir(parents=True, exist_ok=True)
        paths = self.image.paths
        if self.kept is None and len(paths) == 1 and not (self.image.is_dicom or self.image.part or self.image.data):
            link = home / (Path(self.name).name + split_suffix(paths[0].name)[1])
            if not link.exists():
                try:
                    link.symlink_to(paths[0].resolve())
                except OSError:  # Windows keeps links for administrators, and some disks have none
                    shutil.copyfile(paths[0], link)
            return link
        file = folder / f"{self.name}.nii"
        if not file.exists():
            voxels = self.image.read().voxels.take(self.slices, 1 + self.axis)
            nib.save(nib.Nifti1Image(np.moveaxis(voxels, 0, -1).astype(np.float32), self.layout.grid.matrix), file)
        return file


def pair(images: Path, labels: Path, classes: Sequence[str] | None, *, plane: Plane = "axial") -> list[Case]:
    """Read every image with its mask, and report all that is wrong at once.

    Args:
        classes: Names for the masks' values 1, 2, ... Without them, classes are numbered up to the highest value.
    """
    for folder in (images, labels):
        if not folder.is_dir():
            raise UserError(f"{folder} is not a folder.")
    listing = discover(images, exclude=lambda folder: folder.resolve() == labels.resolve())
    problems = [f"{skipped.file}: {skipped.reason}" for skipped in listing.skipped if not skipped.is_note]
    targets, facts = [], {}
    for source in listing.sources:
        try:
            image = source.read()
        except UserError as error:
            problems.append(f"{source.name if source.is_dicom else source.paths[0].name}: {error}")
            continue
        # Each name stands for itself here, as copies of one image may each have a mask.
        targets.append(Target(source.name, source.name, source, image.layout))
        facts[source.name] = content_key(image), len(image.voxels)

    own = [path for source in listing.sources for path in source.paths]
    pairing = pair_masks(labels, targets, Legend.of(classes or ["foreground"]), not_masks=own)
    problems += [f"{problem.file}: {problem.reason}" for problem in pairing.problems]
    legend, note = fitted_legend(pairing.sets, Legend.of(classes or _unnamed_classes(pairing.sets)))
    notes = [*(each for each in listing.skipped if each.is_note and not each.is_private), *pairing.notes]
    for text in [*(f"{each.file}: {each.reason}" for each in notes), *([note] if note else [])]:
        logger.warning("%s: %s", labels, text)
    cases = []
    for target in targets:
        if not (masks := tuple(each for each in pairing.sets if each.target is target)):
            problems.append(f"{target.name}: this image has no mask")
            continue
        axis, (key, channels) = target.layout.grid.slicing_axis(plane), facts[target.name]
        case = Case(target.source, masks, legend, target.layout, axis, key, channels, ())
        try:
            present = tuple(frozenset(np.unique(each[each > 0]).tolist()) for each in planes(case.truth(), axis))
            cases.append(replace(case, present=present))
        except UserError as error:
            problems.append(f"the mask {masks[0].path.name}: {error}")
    volumes = {case.channels: case.name for case in cases if case.layout.format != "picture"}
    if len(volumes) > 1:
        problems.append(" but ".join(f"{name} has {count} channel(s)" for count, name in volumes.items()))
    if problems:
        more = [f"and {len(problems) - LISTED_PROBLEMS} more"] if len(problems) > LISTED_PROBLEMS else []
        raise UserError(
            "\n  ".join([f"{images} and {labels} do not fit together:", *problems[:LISTED_PROBLEMS], *more])
        )
    if not any(found for case in cases for found in case.present):
        raise UserError(f"{images} holds no image with foreground in its mask.")
    return cases


def lay_out(cases: Sequence[Case], folder: Path) -> Path:
    """Fill `folder` with these cases' images and no masks, for a server to run on."""
    for case in cases:
        case.write_image(folder)
    return folder


def _unnamed_classes(masks: Sequence[MaskSet]) -> list[str]:
    highest = 1
    for each in masks:
        with contextlib.suppress(UserError):  # reported with its case
            value = max(values_in(each.path, data_files(each.path, each.root)), default=0)
            if not (format_of(each.path.name) == "picture" and value >= LIGHT):
                highest = max(highest, min(value, 255))
    return ["foreground"] if highest == 1 else [f"class {value}" for value in range(1, highest + 1)]
