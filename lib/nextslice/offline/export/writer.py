"""Writing masks in one format, with a table of their volumes and a note that says what they are."""

import csv
import hashlib
import io
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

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
from nextslice.images.masks.record import Holds, record_path
from nextslice.labels.classes import ClassList
from nextslice.labels.standing import standing, voxel_counts, voxel_ml
from nextslice.offline.export.labelled import Labelled
from nextslice.offline.export.nnunet import DataSet
from nextslice.spreadsheets import as_text

Format = Literal["nifti", "seg-nrrd", "png", "dicom-seg", "rtstruct", "nnunet"]

SUFFIXES = {"nifti": ".nii.gz", "seg-nrrd": ".seg.nrrd", "png": ".png", "dicom-seg": ".dcm", "rtstruct": ".dcm"}
DICOM_FORMATS = {"dicom-seg": ("a SEG", seg.build), "rtstruct": ("an RTSTRUCT", rtstruct.build)}
COLUMNS = ("case", "class", "ml", "state", "who", "when", "voxels", "confirmed_slices", "total_slices")
MEANINGS: dict[Holds, str] = {
    "confirmed": "only the slices that people confirmed. All other slices are unknown, not empty",
    "complete": "the newest prediction with people's work over it. Only signed cases have been checked as a whole",
    "signed": "only signed cases, each as it was signed",
    "predicted": "the model's own predictions, without any corrections. Nobody has checked them",
}


class MaskWriter:
    """Fills an empty folder. A mask that cannot be written is noted in `problems`, and the others go on.

    Args:
        kind: With None, each mask has its image's own format.
        pacs: Where each DICOM file is stored too.
    """

    def __init__(
        self, out: Path, kind: Format | None, holds: Holds, classes: ClassList, channels: int, pacs: Pacs | None = None
    ) -> None:
        if pacs and kind not in DICOM_FORMATS:
            raise UserError("A PACS takes only --format dicom-seg or rtstruct.")
        self.count, self.problems, self.notes = 0, list[str](), list[str]()
        self.holds = f"These masks hold {MEANINGS[holds]}."
        has_values = kind not in (*DICOM_FORMATS, "nnunet")
        self.values = ", ".join(f"{c.value if has_values else n} is {c.name}" for n, c in enumerate(classes.classes, 1))
        self._out, self._kind, self._pacs = out, kind, pacs
        self._data_set = DataSet(out, classes, channels) if kind == "nnunet" else None
        self._rows: list[Iterable[object]] = [COLUMNS]

    def add(self, item: Labelled) -> None:
        try:
            mask = item.mask()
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

    def finish(self) -> None:
        self.notes = self._data_set.finish() if self._data_set else []
        csv.writer(table := io.StringIO(), lineterminator="\n").writerows(self._rows)
        write_text(self._out / "volumes.csv", table.getvalue())
        lines = [
            f"{self.count} mask(s) from nextslice {__version__}, which is for research and is not a medical device.",
            self.holds,
            f"In them, {self.values}.",
            "A .slices.json lists the slices of its mask that a person confirmed.",
            "volumes.csv gives each class's volume, with the classes inside it. It is blank where a class is unknown "
            "on some slice, and for images with no depth.",
            *self.notes,
            *(["", "Left out:", *self.problems] if self.problems else []),
        ]
        write_text(self._out / "README.txt", "\n".join([*lines, ""]))

    def _write(self, item: Labelled, mask: Mask) -> None:
        layout, classes = item.volume.layout, item.classes
        path = self._out / (item.name + (SUFFIXES[self._kind] if self._kind else OWN_MASK_SUFFIX[layout.format]))
        dataset = _as_dicom(item, mask, self._kind) if self._kind and self._kind in DICOM_FORMATS else None
        with replacing(path) as temporary:
            if dataset:
                dataset.save_as(temporary, write_like_original=False)
            elif self._kind == "seg-nrrd":
                segments = [nrrd.Segment(each.name, each.value, each.colour) for each in classes.classes]
                nrrd.write(temporary, classes.with_values(mask), layout, segments=segments)
            else:
                write_mask(temporary, classes.with_values(mask), layout)
            if item.holds != "predicted":
                write_text(record_path(path), item.record(with_values=dataset is None).model_dump_json())
        if self._pacs and dataset:
            self._pacs.store(dataset)


def _as_dicom(item: Labelled, mask: Mask, kind: str) -> Dataset:
    (called, build), classes, record = DICOM_FORMATS[kind], item.classes, item.record(with_values=False)
    if item.volume.layout.format != "dicom":
        raise UserError(f"{called} refers to a DICOM series, and this image is not one")
    structures = [Structure(c.name, c.colour, c.code, classes.with_inner(n)) for n, c in enumerate(classes.classes, 1)]
    newest = "".join(f" {event.id} {event.time.isoformat()}" for event in item.known.events[-1:])
    edition = f"{item.volume.key}{newest} {record.classes}" + "".join(each.code for each in structures)
    if (item.holds, kind) != ("confirmed", "dicom-seg"):  # those keep the UIDs that a PACS may have already
        edition += f" {kind} {item.holds} {hashlib.sha256(mask.tobytes()).hexdigest()}"
    origins = {history[-1].confirmed[index] for index, history in item.known.confirmed.items()}
    is_manual = origins <= {"drawn", "imported"} and (item.holds != "complete" or record.is_all_confirmed)
    algorithm: Algorithm = "AUTOMATIC" if not item.known.events else "MANUAL" if is_manual else "SEMIAUTOMATIC"
    description = f"{len(record.confirmed)} of {record.total_slices} slices labelled"
    if item.known.signed(classes):
        description = "Signed"
    elif item.holds != "confirmed" and not record.is_all_confirmed:
        description += ", the rest predicted"
    with item.case.source.unpacked() as source:
        return build(mask, source.paths, Content(structures, record, edition, algorithm, description), source.part)


def _volumes(item: Labelled, mask: Mask) -> list[Iterable[object]]:
    (state, who, when, _), size_ml = standing(item.known, item.classes), voxel_ml(item.volume.layout)
    about = ("predicted" if item.holds == "predicted" else state, as_text(who or ""))
    time, unknown, rows = when.isoformat(timespec="seconds") if when else "", item.unknown_classes, []
    for number, (name, count) in enumerate(zip(item.classes.names, voxel_counts(mask, item.classes), strict=True), 1):
        voxels = "" if number in unknown else count
        ml = "" if number in unknown or size_ml is None else f"{count * size_ml:.6g}"
        slices = len(item.known.confirmed), item.volume.slices
        rows.append((as_text(item.name), as_text(name), ml, *about, time, voxels, *slices))
    return list(rows)
