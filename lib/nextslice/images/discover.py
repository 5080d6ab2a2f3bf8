"""Find the images in a folder, by their names and headers, and account for every file that looks like one."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from nextslice.errors import TooLargeError, UserError
from nextslice.images.channels import join_numbered
from nextslice.images.dicom import headers as dicom
from nextslice.images.dicom.header_index import Contents, HeaderIndex, Part
from nextslice.images.dicom.sequences import SeriesFacts, series_facts
from nextslice.images.dicom.stacks import part_of, sort_series
from nextslice.images.formats import archive, detached, nifti, tiff
from nextslice.images.formats.dataset_json import DatasetJson
from nextslice.images.formats.files import format_of, is_tiff_stack, read_grid, reading, split_suffix
from nextslice.images.formats.unread import SLIDE, why_unread
from nextslice.images.grid import Grid
from nextslice.images.joining import Joining, file_groups, join_scans, onto_one_grid, series_groups
from nextslice.images.names import (
    MASK_FOLDER,
    MASK_STEM,
    SURE_MASK_WORDS,
    case_words,
    hints_at_mask,
    previews_among,
    words,
)
from nextslice.images.outlines.sniffing import MAY_BE_ANNOTATIONS, looks_like_annotation
from nextslice.images.source import Packed, Skipped, Source, shown
from nextslice.images.summary import looks_like_mask

MAX_FILES = 2_000_000
SEG_FILES = "DICOM-SEG and RTSTRUCT files"
ARCHIVED = "files inside archives"
CHUNKED_FOLDERS = (".zarr", ".n5")
FIRST_SUFFIXES = (".nii", ".nii.gz", ".nrrd", ".mha", ".png", ".jpg", ".jpeg", ".tif", ".tiff")
"""Of two files with one name, these go first, so that a preview never takes an image's id."""
MAY_NAME_FILES = (*detached.SUFFIXES, ".mha", ".nrrd", ".tif", ".tiff")
MAY_HOLD_SEVERAL = (".nii", ".nii.gz", ".hdr", ".tif", ".tiff")


@dataclass
class Listing:
    """What a folder holds."""

    sources: list[Source] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    masks: list[str] = field(default_factory=list)
    """Folders and files that are masks, and so left out."""


def discover(
    root: Path,
    *,
    exclude: Callable[[Path], bool] = lambda folder: False,
    index: HeaderIndex | None = None,
    channels: tuple[str, ...] | None = None,
    labelled: Mapping[str, int] | None = None,
) -> Listing:
    """List the images in and below `root`. Voxels are read only where a name leaves open whether it is a mask.

    Args:
        exclude: Says which folders to leave out.
        index: What earlier scans learnt from the files' headers.
        channels: The scans that make a case, as the setting of that name gives them.
        labelled: The axis of each image that has labels, by its name. Scans are joined only if those can follow.
    """
    joining = Joining(channels or None, labelled or {})
    return _Scan(root, exclude, index or HeaderIndex(), joining, opens_archives=True).run()


def walk(
    root: Path, descend: Callable[[Path], bool], on_error: Callable[[OSError], None] | None = None
) -> Iterator[tuple[Path, list[Path], list[Path]]]:
    """Yield each folder once, following links, with its visible files of a known suffix and its other ones."""
    seen = {root.resolve()}
    for top, folders, files in os.walk(root, onerror=on_error, followlinks=True):
        wanted = []
        for folder in (Path(top, name) for name in sorted(folders) if not name.startswith((".", "__MACOSX"))):
            if folder.resolve() not in seen and descend(folder):
                seen.add(folder.resolve())
                wanted.append(folder.name)
        folders[:] = wanted
        visible = [Path(top, name) for name in sorted(files) if not name.startswith(".")]
        known = {path for path in visible if split_suffix(path.name)[1]}
        yield Path(top), sorted(known), [path for path in visible if path not in known]


