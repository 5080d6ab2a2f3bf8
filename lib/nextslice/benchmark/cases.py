"""Images paired with their ground truth."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import nibabel as nib
import numpy as np

from nextslice.arrays import Mask
from nextslice.errors import UserError
from nextslice.images.discover import Source, discover, shown, walk, without_mask_ending
from nextslice.images.formats import format_of, read_file, read_image, split_suffix
from nextslice.images.grid import Grid, Plane
from nextslice.images.image import Layout
from nextslice.images.masks import read_mask
from nextslice.images.slicing import planes
from nextslice.images.summary import content_key

LISTED_PROBLEMS = 20


@dataclass(frozen=True)
class Case:
    """An image with its complete mask."""

    image: Source
    label: Path
    classes: tuple[str, ...]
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
        mask = read_mask(self.label, self.layout, self.classes).mask
        mask = mask if self.kept is None else mask.take(self.kept, self.axis)
        return np.minimum(mask, 1) if self.merged else mask

    def write_image(self, folder: Path, *, one_file: bool = False) -> Path:
        """Put the case's image into `folder`, as links to its files where a server can read those as they are.

        Args:
            one_file: Merge an image of several files into one, which can be uploaded.
        """
        home = (folder / self.name).parent
        home.mkdir(parents=True, exist_ok=True)
        paths = self.image.paths
        is_plain = len(paths) == 1 or not (one_file or self.layout.format == "picture")
        is_plain = is_plain and not self.image.is_dicom
        if self.kept is None and is_plain:
            for path in paths:
                name = path.name if len(paths) > 1 else Path(self.name).name + split_suffix(path.name)[1]
                (home / name).symlink_to(path.resolve())
            return home / name
        voxels = read_image(paths).voxels.take(self.slices, 1 + self.axis)
        file = folder / f"{self.name}.nii"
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
    masks: dict[str, Path] = {}
    names = {source.name for source in listing.sources}
    problems = [f"{skipped.file}: {skipped.reason}" for skipped in listing.skipped]
    own_files = {path.resolve() for source in listing.sources for path in source.paths}
    for path in (path for _, paths, _ in walk(labels, lambda folder: True) for path in paths):
        stem = split_suffix(shown(path, labels))[0]
        stem = stem if stem in names else without_mask_ending(stem)
        if path.resolve() in own_files:
            continue
        if stem not in names:
            problems.append(f"{shown(path, labels)}: this mask has no image")
        elif masks.setdefault(stem, path) != path:
            problems.append(f"{shown(path, labels)}: {stem} already has the mask {masks[stem].name}")
    problems += [f"{name}: this image has no mask" for name in sorted(names - masks.keys())]

    classes, cases = tuple(classes or _unnamed_classes(list(masks.values()))), []
    for source in (source for source in listing.sources if source.name in masks):
        try:
            cases.append(_read_case(source, masks[source.name], classes, plane))
        except UserError as error:
            problems.append(str(error))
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


def _read_case(source: Source, label: Path, classes: tuple[str, ...], plane: Plane) -> Case:
    try:
        image = read_image(source.paths)
    except UserError as error:
        raise UserError(f"{source.paths[0].name}: {error}") from error
    try:
        mask = read_mask(label, image.layout, classes).mask
    except UserError as error:
        raise UserError(f"the mask {label.name}: {error}") from error
    axis = image.layout.grid.slicing_axis(plane)
    present = tuple(frozenset(np.unique(plane[plane > 0]).tolist()) for plane in planes(mask, axis))
    return Case(source, label, classes, image.layout, axis, content_key(image), len(image.voxels), present)


def _unnamed_classes(masks: Sequence[Path]) -> list[str]:
    highest = 1
    for path in masks:
        with contextlib.suppress(UserError):  # reported with its case
            value = np.nanmax(read_file(path).voxels)
            if np.isfinite(value) and not (format_of(path.name) == "picture" and value >= 128):
                highest = max(highest, min(round(float(value)), 255))
    return ["foreground"] if highest == 1 else [f"class {value}" for value in range(1, highest + 1)]
