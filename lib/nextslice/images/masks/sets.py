"""The files that together are one image's existing mask, and how they are read."""

import hashlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

import numpy as np

from nextslice.errors import UserError
from nextslice.images.dicom import headers as dicom
from nextslice.images.dicom.rtstruct import StructureSet
from nextslice.images.dicom.seg import Seg
from nextslice.images.formats import detached
from nextslice.images.formats.archive import Unpacked
from nextslice.images.formats.dataset_json import FILE_NAME, IGNORE, DatasetJson
from nextslice.images.formats.files import format_of, is_tiff_stack, reading, split_suffix
from nextslice.images.grid import Grid
from nextslice.images.image import Layout
from nextslice.images.masks.legend import NO_CLASS, Legend, name_key
from nextslice.images.masks.pictures import Colour, colour_table
from nextslice.images.masks.reading import Drawing, Import, names_in, read_mask, values_in
from nextslice.images.masks.record import Record
from nextslice.images.source import Source, shown


@dataclass(frozen=True, eq=False)
class Target:
    """An image that a mask may belong to."""

    name: str
    key: str
    source: Source
    layout: Layout


@dataclass(frozen=True)
class MaskFile:
    """One file of a mask."""

    path: Path
    name: str | None = None
    """The one class that it shows, if it is named for one."""
    slice: int | None = None
    """The one slice along the third axis that it is for, if it is named for one."""
    frame: int | None = None
    """The frame to take from it, if it is named for a whole cine."""
    is_further: bool = False
    """Whether it adds to another, as `case_mask_1` does to `case_mask`."""

    def covers(self, other: "MaskFile") -> bool:
        return not other.is_further and self.name in (None, other.name) and self.slice in (None, other.slice)


@dataclass(frozen=True)
class MaskSet:
    """One image's mask: a single file, or one for each class or slice."""

    target: Target
    files: tuple[MaskFile, ...]
    root: Path
    """The folder of masks. A header may name a data file only inside it."""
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
    def is_dicom(self) -> bool:
        return not split_suffix(self.path.name)[1]

    def digest(self) -> str:
        """Return a SHA-256 of its files. That of a single file is the file's own."""
        digest = hashlib.sha256()
        for file in self.files:
            with reading(file.path):
                for path in (file.path, *detached.data_files(file.path, self.root)):
                    with path.open("rb") as content:
                        hashlib.file_digest(content, lambda: digest)
        return digest.hexdigest()

    def record(self) -> tuple[Record | None, bool]:
        """Return the record that an export gave it, and whether it is an export that has lost its record."""
        if not self.is_dicom:
            return Record.beside(self.path) if len(self.files) == 1 else None, False
        with reading(self.path):
            file = open_dicom_mask(self.path)
            return file.record, file.has_lost_its_record

    def read(self, legend: Legend) -> Drawing:
        """Read it as the study's classes. Its other structures are passed over, and smaller ones lie on top."""
        legend, layout = replace(legend, is_lenient=True), self.target.layout
        if self.is_dicom:
            with reading(self.path):
                return open_dicom_mask(self.path).drawing(layout.grid, legend, is_part=self.is_part)
        if len(self.files) == 1 and self.files[0].slice is None:
            return self._read_file(self.files[0], layout, legend)

        mask, classes = np.zeros(layout.grid.shape, np.uint8, order="F"), set[str]()
        flat = Layout(format="picture", grid=Grid.of(layout.grid.shape[:2], np.eye(4)))
        for file in self.files:
            try:
                drawing = self._read_file(file, layout if file.slice is None else flat, legend)
            except UserError as error:
                raise type(error)(f"{file.path.name}: {error}") from error
            classes.update(drawing.classes)
            for index in np.flatnonzero(drawing.mask.any(axis=(0, 1))):
                legend.add_segments(mask[:, :, (file.slice or 0) + index], drawing.mask[:, :, index])
        unknown = None
        if self.files[0].slice is not None:
            unknown = np.ones(mask.shape, bool)
            unknown[:, :, [file.slice or 0 for file in self.files]] = False
        names = tuple(name for name in legend.names if name in classes)
        return Drawing(mask, names, has_names=self.files[0].name is not None, unknown=unknown)

    def values(self, legend: Legend) -> set[int]:
        """Return the values in those of its files that do not say what they mean."""
        if self.is_dicom or self.files[0].name or Record.beside(self.path) or self._table(self.path, legend)[0]:
            return set()
        with reading(self.path):  # a picture that is light on dark needs no value
            if len(legend.names) == 1 and format_of(self.path.name) == "picture" and not is_tiff_stack(self.path):
                return set()
        return {v for file in self.files for v in values_in(file.path, detached.data_files(file.path, self.root))}

    def names(self) -> list[str]:
        """Return what it calls its structures, in its file or in a table beside that."""
        with reading(self.path, quote=not self.is_dicom):
            if self.is_dicom:
                return list(open_dicom_mask(self.path).names.values())
            if record := Record.beside(self.path):
                return list(record.classes)
            table = colour_table(self.path.parent) or _described(self.path)
            own = names_in(self.path, detached.data_files(self.path, self.root))
            return own or [name for name in table.values() if name != IGNORE]

    def _table(self, path: Path, legend: Legend) -> tuple[dict[int, str], dict[Colour, int]]:
        """Return the names of a file's values, and the values of its colours, if a table beside it gives them."""
        if format_of(path.name) == "picture" and (table := colour_table(path.parent)):
            return dict(enumerate(table.values(), 1)), {colour: value for value, colour in enumerate(table, 1)}
        names = _described(path)
        return names if any(map(legend.find, names.values())) else {}, {}

    def _read_file(self, file: MaskFile, layout: Layout, legend: Legend) -> Drawing:
        with reading(file.path):
            how = Import(detached.data_files(file.path, self.root), frame=file.frame)
        if record := Record.beside(file.path):
            # Release 0.2.0, whose records have no values, did not turn pictures upright.
            how = replace(how, is_as_stored=record.values is None)
            return read_mask(file.path, layout, legend, record.classes, record.values, how=how)
        if file.name:
            return read_mask(file.path, layout, legend, [file.name], how=replace(how, is_one_class=True))
        names, colours = self._table(file.path, legend)
        if names:
            return _by_table(file.path, layout, legend, names, replace(how, colours=colours))
        drawing = read_mask(file.path, layout, legend, how=how)
        if len(names := _described(file.path)) > 1 and not (drawing.has_names or legend.has_chosen_values):
            listed = ", ".join(f"{name} = {value}" for value, name in names.items())
            return replace(drawing, note=f"its values are read as the study's, though {FILE_NAME} says {listed}")
        return drawing


