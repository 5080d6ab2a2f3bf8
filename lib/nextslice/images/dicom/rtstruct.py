"""DICOM RT Structure Sets, for import and export."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np
from pydicom import Dataset
from pydicom.dataset import FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian, RTStructureSetStorage

from nextslice import __version__
from nextslice.arrays import Array, Mask
from nextslice.errors import UserError
from nextslice.images.dicom import headers as dicom
from nextslice.images.dicom.derived import (
    CREATOR,
    MAY_BE_EMPTY,
    UNNAMED,
    Content,
    DerivedFile,
    as_label,
    finish,
    referred_to,
)
from nextslice.images.formats import itk
from nextslice.images.grid import Grid
from nextslice.images.masks.contours import polygons
from nextslice.images.masks.drawing import Drawing
from nextslice.images.masks.legend import Legend
from nextslice.images.outlines.shapes import Shape, fill

SERIES_NUMBER = 901
STUDY_COMPONENT = "1.2.840.10008.3.1.2.3.2"
MAX_TILT = 0.6
"""By how many slices a contour may climb. Planning systems round their coordinates."""
SAME_PLANE = 0.05
MAX_CORNERS = 1800
"""DICOMweb takes only explicit VR, in which a list of numbers has at most 64 kB. A corner takes up to 36 bytes."""


@dataclass(frozen=True)
class StructureSet(DerivedFile):
    """The contours that a radiotherapy planning system drew on a series."""

    @property
    def series(self) -> str:
        """The name of the series that it was drawn on, or nothing if it does not say."""
        for frame in self.dataset.get("ReferencedFrameOfReferenceSequence") or ():
            for study in frame.get("RTReferencedStudySequence") or ():
                for series in study.get("RTReferencedSeriesSequence") or ():
                    return dicom.series_name(series.SeriesInstanceUID)
        return ""

    @property
    def names(self) -> dict[int, str]:
        """Each structure's name, by its number."""
        return self.full_names({int(e.ROINumber): str(e.ROIName) for e in self.dataset.StructureSetROISequence})

    def drawing(self, grid: Grid, classes: Legend | Sequence[str], *, is_part: bool = False) -> Drawing:
        """Fill the contours of the structures that are named as classes. `is_part` passes over those off the grid."""
        legend = Legend.of(classes)
        names = self.names
        numbers = legend.numbers(list(names.values()))
        by_slice: dict[int, list[tuple[Shape, int]]] = defaultdict(list)
        answered = set()
        notes = []
        for structure in self.dataset.get("ROIContourSequence") or ():
            name = names[int(structure.ReferencedROINumber)]
            if not numbers[name] or not (contours := _in_indices(structure, grid)):
                continue  # a structure with no contour was planned, but never drawn
            answered.add(numbers[name])
            if not is_part:
                notes += _check_fit(name, contours, grid)
            for index, rings in _by_slice(contours, grid).items():
                by_slice[index].append((Shape(name, rings, may_trace_pixels=True), numbers[name]))
        if self.record:  # in ours, a structure with no contour was looked for and not found
            answered = set(numbers.values())
        if not answered:
            raise UserError("none of its structures that are named as classes has a closed contour")
        if notes and not by_slice:
            raise UserError("its contours lie on no slice of the image")
        mask = np.zeros(grid.shape, np.uint8, order="F")
        for index, shapes in by_slice.items():
            mask[:, :, index] = fill(shapes, grid.shape[:2], legend)
        return Drawing(mask, legend.named(answered), True, legend.unknown(names.values()), notes=tuple(notes))


def _in_indices(structure: Dataset, grid: Grid) -> list[Array]:
    """Return a structure's closed contours, in the image's indices."""
    to_indices = np.linalg.inv(grid.matrix) @ itk.LPS
    contours = structure.get("ContourSequence") or ()
    closed = [each for each in contours if str(each.ContourGeometricType).startswith("CLOSED") and each.ContourData]
    return [_points(contour) @ to_indices[:3, :3].T + to_indices[:3, 3] for contour in closed]


def _check_fit(name: str, contours: Sequence[Array], grid: Grid) -> list[str]:
    """Raise if a contour crosses slices, and say if some lie beyond the first or the last."""
    if any(np.ptp(points[:, 2]) > MAX_TILT for points in contours):
        raise UserError(f"a contour of its structure {name} lies on no slice of the image")
    beyond = sum(not 0 <= round(points[:, 2].mean()) < grid.shape[2] for points in contours)
    return (
        [f"{beyond} contour(s) of its structure {name} lie beyond the end of the scan, and are left out"]
        if beyond
        else []
    )


