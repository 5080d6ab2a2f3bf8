"""The files that together are one image's existing mask, and how they are read."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

import numpy as np

from nextslice.errors import UserError
from nextslice.images.dicom import headers as dicom
from nextslice.images.dicom.rtstruct import StructureSet
from nextslice.images.dicom.seg import Seg
from nextslice.images.formats.archive import Unpacked
from nextslice.images.formats.files import reading, split_suffix
from nextslice.images.grid import Grid
from nextslice.images.image import Layout
from nextslice.images.masks.contents import Contents
from nextslice.images.masks.drawing import Drawing
from nextslice.images.masks.files import MaskFile
from nextslice.images.masks.legend import Legend
from nextslice.images.masks.meanings import in_words, interpret
from nextslice.images.masks.reading import MisfitError
from nextslice.images.masks.record import Record
from nextslice.images.resample import resampled
from nextslice.images.source import Source, shown

BRATS_SEQUENCES = (("flair", "t1", "t1ce", "t2"), ("t1c", "t1n", "t2f", "t2w"))


@dataclass(frozen=True, eq=False)
class Target:
    """An image that a mask may belong to."""

    name: str
    key: str
    source: Source
    layout: Layout


@dataclass(frozen=True)
class MaskSet:
    """One image's mask: a single file, or one for each class or slice."""

    target: Target
    files: tuple[MaskFile, ...]
    is_part: bool = False
    """Whether it is a SEG or a structure set of a series that has other volumes too."""
    archive: str = ""
    """The name of the archive that it came in. `root` is then a temporary folder, which `unpacked` keeps."""
    unpacked: Unpacked | None = None

    @property
    def shown(self) -> str:
        """Its first file, as a path below the folder of masks."""
        return str(PurePosixPath(self.archive, shown(self.path, self.root)))

    @property
    def path(self) -> Path:
        return self.files[0].path

    @property
    def root(self) -> Path:
        return self.files[0].root

    @property
    def is_dicom(self) -> bool:
        return not (self.files[0].sheet or split_suffix(self.path.name)[1])

    @property
    def is_by_slice(self) -> bool:
        """Whether it has a file or an entry for each slice, so that one with none may never have been looked at."""
        first = self.files[0]
        return first.slice is not None or bool(first.sheet and first.sheet.slices is not None)

    def digest(self) -> str:
        """Return a SHA-256 of its files, or of its outlines. That of a single mask file is the file's own."""
        if sheet := self.files[0].sheet:
            return sheet.digest()
        digest = hashlib.sha256()
        for file in self.files:
            with reading(file.path):
                for path in (file.path, *file.data):
                    with path.open("rb") as content:
                        hashlib.file_digest(content, lambda: digest)
        return digest.hexdigest()

    def record(self) -> tuple[Record | None, bool]:
        """Return the record that an export gave it, and whether it is an export that has lost its record."""
        if not self.is_dicom:
            is_one_mask = len(self.files) == 1 and not self.files[0].sheet
            return Record.beside(self.path) if is_one_mask else None, False
        with reading(self.path):
            file = open_dicom_mask(self.path)
            return file.record, file.has_lost_its_record

    def names(self) -> list[str]:
        """Return what it calls its structures, in its file or in a table beside that."""
        if not self.is_dicom:
            return self.files[0].names()
        with reading(self.path, quote=False):
            return list(open_dicom_mask(self.path).names.values())

    def says_what_it_shows(self, legend: Legend) -> bool:
        return self.is_dicom or self.files[0].says_what_it_shows(legend)

    def contents(self, legend: Legend) -> list[Contents]:
        """Describe the values of its files, unless those say what they show."""
        if self.says_what_it_shows(legend):
            return []
        is_brats = self.target.source.channel_names in BRATS_SEQUENCES
        found = (file.contents(legend, is_placed=self.target.layout.is_placed) for file in self.files)
        return [replace(contents, is_brats=is_brats) for contents in found]

    def read(self, legend: Legend) -> Drawing:
        """Read it as the study's classes. Its other structures are passed over, and smaller ones lie on top."""
        legend = replace(legend, is_lenient=True)
        if self.is_dicom:
            return self._read_dicom(legend)
        if len(self.files) == 1 and self.files[0].slice is None:
            return self._read_whole(self.files[0], legend)
        return self._read_several(legend)

    def _read_dicom(self, legend: Legend) -> Drawing:
        """Read it on the series that it was drawn on, which may be a coarser channel of the case."""
        source = self.target.source
        with reading(self.path):
            file = open_dicom_mask(self.path)
            own = (each for each in source.members if each != source.lead and dicom.series_of(each.name) == file.series)
            if (member := next(own, None)) and (grid := member.header_grid()):
                return self._from_channel(file.drawing(grid, legend), grid)
            return file.drawing(self.target.layout.grid, legend, is_part=self.is_part)

    def _read_whole(self, file: MaskFile, legend: Legend) -> Drawing:
        """Read it on the case's grid, or else on that of one of its channels."""
        try:
            return file.read(self.target.layout, legend)
        except MisfitError:
            for grid in filter(None, (member.header_grid() for member in self.target.source.members)):
                with suppress(MisfitError):
                    return self._from_channel(file.read(Layout(format="nrrd", grid=grid), legend), grid)
            raise

    def _from_channel(self, drawing: Drawing, grid: Grid) -> Drawing:
        case = self.target.layout.grid
        unknown = None if drawing.unknown is None else resampled(drawing.unknown, grid, case)
        return replace(drawing, mask=resampled(drawing.mask, grid, case), unknown=unknown)

    def _read_several(self, legend: Legend) -> Drawing:
        shape = self.target.layout.grid.shape
        flat = Layout(format="picture", grid=Grid.of(shape[:2], np.eye(4)))
        mask = np.zeros(shape, np.uint8, order="F")
        unknown = np.ones(shape, bool) if self.is_by_slice else None
        drawings = []
        for file in self.files:
            try:
                drawing = self._read_whole(file, legend) if file.slice is None else file.read(flat, legend)
            except UserError as error:
                raise type(error)(f"{file.path.name}: {error}") from error
            for index in np.flatnonzero(drawing.mask.any(axis=(0, 1))):
                legend.add_segments(mask[:, :, (file.slice or 0) + index], drawing.mask[:, :, index])
            if unknown is not None and file.slice is not None:
                unknown[:, :, file.slice] = False if drawing.unknown is None else drawing.unknown[:, :, 0]
            drawings.append(replace(drawing, mask=mask, unknown=None))
        return Drawing(
            mask,
            tuple(name for name in legend.names if any(name in each.classes for each in drawings)),
            has_names=drawings[0].has_names or self.files[0].name is not None,
            passed_over=tuple(dict.fromkeys(name for each in drawings for name in each.passed_over)),
            unknown=unknown,
            notes=tuple(dict.fromkeys(note for each in drawings for note in each.notes)),
        )


def open_dicom_mask(path: Path) -> Seg | StructureSet:
    dataset = dicom.whole(path)
    return StructureSet(dataset) if dataset.get("Modality") == "RTSTRUCT" else Seg(dataset)


def fitted_legend(sets: Iterable[MaskSet], legend: Legend) -> tuple[Legend, str | None]:
    """Return the legend to read masks with where nobody can be asked, and a note for the user.

    A guess is taken only if it gives every value a class of its own. Otherwise the masks that need it are refused.
    """
    contents: list[Contents] = []
    for each in sets:
        with suppress(UserError):  # it is reported when its turn comes
            contents += each.contents(legend)
    found = interpret(contents, legend)
    if not found.is_guess:
        return found.legend, found.note
    if sorted(found.legend.meanings.values()) != sorted(legend.names):
        return legend, None
    note = f"its masks' values are read in their order, as {in_words(found.legend.meanings)}"
    return replace(found.legend, values=tuple(found.legend.meanings)), note
