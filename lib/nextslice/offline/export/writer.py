"""Writing masks in one format, with a table of their volumes and a note that says what they are."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal, get_args

import numpy as np
import PIL.Image
from pydicom import Dataset

from nextslice import __version__
from nextslice.arrays import Mask
from nextslice.durable import replacing, write_text
from nextslice.errors import UserError
from nextslice.images.dicom import rtstruct, seg
from nextslice.images.dicom.derived import Algorithm, Content, Structure
from nextslice.images.dicom.pacs import Pacs, PacsError
from nextslice.images.formats import nrrd
from nextslice.images.formats.files import OWN_MASK_SUFFIX, write_mask
from nextslice.images.image import Layout
from nextslice.images.masks.record import Holds, Record, record_path
from nextslice.images.slicing import planes
from nextslice.labels.classes import ClassList
from nextslice.labels.events import Origin
from nextslice.labels.standing import standing, voxel_counts, voxel_ml
from nextslice.offline.export import objects
from nextslice.offline.export.coco import CocoSet
from nextslice.offline.export.labelled import ONLY_SIGNED, Labelled
from nextslice.offline.export.nnunet import DataSet
from nextslice.offline.export.scale import is_clip
from nextslice.spreadsheets import as_table, as_text

Format = Literal["nifti", "seg-nrrd", "png", "dicom-seg", "rtstruct", "nnunet", "coco"]

SUFFIXES = {"nifti": ".nii.gz", "seg-nrrd": ".seg.nrrd", "png": ".png", "dicom-seg": ".dcm", "rtstruct": ".dcm"}
DICOM_FORMATS = {"dicom-seg": ("a SEG", seg.build), "rtstruct": ("an RTSTRUCT", rtstruct.build)}
COLUMNS = ("case", "class", "ml", "state", "who", "when", "voxels", "confirmed_slices", "total_slices", "title")
ORIGINS = (*get_args(Origin), ONLY_SIGNED)
MEANINGS: dict[Holds, str] = {
    "confirmed": "only the slices that people confirmed. All other slices are unknown, not empty",
    "complete": "the newest prediction with people's work over it. Only signed cases have been checked as a whole",
    "signed": "only signed cases, each as it was signed",
    "predicted": "the model's own predictions, without any corrections. Nobody has checked them",
}
DOUBT = (
    "Its `doubt` is the Dice that the model expects to lose on a case, and its `warning` says why a mask should not "
    "be trusted. A mask without a warning can still be wrong."
)


class MaskWriter:
    """Fills an empty folder. A mask that cannot be written is noted in `problems`, and the others go on.

    Args:
        folder: Where the files are written.
        out: What that folder is called once it is whole.
        kind: With None, each mask has its image's own format.
        pacs: Where each DICOM file is stored too.
    """

    def __init__(
        self,
        folder: Path,
        out: Path,
        kind: Format | None,
        holds: Holds,
        classes: ClassList,
        channels: int,
        pacs: Pacs | None = None,
    ) -> None:
        if pacs and kind not in DICOM_FORMATS:
            raise UserError("A PACS takes only --format dicom-seg or rtstruct.")
        self.count = 0
        self.problems: list[str] = []
        self.notes: list[str] = []
        self.holds = f"These masks hold {MEANINGS[holds]}."
        self.values = _values_in_words(classes, kind)
        self._folder = folder
        self._kind = kind
        self._pacs = pacs
        self._data_set: DataSet | CocoSet | None = None
        if kind == "nnunet":
            self._data_set = DataSet(folder, out, classes, channels)
        elif kind == "coco":
            self._data_set = CocoSet(folder, classes)
        self._channels = channels
        self._is_predicted = holds == "predicted"
        heading = (*COLUMNS, *(f"{origin}_slices" for origin in ORIGINS))
        self._rows: list[Iterable[object]] = [(*heading, "doubt", "warning") if self._is_predicted else heading]
        self._objects: list[Iterable[object]] = [objects.columns(channels)]

    def add(self, item: Labelled) -> None:
        try:
            mask = item.mask()
            measured = list(objects.object_rows(item, mask, self._channels))
            if self._data_set:
                self._data_set.add(item, mask.copy("K"))
            else:
                self._write(item, mask)
        except PacsError as error:
            raise PacsError(f"{error} Nothing is lost; export again when it is back.") from error
        except (UserError, ValueError, AttributeError) as error:  # highdicom's, for a series that lacks what it needs
            self.problems.append(f"{item.name}: {str(error).rstrip('.')}.")
        else:
            self.count += 1
            self._rows += _volumes(item, mask)
            self._objects += measured

    def finish(self, remarks: Iterable[str] = ()) -> None:
        """Write the tables, and a README that has these further lines."""
        self.notes = self._data_set.finish() if self._data_set else []
        write_text(self._folder / "volumes.csv", as_table(self._rows))
        write_text(self._folder / "objects.csv", as_table(self._objects))
        lines = [
            f"{self.count} mask(s) from nextslice {__version__}, which is for research and is not a medical device.",
            self.holds,
            f"In them, {self.values}.",
            "A .slices.json lists the slices of its mask that a person confirmed, and how each was made. "
            f"`{ONLY_SIGNED}` means that it was accepted as shown, with the signature of its case.",
            "volumes.csv gives each class's volume, with the classes inside it. It is blank where a class is unknown "
            "on some slice, and for images with no depth.",
            *([DOUBT] if self._is_predicted else []),
            "objects.csv measures each connected structure, in a clip frame by frame. Objects of one class that "
            "touch, even at a corner, count as one.",
            *self.notes,
            *remarks,
            *(["", "Left out:", *self.problems] if self.problems else []),
        ]
        write_text(self._folder / "README.txt", "\n".join([*lines, ""]))

    def _write(self, item: Labelled, mask: Mask) -> None:
        layout = item.volume.layout
        path = self._folder / (item.name + (SUFFIXES[self._kind] if self._kind else OWN_MASK_SUFFIX[layout.format]))
        if self._kind == "png" and is_clip(item.volume):
            _write_frames(self._folder / item.name, item, mask)
        else:
            self._write_file(path, item, mask)
        if item.holds != "predicted":
            write_text(record_path(path), item.record(with_values=self._kind not in DICOM_FORMATS).model_dump_json())
        if self._pacs:
            self._pacs.store(path)

    def _write_file(self, path: Path, item: Labelled, mask: Mask) -> None:
        layout = item.volume.layout
        with replacing(path) as temporary:
            if self._kind and self._kind in DICOM_FORMATS:
                _as_dicom(item, mask, self._kind).save_as(temporary, enforce_file_format=True)
            elif self._kind == "seg-nrrd":
                _write_segments(temporary, mask, layout, item.classes)
            else:
                write_mask(temporary, item.classes.with_values(mask), layout)


def _write_frames(folder: Path, item: Labelled, mask: Mask) -> None:
    """Write a PNG for each frame of a clip. One that nobody has labelled gets none, as it would pass for empty."""
    folder.mkdir(parents=True, exist_ok=True)
    frames = planes(item.classes.with_values(mask), item.volume.axis)
    for index in item.coverage if item.holds == "confirmed" else range(len(frames)):
        PIL.Image.fromarray(frames[index].T).save(folder / f"frame_{index:05d}.png")


def _values_in_words(classes: ClassList, kind: Format | None) -> str:
    has_values = kind not in (*DICOM_FORMATS, "nnunet")
    meanings = []
    for number, each in enumerate(classes.classes, 1):
        inside = f" (a part of {classes.get(each.parent).name})" if each.parent else ""
        meanings.append(f"{each.value if has_values else number} is {each.name}{inside}")
    return ", ".join(meanings)


def _write_segments(path: Path, mask: Mask, layout: Layout, classes: ClassList) -> None:
    """Write a `.seg.nrrd`. A nested class lies one layer above its outer class, which so has no hole."""
    outer = [classes.outer_classes(number) for number in range(1, len(classes.classes) + 1)]
    tables = np.zeros((1 + max(map(len, outer)), 1 + len(outer)), np.uint8)
    segments = []
    for number, each in enumerate(classes.classes, 1):
        layer = len(outer[number - 1])
        tables[layer, classes.with_inner(number)] = each.value
        segments.append(nrrd.Segment(each.name, each.value, each.colour, layer))
    layers = tables[:, mask]
    nrrd.write(path, layers if len(layers) > 1 else layers[0], layout, segments=segments)


def _as_dicom(item: Labelled, mask: Mask, kind: str) -> Dataset:
    called, build = DICOM_FORMATS[kind]
    classes = item.classes
    record = item.record(with_values=False)
    if item.volume.layout.format != "dicom":
        raise UserError(f"{called} refers to a DICOM series, and this image is not one")
    structures = [Structure(c.name, c.colour, c.code, classes.with_inner(n)) for n, c in enumerate(classes.classes, 1)]
    content = Content(structures, record, _algorithm(item, record), _description(item, record))
    with item.case.source.unpacked() as source:
        return build(mask, source.paths, content, source.part)


def _algorithm(item: Labelled, record: Record) -> Algorithm:
    if standing(item.known, item.classes).state == "untouched":
        return "AUTOMATIC"
    has_predictions = item.holds == "complete" and not record.is_all_confirmed
    is_by_hand = set(item.origins.values()) <= {"drawn", "imported"}
    return "MANUAL" if is_by_hand and not has_predictions else "SEMIAUTOMATIC"


def _description(item: Labelled, record: Record) -> str:
    if item.known.signed(item.classes):
        return "Signed"
    labelled = f"{len(record.confirmed)} of {record.total_slices} slices labelled"
    return labelled if item.holds == "confirmed" or record.is_all_confirmed else f"{labelled}, the rest predicted"


def _volumes(item: Labelled, mask: Mask) -> Iterator[Iterable[object]]:
    """Yield a row of `volumes.csv` for each class."""
    stands = standing(item.known, item.classes)
    about_case = (
        "predicted" if item.holds == "predicted" else stands.state,
        as_text(stands.who or ""),
        stands.when.isoformat(timespec="seconds") if stands.when else "",
    )
    origins = Counter(item.origins.values())
    about_slices = (len(item.coverage), item.volume.slices, as_text(item.title), *(origins[each] for each in ORIGINS))
    judged = (f"{item.predicted.doubt:.4f}", as_text(item.predicted.warning)) if item.predicted else ()
    size_ml = voxel_ml(item.volume.layout)
    unknown = item.unknown_classes
    for number, (name, count) in enumerate(zip(item.classes.names, voxel_counts(mask, item.classes), strict=True), 1):
        voxels = "" if number in unknown else count
        ml = "" if number in unknown or size_ml is None else f"{count * size_ml:.6g}"
        yield as_text(item.name), as_text(name), ml, *about_case, voxels, *about_slices, *judged
