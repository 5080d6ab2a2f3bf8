"""Gather the outlines in a folder's files into one sheet for each image."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from nextslice.errors import UserError
from nextslice.images.masks.files import MaskFile
from nextslice.images.masks.pairing.by_outline import LISTS_IMAGES, place_sheet
from nextslice.images.masks.pairing.index import NameIndex
from nextslice.images.masks.pairing.outcome import Pairing, listed
from nextslice.images.masks.sets import MaskSet, Target
from nextslice.images.names import telling
from nextslice.images.outlines import imagej
from nextslice.images.outlines.files import OutlineReader
from nextslice.images.outlines.sheet import Sheet, class_name, merged
from nextslice.images.source import Skipped, shown


@dataclass(frozen=True)
class _Found:
    path: Path
    sheet: Sheet
    name: str | None
    """The class that its file is named for, if any."""


def add_outline_files(pairing: Pairing, index: NameIndex, paths: Sequence[Path], *, takes_blanks: bool) -> list[Path]:
    """Pair the files that hold outlines, and list those that only look so. Returns the other files.

    Args:
        takes_blanks: Whether an image that a file lists with no outline is taken to show nothing.
    """
    gatherer = _Gatherer(pairing, index, takes_blanks)
    others = gatherer.read(paths)
    gatherer.finish()
    return others


class _Gatherer:
    def __init__(self, pairing: Pairing, index: NameIndex, takes_blanks: bool) -> None:
        self._pairing = pairing
        self._index = index
        self._takes_blanks = takes_blanks
        self._targets: dict[str, Target] = {}
        self._found: dict[str, list[_Found]] = defaultdict(list)
        """By their images' keys."""
        self._names: dict[str, dict[str, None]] = defaultdict(dict)
        """For each tool, the names in any of its files. labelme's do not list the classes that they lack."""

    def read(self, paths: Sequence[Path]) -> list[Path]:
        reader = OutlineReader()
        others = []
        for path in paths:
            try:
                sheets = reader.read(path)
            except UserError as error:
                self._pairing.problems.append(self._about(path, str(error)))
                continue
            if sheets is None:
                others.append(path)
            else:
                self._add(path, sheets)
        empty = {path: sheets for path in others if (sheets := reader.read_empty(path))}
        for path, sheets in empty.items():
            self._add(path, sheets)
        return [path for path in others if path not in empty]

    def finish(self) -> None:
        """A mask file comes before outlines, and outlines before boxes."""
        masks = {each.target.key: each.path for each in self._pairing.sets}
        rivals: dict[Path, list[tuple[Path, str]]] = defaultdict(list)
        for key, found in self._found.items():
            kept: list[_Found] = []
            for each in sorted(found, key=lambda each: (each.sheet.has_only_boxes, not each.sheet.shapes)):
                rival = masks.get(key) or next((other.path for other in kept if _covers(other, each)), None)
                if rival is None:
                    kept.append(each)
                elif each.sheet.shapes:
                    rivals[each.path].append((rival, self._targets[key].name))
            if kept:
                sheet = merged([each.sheet for each in kept])
                sheet = replace(sheet, names=tuple(dict.fromkeys([*sheet.names, *self._names[sheet.tool]])))
                file = MaskFile(kept[0].path, self._index.folder, sheet=sheet)
                self._pairing.sets.append(MaskSet(self._targets[key], (file,)))
        for path, lost in rivals.items():
            which = f", for {listed(name for _, name in lost)}" if len(lost) > 1 else ""
            reason = f"{shown(lost[0][0], self._index.folder)} is a mask of the same image{which}"
            self._pairing.problems.append(self._about(path, reason))

    def _add(self, path: Path, sheets: Sequence[Sheet]) -> None:
        problems = []
        blank = 0
        for sheet in sheets:
            if sheet.is_only_listed and not self._takes_blanks:
                blank += 1
                continue
            try:
                self._place(path, sheet)
            except UserError as error:
                problems.append(str(error))
        if problems:
            more = f"; and the like for {len(problems) - 1} more of its images" if len(problems) > 1 else ""
            self._pairing.problems.append(self._about(path, problems[0] + more))
        elif not sheets:
            self._pairing.problems.append(self._about(path, "it lists no image"))
        if blank:
            reason = (
                f"it lists {blank} image(s) with no outline, which stay unlabelled. "
                "If they show nothing, add --conf import_as complete"
            )
            self._pairing.notes.append(self._about(path, reason))

    def _place(self, path: Path, sheet: Sheet) -> None:
        placed = place_sheet(self._index, path, sheet)
        if sheet.all_names == [path.stem] and not self._index.legend.find(class_name(path.stem)):
            # ImageJ calls an outline after the file that it is saved to.
            sheet = replace(sheet, shapes=tuple(replace(shape, name=None) for shape in sheet.shapes))
        name = None if sheet.tool in LISTS_IMAGES else self._index.class_of(path, placed.rest)
        if placed.rest and not name and not sheet.all_names:
            self._pairing.passed_over.add("_".join(telling(placed.rest)))
            raise UserError(f"it is named for none of {listed(self._index.legend.names)}")
        if name:
            sheet = sheet.named(name)
        elif not sheet.names:
            self._names[sheet.tool] |= dict.fromkeys(sheet.all_names)
        if placed.slice is not None:
            sheet = sheet.on_slice(placed.slice)
        self._targets.setdefault(placed.target.key, placed.target)
        self._found[placed.target.key].append(_Found(path, sheet, name))

    def _about(self, path: Path, reason: str) -> Skipped:
        return Skipped(shown(path, self._index.folder), reason)


def _covers(kept: _Found, other: _Found) -> bool:
    """Whether two sheets are two opinions, and not parts of one. ImageJ saves each outline to a file of its own."""
    if kept.sheet.tool != other.sheet.tool:
        return True
    if kept.sheet.tool == imagej.TOOL or kept.name != other.name:
        return False
    if kept.path == other.path and kept.sheet.image == other.sheet.image:
        return False  # CVAT's tracks on a frame that has shapes too
    return kept.sheet.slices is None or kept.sheet.slices == other.sheet.slices
