"""Pair the masks in a folder with their images: by name, by folder, or by grid. Imports and benchmarks share this."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress, takewhile
from pathlib import Path, PurePosixPath

import numpy as np
from pydicom import Dataset

from nextslice.errors import UserError
from nextslice.images.dicom import headers as dicom
from nextslice.images.dicom.header_index import HeaderIndex
from nextslice.images.dicom.stacks import main_stack
from nextslice.images.discover import walk
from nextslice.images.formats.archive import Unpacked, is_archive
from nextslice.images.formats.files import format_of, read_grid, reading, split_suffix
from nextslice.images.formats.unread import why_unread
from nextslice.images.grid import Grid, overlap, place
from nextslice.images.masks.legend import Legend
from nextslice.images.masks.sets import MaskFile, MaskSet, Target, open_dicom_mask
from nextslice.images.names import MASK_WORDS, Words, case_words, hints_at_mask, telling, without_mask_ending, words
from nextslice.images.source import Skipped, shown

LISTED = 5
UNREAD_LABELS = (".xml", ".json", ".geojson", ".roi", ".stl")


@dataclass
class Pairing:
    """The masks that were paired, and what a user should be told about those and the rest."""

    sets: list[MaskSet] = field(default_factory=list)
    problems: list[Skipped] = field(default_factory=list)
    notes: list[Skipped] = field(default_factory=list)
    passed_over: set[str] = field(default_factory=set)
    """The structures that masks are named for, and that are no class."""


def pair_masks(
    folder: Path,
    targets: Sequence[Target],
    legend: Legend,
    *,
    not_masks: Iterable[Path] = (),
    descend: Callable[[Path], bool] = lambda folder: True,
) -> Pairing:
    """Find the image of every mask in and below `folder`, also in archives, without reading their voxels.

    Args:
        not_masks: Further files to pass over, besides those of the targets.
        descend: Says which folders to look into.
    """
    found = list(walk(folder, descend))
    archives = {path for _, _, unknown in found for path in unknown if is_archive(path)}
    pairing = _pair_plain_files(folder, found, targets, legend, archives.union(not_masks))
    for path in sorted(archives):
        _add_archive(pairing, path, shown(path, folder), targets, legend)
    if not (pairing.sets or pairing.problems or pairing.notes):
        others = (path for _, _, unknown in found for path in unknown)
        shapes = next((f", but {path.name}" for path in others if path.suffix.lower() in UNREAD_LABELS), "")
        advice = "; outlines must first be exported as masks" if shapes else ""
        pairing.notes.append(Skipped(".", f"it holds no mask{shapes}{advice}"))
    return pairing


def _add_archive(pairing: Pairing, path: Path, name: str, targets: Sequence[Target], legend: Legend) -> None:
    """Pair an archive's masks as a folder's. Its own images take part as the files that they are inside it."""
    try:
        with reading(path, quote=False):
            files = Unpacked(path)
    except UserError as error:
        pairing.problems.append(Skipped(name, str(error), is_private=True))
        return
    whole, folder = path.resolve(), files.folder
    original = {
        replace(each, source=each.source.inside(folder)) if each.source.paths[0].resolve() == whole else each: each
        for each in targets
    }
    found = _pair_plain_files(folder, list(walk(folder, lambda inner: True)), list(original), legend, ())
    taken = {each.target.key: each.shown for each in pairing.sets if not each.is_dicom}
    for each in found.sets:
        masks = replace(each, target=original[each.target], archive=name, unpacked=files)
        if not masks.is_dicom and (rival := taken.get(masks.target.key)):
            pairing.problems.append(Skipped(masks.shown, f"{rival} is a mask of the same image"))
        else:
            pairing.sets.append(masks)
    for said, inside in ((pairing.problems, found.problems), (pairing.notes, found.notes)):
        said += [replace(each, file=str(PurePosixPath(name, each.file))) for each in inside]
    pairing.passed_over |= found.passed_over


def _pair_plain_files(
    folder: Path,
    found: Sequence[tuple[Path, list[Path], list[Path]]],
    targets: Sequence[Target],
    legend: Legend,
    not_masks: Iterable[Path],
) -> Pairing:
    own = {path for target in targets for path in (*target.source.paths, *target.source.data)}
    images = {path.resolve() for path in own.union(not_masks)}
    files = [path for _, known, _ in found for path in known if path.resolve() not in images]
    others = [path for _, _, unknown in found for path in unknown if path.resolve() not in images]
    pairer = _Pairer(folder, targets, legend)
    pairer.add_files(files)
    pairer.add_others(others)
    return pairer.pairing


@dataclass(frozen=True)
class _Match:
    targets: list[Target]
    rest: Words = ()
    """The words of the mask's name that are not the image's."""
    is_further: bool = False


class _Pairer:
    def __init__(self, folder: Path, targets: Sequence[Target], legend: Legend) -> None:
        self.pairing = Pairing()
        self._folder, self._targets, self._legend = folder, targets, legend
        self._classes = {words(name): name for name in (*legend.former_names, *legend.names)}
        self._by_ending: dict[str, list[Target]] = defaultdict(list)
        self._by_name: dict[Words, list[Target]] = defaultdict(list)
        self._by_folder: dict[Words, list[Target]] = defaultdict(list)
        self._by_slice: dict[Words, list[Target]] = defaultdict(list)
        self._by_number: dict[Words, list[Target]] = defaultdict(list)
        self._slices: dict[str, dict[Words, int]] = {}
        self._organ_folders: dict[Path, bool] = {}
        homes = {target.name: _absolute(target.source.paths[0]).parent for target in targets}
        self._top = Path(os.path.commonpath([_absolute(folder), *homes.values()])).parent
        self._top_words = case_words(
            _absolute(folder).relative_to(self._top).parts[0] if _absolute(folder) != self._top else ""
        )
        self._folders = {name: self._folder_words(home) for name, home in homes.items()}
        for target in targets:
            source, parts = target.source, PurePosixPath(target.name).parts
            for first in range(len(parts)):
                self._by_ending["/".join(parts[first:])].append(target)
            stems = [] if source.is_dicom else [split_suffix(path.name)[0] for path in source.paths]
            for key in {case_words(name) for name in (parts[-1], *stems)} - {()}:
                self._by_name[key].append(target)
            for key in {tuple(filter(str.isdecimal, words(stem))) for stem in stems} - {()}:
                self._by_number[key].append(target)
            for key in set(self._folders[target.name]):
                self._by_folder[key].append(target)
            for key in {_slice_words(path) for path in source.paths} if source.is_dicom else ():
                self._by_slice[key].append(target)

    def add_files(self, paths: Sequence[Path]) -> None:
        files: dict[str, list[MaskFile]] = defaultdict(list)
        unnamed, extra = [], []
        for path in paths:
            try:
                if (match := self._by_words(path)) is None:
                    unnamed.append(path)
                elif match.rest and not self._class_of(path, match.rest):
                    extra.append(path)
                    self.pairing.passed_over.add("_".join(telling(match.rest)))
                else:
                    for target in match.targets:
                        name, index = self._class_of(path, match.rest), self._slice(target, path)
                        file = MaskFile(path, name, index, target.source.cine_frame, match.is_further)
                        files[target.key].append(file)
            except UserError as error:
                self._leave_out(path, error)
        for target, path in self._by_grid(unnamed, taken=set(files)):
            files[target.key].append(MaskFile(path, self._class_of(path, words(split_suffix(path.name)[0]))))
        if extra:
            names, classes = _listed(dict.fromkeys(path.name for path in extra)), _listed(self._legend.names)
            reason = f"{len(extra)} mask(s) are passed over, as they are named for none of {classes}: {names}"
            self.pairing.notes.append(Skipped(".", reason))
        targets = {target.key: target for target in reversed(self._targets)}
        for key, some in files.items():
            self.pairing.sets.append(MaskSet(targets[key], self._agreeing(some), self._folder))

    def add_others(self, paths: Sequence[Path]) -> None:
        """Pair SEGs and structure sets by the series that they refer to. Of several, the last has the last word."""
        index = HeaderIndex()
        members = {path: index.look_up(path, "") for path in paths}
        for path in sorted(paths, key=lambda path: members[path].made):
            try:
                if members[path].kind == "damaged":
                    raise UserError("it is damaged, or not DICOM")
                if members[path].kind == "segmentation":
                    targets = self._drawn_on(path)
                    is_part = len(self._of_series(dicom.series_of(targets[0].name))) > 1
                    self.pairing.sets += [MaskSet(each, (MaskFile(path),), self._folder, is_part) for each in targets]
                elif members[path].kind == "other" and not _has_header(path) and (reason := why_unread(path)):
                    raise UserError(reason)
            except UserError as error:
                self._leave_out(path, error, is_private=True)

    def _leave_out(self, path: Path, cause: object, *, is_private: bool = False) -> None:
        self.pairing.problems.append(Skipped(shown(path, self._folder), str(cause), is_private))

    def _folder_words(self, folder: Path) -> list[Words]:
        """Return the telling words of each folder on the way to this one, the nearest first."""
        return [key for name in reversed(_absolute(folder).relative_to(self._top).parts) if (key := case_words(name))]

    def _class_of(self, path: Path, rest: Words) -> str | None:
        """Return the class that a mask is named for, by the rest of its name or by its folder."""
        if rest:
            return self._classes.get(rest) or self._classes.get(telling(rest))
        # Images are often sorted into folders by their finding too, and then the folder says nothing about the mask.
        key = case_words(path.parent.name)
        return None if key in self._by_folder or len(self._legend.names) == 1 else self._classes.get(key)

    def _by_words(self, path: Path) -> _Match | None:
        name = split_suffix(shown(path, self._folder))[0]
        for ending in (name, without_mask_ending(name)):
            if ending in self._by_ending:
                return _Match(self._one(self._by_ending[ending], path))
        stem = PurePosixPath(name).name
        every, key = words(stem), case_words(stem)
        indexes = (self._by_slice, self._by_folder)[:: 1 if format_of(path.name) == "picture" else -1]
        for index in (self._by_name, *indexes):
            if (near := self._possible(index.get(key), path)) and not (
                index is self._by_folder and key in self._classes
            ):
                return _Match(self._one(near, path))
        for stop in range(len(every) - 1, 0, -1):
            start, rest = telling(every[:stop]), every[stop:]
            # A number that follows the image's name makes it another image's, unless it counts masks.
            if not rest[0].isdecimal() and (
                near := self._possible(self._by_name.get(start) or self._by_folder.get(start), path)
            ):
                is_tag = rest[0] in MASK_WORDS and all(word.isdecimal() for word in telling(rest))
                return _Match(self._one(near, path), () if is_tag else rest, is_tag and len(self._legend.names) == 1)
        for home in self._folder_words(path.parent):
            if _is_one_image(near := self._possible(self._by_folder.get(home) or self._by_name.get(home), path)):
                # A folder that holds the whole study is no case's, though the study may have only one image.
                is_own = (
                    home != self._top_words or path.parent.name == "segmentations" or self._holds_organs(path.parent)
                )
                is_organ_like = is_own and (not _numbers(key) or path.parent.name == "segmentations")
                if not key or is_organ_like or self._is_organ(path):
                    return _Match(near, every if key and (self._is_organ(path) or not hints_at_mask(stem)) else ())
        # `21_manual1` and `mask_21` have only their number to go by.
        before = tuple(takewhile(lambda word: word not in MASK_WORDS, every))
        near = self._possible(self._by_number.get(telling(before) or key), path) if hints_at_mask(stem) else []
        return _Match(near) if _is_one_image(near) else None

    def _possible(self, near: list[Target] | None, path: Path) -> list[Target]:
        """Drop the images that a mask's folders rule out, as `patient02/` does those in `patient01/`."""
        homes = [case_words(name) for name in path.parent.relative_to(self._folder).parts]
        return [each for each in near or () if not any(_rules_out(home, self._folders[each.name]) for home in homes)]

    def _holds_organs(self, folder: Path) -> bool:
        if folder not in self._organ_folders:
            self._organ_folders[folder] = any(map(self._is_organ, folder.iterdir()))
        return self._organ_folders[folder]

    def _is_organ(self, path: Path) -> bool:
        return self._class_of(path, words(split_suffix(path.name)[0])) is not None

    def _one(self, near: list[Target], path: Path) -> list[Target]:
        """Choose among the images that a name fits, by the folders that they share with the mask, and then by grid."""
        if not _is_one_image(near):
            homes = set(self._folder_words(path.parent))
            shared = [len(homes.intersection([*self._folders[each.name], case_words(each.name)])) for each in near]
            near = [each for each, count in zip(near, shared, strict=True) if count == max(shared)]
        if not _is_one_image(near) and (grid := read_grid(path)):
            near = [each for each in near if _fits(grid, each)] or near
        if not _is_one_image(near):
            raise UserError(f"its name fits several images: {_listed(each.name for each in near)}")
        return list({each.key: each for each in near}.values())

    def _slice(self, target: Target, path: Path) -> int | None:
        """Return the slice of a series whose file the mask is named after."""
        key = case_words(split_suffix(path.name)[0])
        if (
            format_of(path.name) != "picture"
            or len(target.source.paths) == 1
            or target not in self._by_slice.get(key, ())
        ):
            return None
        if target.name not in self._slices:
            with reading(target.source.paths[0], quote=False):
                stack = main_stack(target.source.paths, target.source.part)
            self._slices[target.name] = {
                _slice_words(frame.path): index for index, frames in enumerate(stack.slices) for frame in frames
            }
        return self._slices[target.name].get(key)

    def _by_grid(self, paths: Sequence[Path], taken: set[str]) -> Iterator[tuple[Target, Path]]:
        """Pair each mask that no name explains with the only image on its grid, if that has no other mask."""
        finest_mm = np.array([target.layout.grid.spacing_mm.min() for target in self._targets] if paths else [])
        for path in paths:
            stem, grid = split_suffix(path.name)[0], read_grid(path) if len(taken) < len(self._targets) else None
            is_cropped = path.name.lower().endswith(".seg.nrrd")
            alike = compress(self._targets, np.isclose(finest_mm, grid.spacing_mm.min(), rtol=0.01)) if grid else ()
            on_grid = [each for each in alike if grid and _fits(grid, each, is_cropped)]
            near = self._possible(on_grid, path)
            if len({each.key for each in near}) != 1 or near[0].key in taken or self._is_anothers(stem, near[0]):
                called = without_mask_ending(split_suffix(shown(path, self._folder))[0])
                several = f", and {len(near)} lie on its grid; name it as its image is" if len(near) > 1 else ""
                self._leave_out(path, f"no image is called {called}{several}")
                continue
            if case_words(stem) and not self._class_of(path, words(stem)):
                reason = f"its name is no image's, so it is paired with {near[0].name}, the only one on its grid"
                self.pairing.notes.append(Skipped(shown(path, self._folder), reason))
            yield near[0], path

    def _is_anothers(self, stem: str, target: Target) -> bool:
        """Whether a mask's name says that it is another case's, as `case8` does beside `case7`."""
        key = case_words(stem)
        if not target.source.is_dicom:
            is_only_a_name = bool(key) and key not in self._classes and not hints_at_mask(stem)
            return is_only_a_name or not _numbers(key) <= _numbers(words(target.name))
        return _rules_out(key, self._folders[target.name])

    def _agreeing(self, files: list[MaskFile]) -> tuple[MaskFile, ...]:
        """Keep one file for each class and slice. Those for one class each give way to one for all."""
        kept: list[MaskFile] = []
        for file in sorted(
            files,
            key=lambda file: (file.is_further, file.slice is not None, file.name is not None, len(file.path.parts)),
        ):
            if rival := next((other for other in kept if other.covers(file)), None):
                self._leave_out(file.path, f"{shown(rival.path, self._folder)} is a mask of the same image")
            else:
                kept.append(file)
        return tuple(kept)

    def _of_series(self, series: str) -> list[Target]:
        return [target for target in self._targets if dicom.series_of(target.name) == series]

    def _only_series_in_space_of(self, dataset: Dataset) -> str:
        """Find the series of a file that names none, by their frame of reference."""
        spaces = {each.value for each in dataset.iterall() if each.keyword.endswith("FrameOfReferenceUID")}
        series = {
            dicom.series_of(target.name)
            for target in self._targets
            if target.source.is_dicom and dicom.header(target.source.paths[0]).get("FrameOfReferenceUID") in spaces
        }
        if len(series) != 1:
            raise UserError("it does not say which series it was drawn on")
        return series.pop()

    def _drawn_on(self, path: Path) -> list[Target]:
        with reading(path, quote=False):
            file = open_dicom_mask(path)
            series = file.series or self._only_series_in_space_of(file.dataset)
            if not (near := self._of_series(series)):
                raise UserError(f"no image is called {series}")
            if len(near) == 1:
                return near
            cited = {each.value for each in file.dataset.iterall() if each.keyword == "ReferencedSOPInstanceUID"}
            return [
                target
                for target in near
                if target.source.is_dicom
                and not cited.isdisjoint(
                    frame.instance_uid for frame in main_stack(target.source.paths, target.source.part).frames
                )
            ] or near


