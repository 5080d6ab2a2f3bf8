"""Pair SEGs and structure sets with the series that they refer to."""

from collections.abc import Sequence
from pathlib import Path

from pydicom import Dataset

from nextslice.errors import UserError
from nextslice.images.dicom import headers as dicom
from nextslice.images.dicom.header_index import HeaderIndex
from nextslice.images.dicom.stacks import main_stack
from nextslice.images.formats.files import reading
from nextslice.images.formats.unread import why_unread
from nextslice.images.masks.files import MaskFile
from nextslice.images.masks.pairing.outcome import Pairing
from nextslice.images.masks.sets import MaskSet, Target, open_dicom_mask
from nextslice.images.source import Skipped, shown


def add_dicom_files(pairing: Pairing, folder: Path, paths: Sequence[Path], targets: Sequence[Target]) -> None:
    """Pair those of the files with no known suffix that are DICOM masks. Of several, the last has the last word."""
    index = HeaderIndex()
    members = {path: index.look_up(path, "") for path in paths}
    for path in sorted(paths, key=lambda path: members[path].made):
        try:
            if members[path].kind == "damaged":
                raise UserError("it is damaged, or not DICOM")
            if members[path].kind == "segmentation":
                drawn_on = _drawn_on(path, targets)
                is_part = len(_of_series(dicom.series_of(drawn_on[0].name), targets)) > 1
                pairing.sets += [MaskSet(each, (MaskFile(path, folder),), is_part) for each in drawn_on]
            elif members[path].kind == "annotation":
                raise UserError("it holds DICOM annotations of a kind that is not read; export a SEG or an RTSTRUCT")
            elif members[path].kind == "other" and not _has_header(path) and (reason := why_unread(path)):
                raise UserError(reason)
        except UserError as error:
            pairing.problems.append(Skipped(shown(path, folder), str(error), is_private=True))


def _drawn_on(path: Path, targets: Sequence[Target]) -> list[Target]:
    """Return the volumes of a file's series. Of several, those whose images it cites."""
    with reading(path, quote=False):
        file = open_dicom_mask(path)
        series = file.series or _only_series_in_space_of(file.dataset, targets)
        if not (near := _of_series(series, targets)):
            raise UserError(f"no image is called {series}")
        if len(near) == 1:
            return near
        cited = {each.value for each in file.dataset.iterall() if each.keyword == "ReferencedSOPInstanceUID"}
        return [target for target in near if target.source.is_dicom and cited & _instances(target)] or near


def _instances(target: Target) -> set[str]:
    return {frame.instance_uid for frame in main_stack(target.source.paths, target.source.part).frames}


def _of_series(series: str, targets: Sequence[Target]) -> list[Target]:
    return [
        target
        for target in targets
        if series in (dicom.series_of(each.name) for each in (target.source, *target.source.members))
    ]


def _only_series_in_space_of(dataset: Dataset, targets: Sequence[Target]) -> str:
    """Find the series of a file that names none, by their frame of reference."""
    spaces = {each.value for each in dataset.iterall() if each.keyword.endswith("FrameOfReferenceUID")}
    series = {
        dicom.series_of(target.name)
        for target in targets
        if target.source.is_dicom and dicom.header(target.source.paths[0]).get("FrameOfReferenceUID") in spaces
    }
    if len(series) != 1:
        raise UserError("it does not say which series it was drawn on")
    return series.pop()


def _has_header(path: Path) -> bool:
    return any(path.with_suffix(suffix).exists() for suffix in (".mhd", ".nhdr", ".hdr"))
