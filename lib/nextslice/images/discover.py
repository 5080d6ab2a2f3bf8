"""Finding the images in a folder, by their names and, for DICOM, their headers."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from nextslice.errors import TooLargeError
from nextslice.images.dicom_index import DicomIndex
from nextslice.images.formats import SUFFIXES, split_suffix

MASK_FOLDER = re.compile(
    r"(?i)(labels?|masks?|segmentations?|annotations?|ground[ _-]?truth|gt)(t[rs])?"
    r"|(labels|masks)[ _-].*|.*[ _-](labels|masks)"
)
MASK_STEM = re.compile(r"(?i)(?:(.*)[ _.-])?(seg|segmentation|mask|label|labels|gt)")
CHANNEL_STEM = re.compile(r"(.+)_(\d{4})")
MAX_FILES = 2_000_000
SEG_FILES = "DICOM-SEG files"
MAX_CHANNEL_FILES = 8
"""More files than this in one `_0000`, `_0001`, ... run are a numbered series of separate images."""


@dataclass(frozen=True)
class Source:
    """The file, the files of several channels, or the DICOM series that holds one image."""

    name: str
    """The volume's id: its path below the folder, without suffix or channel number; or its series' UID."""
    paths: tuple[Path, ...]

    @property
    def is_dicom(self) -> bool:
        return not split_suffix(self.paths[0].name)[1]

    def signature(self) -> str:
        """Return a text that changes whenever one of the files does."""
        try:
            stats = [(path.name, path.stat()) for path in self.paths]
        except OSError:
            return ""
        text = ";".join(f"{name}:{s.st_size}:{s.st_mtime_ns}:{s.st_ctime_ns}" for name, s in stats)
        return hashlib.sha256(os.fsencode(text)).hexdigest() if self.is_dicom else text


@dataclass(frozen=True)
class Skipped:
    """A file that cannot be used, and why."""

    file: str
    reason: str
    is_private: bool = False
    """The names of DICOM files and folders are often the patient's, and stay out of logs."""


@dataclass
class Listing:
    """What a folder holds."""

    sources: list[Source] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    masks: list[str] = field(default_factory=list)
    """Folders and files that are named like masks, and so left out."""


def discover(
    root: Path, *, exclude: Callable[[Path], bool] = lambda folder: False, index: DicomIndex | None = None
) -> Listing:
    """List the images in and below `root`, without reading their voxels.

    Args:
        exclude: Says which folders to leave out.
        index: What earlier scans learnt about DICOM files.
    """
    listing, index = Listing(), index or DicomIndex()
    series: dict[str, list[Path]] = defaultdict(list)

    def descend(folder: Path) -> bool:
        if exclude(folder):
            return False
        if MASK_FOLDER.fullmatch(folder.name):
            listing.masks.append(f"{shown(folder, root)}/")
            return False
        return True

    def unlistable(error: OSError) -> None:
        listing.skipped.append(
            Skipped(shown(Path(error.filename), root), f"it cannot be listed: {error.strerror}", True)
        )

    count = 0
    for folder, paths, others in walk(root, descend, unlistable):
        if (count := count + len(paths) + len(others)) > MAX_FILES:
            raise TooLargeError(f"{root} holds more than the limit of {MAX_FILES:,} files.")
        for path in others:
            member = index.look_up(path, Source("", (path,)).signature())
            if member.kind == "damaged":
                listing.skipped.append(Skipped(shown(path, root), "it is damaged, or not DICOM", True))
            elif member.kind == "image" and root / shown(path, root) != path:
                listing.skipped.append(Skipped(shown(path, root), "its name is not valid UTF-8; rename it", True))
            elif member.kind == "image":
                series[member.series].append(path)
            elif member.kind == "segmentation" and SEG_FILES not in listing.masks:
                listing.masks.append(SEG_FILES)
        by_stem: dict[str, Path] = {}
        for path in paths:
            stem, suffix = split_suffix(path.name)
            name = shown(path, root)
            if suffix == ".seg.nrrd" or MASK_STEM.fullmatch(stem):
                listing.masks.append(name)
            elif root / name != path:
                listing.skipped.append(Skipped(name, "its name is not valid UTF-8; rename it"))
            elif stem in by_stem:
                reason = f"it has the same name as {by_stem[stem].name}, which is used; rename one of them"
                listing.skipped.append(Skipped(name, reason))
            else:
                by_stem[stem] = path
        for stem, files in _join_channels(folder, by_stem).items():
            listing.sources.append(Source(shown(folder / stem, root), files))
    index.keep()
    listing.sources += [Source(name, tuple(paths)) for name, paths in series.items()]
    listing.sources.sort(key=lambda source: source.name)
    return listing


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


def without_mask_ending(stem: str) -> str:
    """Return `case` for `case_seg` or `case_mask`."""
    return found[1] if (found := MASK_STEM.fullmatch(stem)) and found[1] else stem


def shown(path: Path, root: Path) -> str:
    """Return a path below `root` as text that JSON and SQLite accept."""
    return path.relative_to(root).as_posix().encode(errors="replace").decode()


def _join_channels(folder: Path, by_stem: dict[str, Path]) -> dict[str, tuple[Path, ...]]:
    """Join nnU-Net's `case_0000`, `case_0001` into `case`."""
    runs: dict[str, dict[int, str]] = defaultdict(dict)
    for stem in by_stem:
        if found := CHANNEL_STEM.fullmatch(stem):
            runs[found[1]][int(found[2])] = stem

    joined: dict[str, tuple[Path, ...]] = {stem: (path,) for stem, path in by_stem.items()}
    for case, run in runs.items():
        if case in by_stem or len(run) > MAX_CHANNEL_FILES or sorted(run) != list(range(len(run))):
            continue
        # Video frames are numbered in the same way, so pictures are channels only in an nnU-Net data set.
        is_picture = SUFFIXES[split_suffix(by_stem[run[0]].name)[1]] == "picture"
        if not is_picture or (folder.parent / "dataset.json").exists():
            joined[case] = tuple(joined.pop(run[number])[0] for number in sorted(run))
    return joined
