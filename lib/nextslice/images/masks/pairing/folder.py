"""Walk a folder of masks and its archives, and hand each file to what pairs its kind."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from nextslice.errors import UserError
from nextslice.images.discover import walk
from nextslice.images.formats.archive import Unpacked, is_archive
from nextslice.images.formats.files import reading
from nextslice.images.masks.legend import Legend
from nextslice.images.masks.pairing.by_series import add_dicom_files
from nextslice.images.masks.pairing.files import pair_files
from nextslice.images.masks.pairing.index import NameIndex
from nextslice.images.masks.pairing.outcome import Pairing
from nextslice.images.masks.sets import Target
from nextslice.images.source import Skipped, shown

UNREAD_LABELS = (".xml", ".json", ".geojson", ".roi", ".stl")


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
    whole = path.resolve()
    folder = files.folder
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
    pairing = pair_files(NameIndex(folder, targets, legend), files)
    add_dicom_files(pairing, folder, others, targets)
    return pairing
