"""Walk a folder of masks and its archives, and hand each file to what pairs its kind."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from nextslice.errors import UserError
from nextslice.images.discover import walk
from nextslice.images.formats import tiff
from nextslice.images.formats.archive import Unpacked, is_archive
from nextslice.images.formats.files import TIFF, reading, split_suffix
from nextslice.images.masks.legend import Legend
from nextslice.images.masks.pairing.by_series import add_dicom_files
from nextslice.images.masks.pairing.files import pair_files
from nextslice.images.masks.pairing.index import NameIndex
from nextslice.images.masks.pairing.outcome import Pairing
from nextslice.images.masks.pairing.outlines import add_outline_files
from nextslice.images.masks.sets import Target
from nextslice.images.names import previews_among
from nextslice.images.outlines.imagej import is_roi_set
from nextslice.images.source import Skipped, shown


def pair_masks(
    folder: Path,
    targets: Sequence[Target],
    legend: Legend,
    *,
    not_masks: Iterable[Path] = (),
    descend: Callable[[Path], bool] = lambda folder: True,
    takes_blanks: bool = False,
) -> Pairing:
    """Find the image of every mask in and below `folder`, also in archives, without reading their voxels.

    Args:
        not_masks: Further files to pass over, besides those of the targets.
        descend: Says which folders to look into.
        takes_blanks: Whether an image that a file of outlines lists with none is taken to show nothing.
    """
    found = list(walk(folder, descend))
    archives = {path for _, _, unknown in found for path in unknown if is_archive(path) and not is_roi_set(path)}
    pairing = _pair_plain_files(folder, found, targets, legend, archives.union(not_masks), takes_blanks)
    for path in sorted(archives):
        _add_archive(pairing, path, shown(path, folder), targets, legend, takes_blanks)
    if not (pairing.sets or pairing.problems or pairing.notes):
        pairing.notes.append(Skipped(".", "it holds no mask"))
    return pairing


def _add_archive(
    pairing: Pairing, path: Path, name: str, targets: Sequence[Target], legend: Legend, takes_blanks: bool
) -> None:
    """Pair an archive's masks as a folder's. Its own images take part as the files that they are inside it."""
    try:
        with reading(path, quote=False):
            files = Unpacked(path)
    except UserError as error:
        pairing.problems.append(Skipped(name, str(error), is_private=True))
        return
    whole = path.resolve()
    folder = files.folder
    original = {
        replace(each, source=each.source.inside(folder)) if each.source.paths[0].resolve() == whole else each: each
        for each in targets
    }
    found = _pair_plain_files(folder, list(walk(folder, lambda inner: True)), list(original), legend, (), takes_blanks)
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
    takes_blanks: bool,
) -> Pairing:
    """Pair masks, then outlines for the images that have no mask, and then DICOM files."""
    own = {path for target in targets for path in target.source.files}
    images = {path.resolve() for path in own.union(not_masks)}
    names = {path: split_suffix(shown(path, folder))[0] for _, known, _ in found for path in known}
    previews = previews_among([*names.values(), *(target.name for target in targets)])
    files = [path for path, name in names.items() if name not in previews and path.resolve() not in images]
    others = [path for _, _, unknown in found for path in unknown if path.resolve() not in images]
    index = NameIndex(folder, targets, legend)
    pairing = pair_files(index, files)
    others = add_outline_files(pairing, index, others, takes_blanks=takes_blanks)
    add_dicom_files(pairing, folder, others, targets)
    for path in names:
        if path.suffix.lower() in TIFF and path.resolve() in images and tiff.has_overlay(path):
            reason = "its ImageJ overlay is not imported; save that from the ROI Manager, named as the image is"
            pairing.notes.append(Skipped(shown(path, folder), reason))
    return pairing
