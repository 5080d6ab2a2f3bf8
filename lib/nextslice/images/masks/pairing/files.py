"""Gather the mask files that are not DICOM into one set for each image."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from nextslice.errors import UserError
from nextslice.images.masks.files import MaskFile
from nextslice.images.masks.pairing.by_grid import GridMatcher
from nextslice.images.masks.pairing.by_name import match_by_name
from nextslice.images.masks.pairing.index import NameIndex, stem_of
from nextslice.images.masks.pairing.outcome import Pairing, listed
from nextslice.images.masks.sets import MaskSet
from nextslice.images.masks.tables import TableFinder
from nextslice.images.names import case_words, telling
from nextslice.images.source import Skipped, shown


def pair_files(index: NameIndex, paths: Sequence[Path]) -> Pairing:
    """Pair masks by their names, and then the rest by their grids."""
    gatherer = _Gatherer(index)
    unnamed = [path for path in paths if not gatherer.add_by_name(path)]
    if unnamed:
        gatherer.add_by_grid(unnamed)
    return gatherer.finish()


class _Gatherer:
    def __init__(self, index: NameIndex) -> None:
        self._index = index
        self._pairing = Pairing()
        self._tables = TableFinder(index.folder, index.legend)
        self._files: dict[str, list[MaskFile]] = defaultdict(list)
        """By their images' keys."""
        self._of_no_class: list[Path] = []

    def add_by_name(self, path: Path) -> bool:
        """Return whether its name has settled what becomes of a mask."""
        try:
            if (match := match_by_name(self._index, path)) is None:
                return False
            name = self._index.class_of(path, match.rest)
            if match.rest and not name:
                self._of_no_class.append(path)
                self._pairing.passed_over.add("_".join(telling(match.rest)))
                return True
            for target in match.targets:
                index = self._index.slice_of(target, path)
                file = replace(self._file(path, name), slice=index, frame=target.source.cine_frame)
                self._files[target.key].append(replace(file, is_further=match.is_further))
        except UserError as error:
            self._pairing.problems.append(self._about(path, str(error)))
        return True

    def add_by_grid(self, paths: Sequence[Path]) -> None:
        matcher = GridMatcher(self._index, taken=set(self._files))
        for path in paths:
            try:
                target = matcher.match(path)
            except UserError as error:
                self._pairing.problems.append(self._about(path, str(error)))
                continue
            name = self._index.class_of_whole_name(path)
            if case_words(stem_of(path)) and not name:
                reason = f"its name is no image's, so it is paired with {target.name}, the only one on its grid"
                self._pairing.notes.append(self._about(path, reason))
            self._files[target.key].append(self._file(path, name))

    def finish(self) -> Pairing:
        if self._of_no_class:
            names = listed(dict.fromkeys(path.name for path in self._of_no_class))
            classes = listed(self._index.legend.names)
            reason = f"{len(self._of_no_class)} mask(s) are passed over, as they are named for none of {classes}"
            self._pairing.notes.append(Skipped(".", f"{reason}: {names}"))
        targets = {target.key: target for target in reversed(self._index.targets)}  # the first of twins
        for key, files in self._files.items():
            self._pairing.sets.append(MaskSet(targets[key], self._agreeing(files)))
        return self._pairing

    def _file(self, path: Path, name: str | None) -> MaskFile:
        return MaskFile(path, self._index.folder, name, tables=self._tables.of(path))

    def _agreeing(self, files: list[MaskFile]) -> tuple[MaskFile, ...]:
        """Keep one file for each class and slice. Those for one class each give way to one for all."""
        kept: list[MaskFile] = []
        for file in sorted(files, key=_most_general_first):
            if rival := next((other for other in kept if other.covers(file)), None):
                reason = f"{shown(rival.path, self._index.folder)} is a mask of the same image"
                self._pairing.problems.append(self._about(file.path, reason))
            else:
                kept.append(file)
        return tuple(kept)

    def _about(self, path: Path, reason: str) -> Skipped:
        return Skipped(shown(path, self._index.folder), reason)


def _most_general_first(file: MaskFile) -> tuple[bool, bool, bool, int]:
    return file.is_further, file.slice is not None, file.name is not None, len(file.path.parts)