class _Scan:
    def __init__(
        self, root: Path, exclude: Callable[[Path], bool], index: HeaderIndex, joining: Joining, *, opens_archives: bool
    ) -> None:
        self._root, self._exclude, self._index, self._opens_archives = root, exclude, index, opens_archives
        self._joining = joining
        self._listing = Listing()
        self._placed: list[tuple[Source, SeriesFacts]] = []
        self._data: set[str] = set()

    def run(self) -> Listing:
        listing, files, others, count = self._listing, list[Source](), list[Path](), 0
        for _, known, unknown in walk(self._root, self._descend, self._unlistable):
            if (count := count + len(known) + len(unknown)) > MAX_FILES:
                raise TooLargeError(f"{self._root} holds more than the limit of {MAX_FILES:,} files.")
            files += self._files(known)
            others += unknown
        images = join_numbered(self._without_masks(self._without_previews(files)), listing.skipped)
        for source in self._series(path for path in others if os.path.normpath(path) not in self._data):
            self._add(source, self._ask("series", source, _series_parts))
        for source in self._joined(images):
            is_one_file = len(source.paths) == 1 and not source.members
            if is_one_file and split_suffix(source.paths[0].name)[1] in MAY_HOLD_SEVERAL:
                self._add(source, self._ask("parts", source, _file_parts))
            else:
                listing.sources.append(source)
        self._index.keep()
        listing.sources.sort(key=lambda source: source.name)
        return listing

    def _joined(self, files: list[Source]) -> list[Source]:
        """Join the scans that are one case, among these files and the series that have a place in the patient."""
        groups = file_groups(files, self._joining.channels or (), self._grid_of)
        grouped = {scan.source for group in groups for scan in group.scans}
        others = [source for source in files if source not in grouped]
        if self._joining.may_resample:
            others = [onto_one_grid(source, self._grid_of) for source in others]
        return others + join_scans(groups + series_groups(self._placed), others, self._joining, self._listing.skipped)

    def _grid_of(self, source: Source) -> Grid | None:
        return self._ask("grid", source, _grid).grid

    def _without_previews(self, files: list[Source]) -> list[Source]:
        previews = previews_among([source.name for source in files])
        if previews:
            reason = f"{len(previews)} picture(s) such as this only show another with its mask, and are left out"
            self._listing.skipped.append(Skipped(min(previews), reason, is_note=True))
        return [source for source in files if source.name not in previews]

    def _skip(self, path: Path, reason: str, *, is_private: bool = False) -> None:
        self._listing.skipped.append(Skipped(shown(path, self._root), reason, is_private))

    def _descend(self, folder: Path) -> bool:
        if self._exclude(folder):
            return False
        is_kits = folder.name == "instances" and any(folder.parent.glob("imaging.*"))
        if is_kits or MASK_FOLDER.fullmatch(folder.name):
            self._listing.masks.append(f"{shown(folder, self._root)}/")
            return False
        if folder.suffix.lower() in CHUNKED_FOLDERS:
            self._skip(folder, str(why_unread(folder)))
            return False
        return True

    def _unlistable(self, error: OSError) -> None:
        self._skip(Path(error.filename), f"it cannot be listed: {error.strerror}", is_private=True)

    def _ask(self, question: str, source: Source, read: Callable[[Source], Contents]) -> Contents:
        return self._index.contents(f"{question} {source.paths[0]}", source.signature(), lambda: read(source))

    def _files(self, paths: list[Path]) -> Iterator[Source]:
        """Yield one folder's files that have a known suffix, but those that cannot be anything other than masks."""
        taken: dict[str, Path] = {}
        for path in sorted(paths, key=lambda path: not path.name.lower().endswith(FIRST_SUFFIXES)):
            (stem, suffix), name = split_suffix(path.name), shown(path, self._root)
            if os.path.normpath(path) in self._data:  # a further file of an OME-TIFF
                continue
            data, problem = self._data_files(path) if suffix in MAY_NAME_FILES else ((), None)
            if suffix == ".seg.nrrd" or MASK_STEM.fullmatch(stem):
                self._listing.masks.append(name)
            elif self._root / name != path:
                self._skip(path, "its name is not valid UTF-8; rename it")
            elif problem:
                self._skip(path, problem)
            elif (first := taken.setdefault(stem, path)) != path:
                self._skip(path, f"it has the same name as {first.name}, which is used; rename one of them")
            else:
                yield Source(split_suffix(name)[0], (path,), data=data)

    def _data_files(self, path: Path) -> tuple[tuple[Path, ...], str | None]:
        """Return the files that a header names, or why they cannot be used."""

        def read(source: Source) -> Contents:
            with suppress(UserError, OSError):  # reading the file will say what is wrong with it
                return Contents(data=tuple(str(file) for file in detached.named_files(path)))
            return Contents()

        named = tuple(map(Path, self._ask("data", Source("", (path,)), read).data))
        self._data.update(map(os.path.normpath, named))
        try:
            return detached.checked(named, path, self._root), None
        except UserError as error:
            return (), str(error)

    def _without_masks(self, files: list[Source]) -> Iterator[Source]:
        """Leave out the files that have a mask's word in their path, and either an image's name or a mask's values."""
        hinted = {source.name for source in files if hints_at_mask(source.name)}
        plain = [source.name for source in files if source.name not in hinted] if hinted else []
        cases = {case_words(name.rpartition("/")[2]) for name in plain} - {()}
        for source in files:
            stem = source.name.rpartition("/")[2]
            if source.name in hinted and (
                (SURE_MASK_WORDS.intersection(words(stem)) and case_words(stem) in cases)
                or self._ask("values", source, _values).is_mask
            ):
                self._listing.masks.append(shown(source.paths[0], self._root))
            else:
                yield source

    def _series(self, paths: Iterator[Path]) -> list[Source]:
        """Group the DICOM images among the files of no known suffix, and see to the rest."""
        series: dict[str, list[Path]] = defaultdict(list)
        for path in paths:
            name = shown(path, self._root)
            may_annotate = path.name.lower().endswith(MAY_BE_ANNOTATIONS)
            if may_annotate and self._ask("annotation", Source(name, (path,)), _annotation).is_mask:
                self._listing.masks.append(name)
                continue
            if archive.is_archive(path) and self._opens_archives and self._root / name == path:
                self._add(Source("", (path,)), inside := self._ask("packed", Source(name, (path,)), _archive_parts))
                self._listing.masks += [ARCHIVED] if inside.is_mask and ARCHIVED not in self._listing.masks else []
                continue
            member = self._index.look_up(path, Source("", (path,)).signature())
            if member.kind == "damaged":
                self._skip(path, "it is damaged, or not DICOM", is_private=True)
            elif member.kind == "slide":
                self._skip(path, SLIDE, is_private=True)
            elif member.kind == "dose":
                self._listing.skipped.append(Skipped(name, "it is a dose grid, not an image to label", True, True))
            elif member.kind == "image" and self._root / name != path:
                self._skip(path, "its name is not valid UTF-8; rename it", is_private=True)
            elif member.kind == "image":
                series[member.series].append(path)
            elif member.kind in ("segmentation", "annotation") and SEG_FILES not in self._listing.masks:
                self._listing.masks.append(SEG_FILES)
            elif member.kind == "other" and (reason := why_unread(path)):
                self._skip(path, reason, is_private=True)
        return [Source(name, tuple(files)) for name, files in series.items()]

    def _add(self, whole: Source, contents: Contents) -> None:
        file = whole.name if whole.is_dicom else shown(whole.paths[0], self._root)
        is_private = archive.is_archive(whole.paths[0])
        self._listing.skipped += [
            Skipped(file, note, is_private, is_note=bool(contents.parts)) for note in contents.notes
        ]
        for part in contents.parts:
            paths = tuple(whole.paths[number] for number in part.files) if whole.is_dicom else whole.paths
            siblings = whole.paths if whole.is_dicom else whole.siblings
            source = replace(whole, name=whole.name + part.ending, paths=paths, part=part.part, siblings=siblings)
            if part.facts:
                self._placed.append((source, part.facts))
            else:
                self._listing.sources.append(source)


