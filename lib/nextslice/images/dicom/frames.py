"""The 2D images of one DICOM file: where each lies, and what tells it from others at the same place."""

import os
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydicom import Dataset
from pydicom.multival import MultiValue

from nextslice.arrays import Floats
from nextslice.errors import UserError
from nextslice.images.dicom import headers as dicom
from nextslice.images.formats import itk
from nextslice.images.grid import Grid
from nextslice.images.image import check_size

PRIVATE_B_VALUES = (0x0019100C, 0x00431039, 0x20011003)
"""Siemens's, GE's and Philips's."""
IMAGES_IN_MOSAIC = 0x0019100A
ULTRASOUND_CM = 3


class Contrast(NamedTuple):
    """What differs between the images at one place. They become channels in this order."""

    time_point: float
    echo: float
    echo_ms: float
    b_value: float
    trigger_ms: float


@dataclass(frozen=True, eq=False)
class Frame:
    """One 2D image of a series."""

    path: Path
    number: int
    """The frame's number within its file."""
    corner: tuple[int, int]
    """Its first column and row within that frame, which are not 0 for a tile of a mosaic."""
    grid: Grid
    """The grid of this image alone."""
    is_placed: bool
    channels: int
    instance: int
    instance_uid: str
    scan: tuple[str, ...]
    """The patient, study and series number, which tell scans apart where a series' UID has been used again."""
    modality: str
    image_type: tuple[str, ...]
    contrast: Contrast
    acquisition: tuple[float, float]
    """Its acquisition's number, and its stack's."""

    @cached_property
    def origin(self) -> Floats:
        return self.grid.matrix[:3, 3]


def frames_of(path: Path) -> tuple[Frame, ...]:
    """List a file's images. It raises if the file is cut short."""
    stat = os.stat(path)
    return _frames_of(path, (stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))


