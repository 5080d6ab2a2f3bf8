"""One file of an existing mask, and how it is read."""

from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from nextslice.arrays import Array
from nextslice.images.formats import detached
from nextslice.images.formats.files import format_of, header_texts, is_tiff_stack, read_file, reading
from nextslice.images.image import Layout
from nextslice.images.masks import pictures
from nextslice.images.masks.contents import VOID_VALUES, Contents, numbering, void_value
from nextslice.images.masks.drawing import Drawing
from nextslice.images.masks.legend import VOID_NAME, Legend
from nextslice.images.masks.reading import Import, distinct_values, read_mask
from nextslice.images.masks.record import Record
from nextslice.images.masks.tables import Table, header_table, table_for
from nextslice.images.outlines.sheet import Sheet, class_name

INSIDE_OUT = "its structure runs all around the picture's edge; if it is the background, invert the mask"


@dataclass(frozen=True)
class MaskFile:
    """One file of a mask.

    Args:
        root: The folder of masks. A header may name a data file only inside it.
        name: The one class that it shows, if it is named for one.
        slice: The one slice along the third axis that it is for, if it is named for one.
        frame: The frame to take from it, if it is named for a whole cine.
        is_further: Whether it adds to another, as `case_mask_1` does to `case_mask`.
        tables: Those beside it that may say what its values mean.
        sheet: Its outlines on this image, if it holds outlines.
    """

    path: Path
    root: Path
    name: str | None = None
    slice: int | None = None
    frame: int | None = None
    is_further: bool = False
    tables: tuple[Table, ...] = ()
    sheet: Sheet | None = None

    def covers(self, other: "MaskFile") -> bool:
        return not other.is_further and self.name in (None, other.name) and self.slice in (None, other.slice)

    @property
    def is_picture(self) -> bool:
        return not self.sheet and format_of(self.path.name) == "picture"

    @property
    def data(self) -> tuple[Path, ...]:
        """The other files that hold its voxels."""
        with reading(self.path):
            return detached.data_files(self.path, self.root)

    def names(self) -> list[str]:
        """Return what it calls its structures, itself or by a table."""
        if self.sheet:
            return [] if self.sheet.values else [class_name(name) for name in self.sheet.all_names]
        if record := Record.beside(self.path):
            return list(record.classes)
        return self._segment_names() or next((table.names for table in self._all_tables()), [])

    def says_what_it_shows(self, legend: Legend) -> bool:
        """Whether it can be read without knowing anything about the folder's other masks."""
        if self.sheet:
            return not self.sheet.values
        has_table = table_for(self._all_tables(), legend)
        return bool(self.name or has_table or Record.beside(self.path) or self._segment_names())

    def contents(self, legend: Legend, *, is_placed: bool) -> Contents:
        """Describe the values of a file that does not say what it shows. Light on dark needs none for one class."""
        if self.sheet:
            return Contents(frozenset(self.sheet.values))
        has_palette = False
        if not self.is_picture:
            voxels = read_file(self.path, data=self.data).voxels[self.frame or 0 :][0]
        elif stored := pictures.read_stored(self.path, legend.values):
            voxels = stored.voxels
            has_palette = stored.has_palette
        else:
            return Contents()
        found = distinct_values(voxels)
        void = void_value(voxels, found, legend.values, has_palette=has_palette)
        values = frozenset(found - {void})
        called = [
            (value, name) for table in self._all_tables()[:1] for name in table.names for value in table.regions[name]
        ]
        contents = Contents(values, void, called=tuple(called))
        if len(legend.names) > 1 or legend.has_chosen_values or not values:
            return contents
        objects = np.where(voxels == void, 0, voxels) if void else voxels
        is_in_pieces, is_numbered = numbering(
            objects,
            len(values),
            name=legend.names[0],
            path=str(self.path.relative_to(self.root.parent)),
            is_placed=is_placed,
        )
        is_light = self.is_picture and max(values) >= pictures.LIGHT and not is_tiff_stack(self.path)
        if is_light and not is_numbered:
            return Contents()
        return replace(contents, is_in_pieces=is_in_pieces, is_numbered=is_numbered)

    def read(self, layout: Layout, legend: Legend) -> Drawing:
        if self.sheet:
            with reading(self.path) if self.sheet.shapes else nullcontext():  # YOLO's file may well be empty
                return self.sheet.drawing(layout, legend)
        how = Import(self.data, frame=self.frame)
        if record := Record.beside(self.path):
            # Release 0.2.0, whose records have no values, did not turn pictures upright.
            how = replace(how, is_as_stored=record.values is None, is_ours=True)
            return read_mask(self.path, layout, legend, record.classes, record.values, how=how)
        if self.name:
            return read_mask(self.path, layout, legend, [self.name], how=replace(how, is_one_class=True))
        if table := table_for(self._all_tables(), legend):
            meanings = table.meanings(legend)
            meanings = self._voids_beside(meanings, table) | meanings
            how = replace(how, by_colour=table.is_of_colours)
        else:
            meanings = dict(legend.meanings or zip(legend.values, legend.names, strict=True))
        drawing = read_mask(self.path, layout, legend, list(meanings.values()), list(meanings), how=how)
        if self.is_picture and len(legend.names) == 1 and _fills_the_edge(drawing.mask):
            drawing = drawing.with_note(INSIDE_OUT)
        return replace(drawing, has_names=True) if table else drawing

    def _voids_beside(self, meanings: dict[int, str], table: Table) -> dict[int, str]:
        """A table seldom lists the void value. In a picture, 255 alone is rather the one structure that it shows."""
        voids = dict.fromkeys(VOID_VALUES, VOID_NAME)
        stored = pictures.read_stored(self.path, meanings, by_colour=table.is_of_colours) if self.is_picture else None
        if stored and not stored.has_palette and distinct_values(stored.voxels).isdisjoint(meanings):
            return {}
        return voids if self.is_picture or len(table.names) > 1 else {}

    def _all_tables(self) -> tuple[Table, ...]:
        return (own,) if (own := header_table(self.path)) else self.tables

    def _segment_names(self) -> list[str]:
        texts = header_texts(self.path)
        return [text for key, text in texts.items() if key.startswith("Segment") and key.endswith("_Name")]


def _fills_the_edge(mask: Array) -> bool:
    edge = np.concatenate([mask[[0, -1]].ravel(), mask[:, [0, -1]].ravel()])
    return bool(edge.all() and not mask.all())