def _grid(source: Source) -> Contents:
    return Contents(grid=read_grid(source.paths[0]))


def _annotation(source: Source) -> Contents:
    return Contents(is_mask=looks_like_annotation(source.paths[0]))


def _values(source: Source) -> Contents:
    try:
        return Contents(is_mask=looks_like_mask(image := source.read()) or not image.voxels.any())
    except UserError:
        return Contents()


def _file_parts(source: Source) -> Contents:
    """List a cine's frames, or a TIFF's images and time points."""
    path, parts, notes = source.paths[0], list[str](), list[str]()
    with suppress(UserError), reading(path):  # reading the file will say what is wrong with it
        if is_tiff_stack(path):
            parts, notes = tiff.parts(path)
        elif format_of(path.name) == "nifti" and (count := nifti.cine_frames(path)):
            description = DatasetJson.above(path.parent)
            has_b_values = path.with_name(split_suffix(path.name)[0] + ".bval").exists()
            if not (has_b_values or (description and description.channels == count)):
                parts = [str(frame) for frame in range(count)]
    numbered = [Part(ending=f"-t{number:03d}", part=part) for number, part in enumerate(parts)]
    return Contents(parts=tuple(numbered) if len(parts) > 1 else (Part(),), notes=tuple(notes))


def _series_parts(source: Source) -> Contents:
    series, numbers, parts = sort_series(source.paths), {path: n for n, path in enumerate(source.paths)}, []
    for count, stack in enumerate(series.stacks, 1):
        files = sorted({numbers[frame.path] for frame in stack.frames})
        with suppress(OSError, UserError):  # a file has just changed, and the next scan sees to it
            part = part_of(stack, [source.paths[number] for number in files])
            first = stack.frames[0]
            is_placed = first.is_placed and len(stack.slices) > 1
            facts = series_facts(dicom.header(first.path), stack.grid) if is_placed else None
            parts.append(Part(ending=f"-{count}" if count > 1 else "", files=tuple(files), part=part, facts=facts))
    return Contents(parts=tuple(parts), notes=tuple(series.notes))


def _archive_parts(source: Source) -> Contents:
    try:
        with reading(source.paths[0], quote=False), archive.unpacked(source.paths[0]) as folder:
            inside = _Scan(
                folder, lambda inner: False, HeaderIndex(), Joining(may_resample=False), opens_archives=False
            ).run()
    except UserError as error:
        return Contents(notes=(str(error),))

    def names(paths: tuple[Path, ...]) -> tuple[str, ...]:
        return tuple(shown(Path(os.path.normpath(path)), folder) for path in paths)

    # An archive of DICOM files is often named after the patient, and ids are logged.
    nameless = f"{hashlib.sha256(source.name.encode()).hexdigest()[:8]}.zip"
    parts = [
        Part(
            ending=f"{nameless if each.is_dicom else source.name}/{each.name}",
            part=Packed(files=names(each.paths), part=each.part, data=names(each.data)).model_dump_json(),
        )
        for each in inside.sources
    ]
    notes = [f"{'a file' if each.is_private else each.file} inside it: {each.reason}" for each in inside.skipped]
    return Contents(parts=tuple(parts), notes=tuple(notes), is_mask=bool(inside.masks))
