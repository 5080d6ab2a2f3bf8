"""DICOM-SEG, for import and export. It is never the store: it cannot say that a slice is unknown.

So a SEG that we write carries its `Record` in a private tag.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pydicom
from pydicom import Dataset
from pydicom.sr.coding import Code
from pydicom.uid import generate_uid

from nextslice import __version__
from nextslice.arrays import Mask
from nextslice.errors import UserError
from nextslice.images import dicom
from nextslice.images.grid import Grid, place
from nextslice.images.image import check_size
from nextslice.images.legend import Legend
from nextslice.images.masks import Drawing
from nextslice.images.record import Record

PRIVATE_GROUP, CREATOR, RECORD = 0x0071, "nextslice", 0x01
MAY_BE_EMPTY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("AccessionNumber", "StudyID", "StudyDate", "StudyTime", "ReferringPhysicianName"),
)
SERIES_NUMBER = 900
TISSUE = Code("85756007", "SCT", "Tissue")
ARTIFICIAL_INTELLIGENCE = Code("123110", "DCM", "Artificial Intelligence")


@dataclass(frozen=True)
class Seg:
    dataset: Dataset

    @classmethod
    def open(cls, path: Path) -> "Seg":
        return cls(pydicom.dcmread(path))

    @property
    def series(self) -> str:
        """The name of the series that it was drawn on."""
        if not self.dataset.get("ReferencedSeriesSequence"):
            raise UserError("it does not say which series it was drawn on")
        return dicom.series_name(self.dataset.ReferencedSeriesSequence[0].SeriesInstanceUID)

    @property
    def record(self) -> Record | None:
        if CREATOR not in self.dataset.private_creators(PRIVATE_GROUP):
            return None
        return Record.model_validate_json(self.dataset.private_block(PRIVATE_GROUP, CREATOR)[RECORD].value)

    @property
    def has_lost_its_record(self) -> bool:
        """Whether nextslice wrote it, and a de-identifier has since removed its private tag."""
        return self.record is None and CREATOR in (
            self.dataset.get("Manufacturer"),
            self.dataset.get("ManufacturerModelName"),
        )

    def drawing(self, grid: Grid, classes: Legend | Sequence[str]) -> Drawing:
        """Read it as a mask on `grid`. Frames are placed by their geometry, and segments become classes by name."""
        dataset, count = self.dataset, int(self.dataset.get("NumberOfFrames") or 1)
        check_size((count, dataset.Rows, dataset.Columns))
        legend = Legend.of(classes)
        values = {int(s.SegmentNumber): legend.number(s.SegmentLabel) for s in dataset.SegmentSequence}
        half = int(dataset.get("MaximumFractionalValue") or 0) // 2
        mask = np.zeros(grid.shape, np.uint8, order="F")
        for number, pixels in enumerate(dataset.pixel_array.reshape(count, dataset.Rows, dataset.Columns)):
            if not (at := place(dicom.frame_grid(dataset, number), grid, cropped=True)):
                raise UserError(f"its frame {number + 1} does not lie on the image's grid")
            pixels, so_far = at.turn(pixels.T[:, :, None]), mask[at.region]
            if dataset.SegmentationType == "LABELMAP":
                parts = {value: pixels == segment for segment, value in values.items()}
            else:
                segment = dicom.frame_item(dataset, number, "SegmentIdentificationSequence").ReferencedSegmentNumber
                parts = {values[segment]: pixels > half}
            for value, inside in parts.items():
                legend.add_segments(so_far, inside * np.uint8(value))
        return Drawing(
            mask, tuple(name for value, name in enumerate(legend.names, 1) if value in values.values()), has_names=True
        )


def build(mask: Mask, files: Sequence[Path], record: Record, *, edition: str, is_assisted: bool) -> Dataset:
    """Build a SEG with a segment for every class, numbered as the class is. The same `edition` gives the same UIDs."""
    import highdicom

    headers = [dicom.header(path) for path in files]
    grid, stack = dicom.arrange(headers)
    frames = [channels[0] for channels in stack]
    sources = [headers[file] for file in dict.fromkeys(frame.file for frame in frames)]
    if int(sources[0].get("NumberOfFrames") or 1) > 1:
        if len(sources) > 1 or sources[0].NumberOfFrames != len(frames):
            raise UserError("a SEG cannot be written for a multi-frame series with several channels or files")
        mask = mask[:, :, np.argsort([frame.number for frame in frames])]
    for source in sources:
        source.decode()
        source.SpecificCharacterSet = "ISO_IR 192"
        for keyword in MAY_BE_EMPTY:
            source.setdefault(keyword, None)
        source.SliceThickness = source.get("SliceThickness") or round(grid.spacing_mm[2], 6)
        source.FrameOfReferenceUID = source.get("FrameOfReferenceUID") or _uid(edition, "frame of reference")

    algorithm = highdicom.AlgorithmIdentificationSequence(CREATOR, ARTIFICIAL_INTELLIGENCE, __version__)
    segments = [
        highdicom.seg.SegmentDescription(
            value,
            name,
            TISSUE,
            TISSUE,
            "SEMIAUTOMATIC" if is_assisted else "MANUAL",
            algorithm if is_assisted else None,
        )
        for value, name in enumerate(record.classes, 1)
    ]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # it quotes any patient's name that it finds oddly formed
        seg = highdicom.seg.Segmentation(
            sources,
            np.ascontiguousarray(mask.T),
            "BINARY",
            segments,
            series_instance_uid=_uid(edition, "series"),
            series_number=SERIES_NUMBER,
            sop_instance_uid=_uid(edition, "instance"),
            instance_number=1,
            manufacturer=CREATOR,
            manufacturer_model_name=CREATOR,
            software_versions=__version__,
            device_serial_number="none",
            series_description=f"{len(record.confirmed)} of {record.total_slices} slices labelled",
            omit_empty_frames=bool(mask.any()),
        )
    seg.SpecificCharacterSet = "ISO_IR 192"
    seg.private_block(PRIVATE_GROUP, CREATOR, create=True).add_new(RECORD, "UT", record.model_dump_json())
    return seg


def _uid(edition: str, purpose: str) -> str:
    return generate_uid(entropy_srcs=[CREATOR, edition, purpose])