def _is_one_image(targets: Sequence[Target]) -> bool:
    """Whether these are one volume under several names, or the frames of one cine."""
    return len({each.key if each.source.cine_frame is None else each.source.paths for each in targets}) == 1


def _fits(grid: Grid, target: Target, is_cropped: bool = False) -> bool:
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


def _slice_words(path: Path) -> Words:
    return case_words(path.name.rpartition(".")[0] if dicom.is_named_dicom(path) else path.name)


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))


def _has_header(path: Path) -> bool:
    return any(path.with_suffix(suffix).exists() for suffix in (".mhd", ".nhdr", ".hdr"))


def _rules_out(key: Words, folders: Sequence[Words]) -> bool:
    """Whether a name is that of one of these folders, but for its number."""
    return (
        bool(_numbers(key))
        and key not in folders
        and any(_numbers(f) and _letters(f) == _letters(key) for f in folders)
    )


def _numbers(key: Words) -> set[str]:
    return {word for word in key if word.isdecimal()}


def _letters(key: Words) -> Words:
    return tuple(word for word in key if not word.isdecimal())


def _listed(names: Iterable[str]) -> str:
    every = list(names)
    return ", ".join(every[:LISTED]) + (f" and {len(every) - LISTED} more" if len(every) > LISTED else "")