def _by_slice(contours: Sequence[Array], grid: Grid) -> dict[int, tuple[Array, ...]]:
    """Give each slice the contours of the nearest plane. Those of two planes would cut holes into each other."""
    near = defaultdict(list)
    for points in contours:
        height = float(points[:, 2].mean())
        if 0 <= round(height) < grid.shape[2] and np.ptp(points[:, 2]) <= MAX_TILT:
            near[round(height)].append((height, points[:, :2] + 0.5))
    by_slice = {}
    for index, found in near.items():
        _, nearest = min((abs(height - index), height) for height, _ in found)
        by_slice[index] = tuple(ring for height, ring in found if abs(height - nearest) <= SAME_PLANE)
    return by_slice


def _points(contour: Dataset) -> Array:
    numbers = contour.ContourData
    if isinstance(numbers, bytes):  # in explicit VR, one over 64 kB is stored as of unknown type, and left undecoded
        numbers = numbers.rstrip(b"\0 ").decode("ascii").split("\\")
    return np.array(numbers, float).reshape(-1, 3)


def build(mask: Mask, files: Sequence[Path], content: Content, part: str = "") -> Dataset:
    """Make a structure set with a structure for every class. Its contours run between the pixels' centres."""
    _, frames, headers = referred_to(files, part)
    first = headers[frames[0].path]
    now = datetime.now()
    space = first.FrameOfReferenceUID

    def image(index: int) -> Dataset:
        header = headers[frames[index].path]
        frame = {"ReferencedFrameNumber": frames[index].number + 1} if dicom.frame_count(header) > 1 else {}
        return _item(ReferencedSOPClassUID=header.SOPClassUID, ReferencedSOPInstanceUID=header.SOPInstanceUID, **frame)

    def contours(numbers: Sequence[int]) -> Iterator[Dataset]:
        for index, frame in enumerate(frames):
            to_lps = itk.LPS @ frame.grid.matrix
            for corners in polygons(np.isin(mask[:, :, index], numbers), MAX_CORNERS):
                points = corners @ to_lps[:3, :2].T + to_lps[:3, 3]
                yield _item(
                    ContourImageSequence=[image(index)],
                    ContourGeometricType="CLOSED_PLANAR",
                    NumberOfContourPoints=len(points),
                    ContourData=[f"{value:.4f}" for value in points.ravel()],
                )

    series = _item(SeriesInstanceUID=first.SeriesInstanceUID, ContourImageSequence=list(map(image, range(len(frames)))))
    study = _item(
        ReferencedSOPClassUID=STUDY_COMPONENT,
        ReferencedSOPInstanceUID=first.StudyInstanceUID,
        RTReferencedSeriesSequence=[series],
    )
    dataset = _item(
        **{
            keyword: first.get(keyword) for keyword in (*MAY_BE_EMPTY, "StudyInstanceUID", "PositionReferenceIndicator")
        },
        SOPClassUID=RTStructureSetStorage,
        SOPInstanceUID=UNNAMED,
        SeriesInstanceUID=UNNAMED,
        SeriesNumber=SERIES_NUMBER,
        SeriesDescription=content.description,
        InstanceNumber=1,
        Modality="RTSTRUCT",
        OperatorsName=None,
        Manufacturer=CREATOR,
        ManufacturerModelName=CREATOR,
        SoftwareVersions=__version__,
        FrameOfReferenceUID=space,
        StructureSetLabel=CREATOR,
        StructureSetDescription=content.description,
        StructureSetDate=f"{now:%Y%m%d}",
        StructureSetTime=f"{now:%H%M%S}",
        ApprovalStatus="UNAPPROVED",  # a signature here is no approval for treatment
        ReferencedFrameOfReferenceSequence=[_item(FrameOfReferenceUID=space, RTReferencedStudySequence=[study])],
        StructureSetROISequence=[],
        ROIContourSequence=[],
        RTROIObservationsSequence=[],
    )
    for number, each in enumerate(content.structures, 1):
        named = _item(ROINumber=number, ROIName=as_label(each.name), ReferencedFrameOfReferenceUID=space)
        named.ROIGenerationAlgorithm = content.algorithm
        drawn = _item(ReferencedROINumber=number, ROIDisplayColor=each.rgb)
        if found := list(contours(each.numbers)):
            drawn.ContourSequence = found
        seen = _item(ObservationNumber=number, ReferencedROINumber=number, RTROIInterpretedType="", ROIInterpreter="")
        if code := each.coded:
            seen.RTROIIdentificationCodeSequence = [
                _item(CodeValue=code.value, CodingSchemeDesignator=code.scheme_designator, CodeMeaning=code.meaning)
            ]
        dataset.StructureSetROISequence.append(named)
        dataset.ROIContourSequence.append(drawn)
        dataset.RTROIObservationsSequence.append(seen)
    dataset.file_meta = FileMetaDataset(_item(TransferSyntaxUID=ExplicitVRLittleEndian))
    finish(dataset, content)
    return dataset


def _item(**attributes: object) -> Dataset:
    item = Dataset()
    for keyword, value in attributes.items():
        setattr(item, keyword, value)
    return item