@lru_cache(maxsize=4096)
def _frames_of(path: Path, signature: tuple[int, ...]) -> tuple[Frame, ...]:
    dataset, rest = dicom.header_and_rest(path)
    count, samples = dicom.frame_count(dataset), int(dataset.get("SamplesPerPixel") or 1)
    check_size((count, dataset.Rows, dataset.Columns, samples))
    colours, instance = str(dataset.get("PhotometricInterpretation")), int(_number(dataset.get("InstanceNumber")))
    stored = count * dataset.Rows * dataset.Columns * (2 if colours.endswith("422") else samples)
    # GDCM would fill the missing end of a file with zeros, and only warn.
    if rest < 8 + (stored * dataset.BitsAllocated // 8 if dicom.is_raw(dataset) else 0):
        raise UserError(f"its image number {instance} is cut short")

    def value(number: int, sequence: str, *keywords: str) -> float:
        items = dicom.frame_item(dataset, number, sequence), dataset
        return next((found for item in items for key in keywords if (found := _number(item.get(key)))), 0.0)

    vendor_b_value = max(_number(dataset[tag].value) if tag in dataset else 0.0 for tag in PRIVATE_B_VALUES)
    return tuple(
        Frame(
            path,
            number,
            corner,
            grid,
            is_placed,
            channels=3 if colours == "PALETTE COLOR" else samples,
            instance=instance,
            instance_uid=str(dataset.get("SOPInstanceUID")),
            scan=tuple(str(dataset.get(key)) for key in ("PatientID", "StudyInstanceUID", "SeriesNumber")),
            modality=str(dataset.get("Modality")),
            image_type=_image_type(dataset),
            contrast=Contrast(
                value(number, "FrameContentSequence", "TemporalPositionIndex", "TemporalPositionIdentifier"),
                _number(dataset.get("EchoNumbers")),
                value(number, "MREchoSequence", "EffectiveEchoTime", "EchoTime"),
                value(number, "MRDiffusionSequence", "DiffusionBValue") or vendor_b_value,
                value(number, "CardiacSynchronizationSequence", "NominalCardiacTriggerDelayTime", "TriggerTime"),
            ),
            acquisition=(_number(dataset.get("AcquisitionNumber")), value(number, "FrameContentSequence", "StackID")),
        )
        for number, corner, grid, is_placed in _places(dataset)
    )


def _places(dataset: Dataset) -> list[tuple[int, tuple[int, int], Grid, bool]]:
    """Return each image's frame number, corner and grid, and whether that grid is a place in the patient."""
    if "MOSAIC" in _image_type(dataset):
        return [(0, corner, grid, True) for corner, grid in _tiles(dataset)]
    try:
        return [(number, (0, 0), grid, True) for number, grid in enumerate(_placed_grids(dataset))]
    except (UserError, ValueError, TypeError):
        grid = Grid.of((dataset.Columns, dataset.Rows, 1), itk.LPS @ np.diag([*_pixel_spacing(dataset), 1, 1]))
        return [(number, (0, 0), grid, False) for number in range(dicom.frame_count(dataset))]


def _placed_grids(dataset: Dataset) -> list[Grid]:
    count = dicom.frame_count(dataset)
    if count == 1 or "PerFrameFunctionalGroupsSequence" in dataset:
        return [dicom.frame_grid(dataset, number) for number in range(count)]
    # Nuclear medicine, and other older kinds of file, give the first frame's place and the step to the next.
    step = _number(dataset.get("SpacingBetweenSlices"))
    if "SliceVector" in dataset and dataset.get("DetectorInformationSequence") and dataset.get("PixelSpacing"):
        detector, step = dataset.DetectorInformationSequence[0], step or _number(dataset.get("SliceThickness"))
        position, cosines = detector.get("ImagePositionPatient"), detector.get("ImageOrientationPatient")
        first = dicom.plane_grid((dataset.Columns, dataset.Rows), position, cosines, dataset)
    else:
        first = dicom.frame_grid(dataset, 0)
    if not step or "FrameTime" in dataset or "FrameTimeVector" in dataset:
        raise UserError("its frames are not slices")
    numbers = np.array(dataset.get("SliceVector") or range(1, count + 1)) - 1
    return [first.part((0, 0, number * step / first.spacing_mm[2]), first.shape) for number in numbers[:count]]


def _tiles(dataset: Dataset) -> Iterator[tuple[tuple[int, int], Grid]]:
    """Yield the corner and the grid of each slice of a Siemens mosaic."""
    with warnings.catch_warnings(action="ignore"):  # that nibabel's DICOM readers are experimental
        from nibabel.nicom.dicomwrappers import MosaicWrapper, WrapperError

    count = dataset[IMAGES_IN_MOSAIC].value if IMAGES_IN_MOSAIC in dataset else None
    try:
        mosaic = MosaicWrapper(dataset, n_mosaic=int.from_bytes(count, "little") if isinstance(count, bytes) else count)
    except WrapperError:
        raise UserError(
            "it is a mosaic whose number of slices has been removed; convert the original with dcm2niix"
        ) from None
    rows, columns, count = mosaic.image_shape
    step = mosaic.slice_normal * float(dataset.get("SpacingBetweenSlices") or dataset.SliceThickness)
    for tile in range(count):
        row, column = divmod(tile, mosaic.mosaic_size)
        position = mosaic.image_position + tile * step
        grid = dicom.plane_grid((columns, rows), position, dataset.ImageOrientationPatient, dataset)
        yield (column * columns, row * rows), grid


def _pixel_spacing(dataset: Dataset) -> tuple[float, float]:
    """Return the millimetres between columns and between rows of an image with no position; 1 if it does not say."""
    measures = dicom.frame_item(dataset, 0, "PixelMeasuresSequence")
    stated = [measures.get(key) for key in ("PixelSpacing", "ImagerPixelSpacing", "NominalScannedPixelSpacing")]
    for region in dataset.get("SequenceOfUltrasoundRegions") or ():
        if region.get("PhysicalUnitsXDirection") == region.get("PhysicalUnitsYDirection") == ULTRASOUND_CM:
            stated.append([abs(10 * _number(region.get(key))) for key in ("PhysicalDeltaY", "PhysicalDeltaX")])
    for pair in stated:
        if isinstance(pair, MultiValue | list) and len(pair) == 2 and min(map(_number, pair)) > 0:
            return float(pair[1]), float(pair[0])
    return 1.0, 1.0


def _image_type(dataset: Dataset) -> tuple[str, ...]:
    words = dataset.get("ImageType") or ()
    return (words,) if isinstance(words, str) else tuple(words)


def _number(value: Any) -> float:
    """Return an attribute's first value, or 0 if it is missing or is not a number."""
    with suppress(TypeError, ValueError, IndexError):
        first = value[0] if isinstance(value, MultiValue) else value
        return float(np.nan_to_num(float(first.split(b"\\")[0] if isinstance(first, bytes) else first)))
    return 0.0