def open_dicom_mask(path: Path) -> Seg | StructureSet:
    dataset = dicom.whole(path)
    return StructureSet(dataset) if dataset.get("Modality") == "RTSTRUCT" else Seg(dataset)


def fitted_legend(sets: Iterable[MaskSet], legend: Legend) -> tuple[Legend, str | None]:
    """Give the classes the masks' values in their order, as BraTS's 1, 2 and 4, if there are just as many of both.

    It returns the legend to read the masks with and, if that is not the one given, a note for the user.
    """
    found: set[int] = set()
    for each in () if legend.has_chosen_values else sets:
        with suppress(UserError):  # it is reported when its turn comes
            found |= each.values(legend)
        if len(found) > len(legend.values) or found == set(legend.values):
            return legend, None
    if len(found) < len(legend.values):
        return legend, None
    values = tuple(sorted(found))
    pairs = ",".join(f"{name}={value}" for name, value in zip(legend.names, values, strict=True))
    note = f"its masks' values are read in their order, as {pairs}; --conf labels can say otherwise"
    return replace(legend, values=values), note


def _described(path: Path) -> dict[int, str]:
    return description.names if (description := DatasetJson.above(path.parent)) else {}


def _by_table(path: Path, layout: Layout, legend: Legend, names: Mapping[int, str], how: Import) -> Drawing:
    ignored = next((value for value, name in names.items() if name == IGNORE and not legend.find(name)), None)
    named = {value: name for value, name in names.items() if name_key(name) not in NO_CLASS}
    colours = {colour: value if value in named else 0 for colour, value in how.colours.items()}
    how = replace(how, ignored=ignored, colours=colours)
    return replace(read_mask(path, layout, legend, list(named.values()), list(named), how=how), has_names=True)
