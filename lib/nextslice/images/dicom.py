"""DICOM series. pydicom reads where each frame lies, and GDCM, through ITK, decodes and rescales its pixels.

Messages never name a series' files or folders, since those are often named after the patient.
"""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom import Dataset

from nextslice.arrays import Floats
from nextslice.errors import UserError
from nextslice.images import itk
from nextslice.images.grid import Grid, place
from nextslice.images.image import Image, Layout, check_size

SUFFIXES = (".dcm", ".dicom", ".ima")
SAME_PLACE_MM = 1e-2

# Its warnings about values that break the standard quote them, names included.
pydicom.config.settings.reading_validation_mode = pydicom.config.IGNORE
pydicom.config.settings.writing_validation_mode = pydicom.config.IGNORE


@dataclass(frozen=True)
class Frame:
    """One 2D image of a series. `file` is its file's place in the series, and `order` its InstanceNumber."""

    file: int
    number: int
    """The frame's number within its file."""
    order: int
    grid: Grid
    """The grid of this frame alone."""


def is_dicom(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES or pydicom.misc.is_dicom(path)


def header(path: Path) -> Dataset:
    return pydicom.dcmread(path, stop_before_pixels=True)


def series_name(uid: object) -> str:
    """Return a name that is safe in a path or a log: the UID, or a hash if an anonymiser put other text there."""
    text = str(uid).strip()
    return text if re.fullmatch(r"\d[\d.]{0,63}", text) else f"series-{hashlib.sha256(text.encode()).hexdigest()[:16]}"


def frame_item(dataset: Dataset, number: int, sequence: str) -> Dataset:
    """Find a frame's attributes: in its own functional group, else the shared one, else the data set itself."""
    groups = [*dataset.get("PerFrameFunctionalGroupsSequence", [])[number : number + 1]]
    groups += dataset.get("SharedFunctionalGroupsSequence", [])
    return next((group[sequence][0] for group in groups if group.get(sequence)), dataset)


def frame_grid(dataset: Dataset, number: int) -> Grid:
    position = frame_item(dataset, number, "PlanePositionSequence").get("ImagePositionPatient")
    cosines = frame_item(dataset, number, "PlaneOrientationSequence").get("ImageOrientationPatient")
    measures = frame_item(dataset, number, "PixelMeasuresSequence")
    if not (position and cosines and measures.get("PixelSpacing")):
        raise UserError("it does not say where its images lie: position, orientation or pixel spacing is missing")
    along_row, along_column = np.array(cosines, float).reshape(2, 3)
    between_rows, between_columns = map(float, measures.PixelSpacing)
    normal = np.cross(along_row, along_column) * float(measures.get("SliceThickness") or 1)
    affine = np.eye(4)
    affine[:3] = np.column_stack([along_row * between_columns, along_column * between_rows, normal, position])
    return Grid.of((dataset.Columns, dataset.Rows, 1), itk.LPS @ affine)


def arrange(headers: Sequence[Dataset]) -> tuple[Grid, list[list[Frame]]]:
    """Return a series' grid, and each slice's frames. Several at one place, such as echoes, are channels."""
    frames, seen = [], set()
    for file, dataset in enumerate(headers):
        if dataset.SOPInstanceUID not in seen and "LOCALIZER" not in (dataset.get("ImageType") or ()):
            seen.add(dataset.SOPInstanceUID)
            count, order = int(dataset.get("NumberOfFrames") or 1), int(dataset.get("InstanceNumber") or 0)
            check_size((count, dataset.Rows, dataset.Columns))
            frames += [Frame(file, number, order, frame_grid(dataset, number)) for number in range(count)]
    if not frames:
        raise UserError("it is a localizer")

    normal = frames[0].grid.directions[:, 2]
    stack: list[list[Frame]] = []
    for frame in sorted(frames, key=lambda frame: _origin(frame) @ normal):
        if not stack or (_origin(frame) - _origin(stack[-1][0])) @ normal > SAME_PLACE_MM:
            stack.append([])
        stack[-1].append(frame)
    for channels in stack:
        channels.sort(key=lambda frame: (frame.order, frame.number))

    first, affine = stack[0][0], stack[0][0].grid.matrix
    if len(stack) > 1:  # from the positions, as the thickness need not be the step, nor the step along the normal
        affine[:3, 2] = (_origin(stack[-1][0]) - _origin(first)) / (len(stack) - 1)
    grid = Grid.of((*first.grid.shape[:2], len(stack)), affine)
    if any(f.grid.shape != first.grid.shape or abs(f.grid.directions[:, 2] @ normal) < 0.999 for f in frames):
        raise UserError("its images differ in size or orientation")
    if len({len(channels) for channels in stack}) > 1:
        raise UserError("some of its slices have more images than others")
    for index, channels in enumerate(stack):
        for frame in channels:
            if not ((at := place(frame.grid, grid.part((0, 0, index), frame.grid.shape))) and at.is_identity):
                steps = np.diff([_origin(channels[0]) @ normal for channels in stack] if len(stack) > 1 else [0, 0])
                raise UserError(
                    f"its slices do not form one even grid (steps of {steps.min():.4g} to {steps.max():.4g} mm); "
                    "is an image missing?"
                )
    return grid, stack


def read(paths: Sequence[Path]) -> Image:
    """Read the files of one series as a volume."""
    headers = [header(path) for path in paths]
    grid, stack = arrange(headers)
    samples = int(headers[stack[0][0].file].get("SamplesPerPixel") or 1)
    check_size((len(stack[0]) * samples, *grid.shape))

    wanted: dict[int, list[tuple[int, int, int]]] = {}
    for index, channels in enumerate(stack):
        for channel, frame in enumerate(channels):
            wanted.setdefault(frame.file, []).append((frame.number, channel, index))
    voxels = np.zeros((len(stack[0]), samples, *grid.shape[::-1]), np.int16)
    for file, places in wanted.items():
        pixels = _pixels(paths[file], headers[file]).reshape(-1, *grid.shape[1::-1], samples)
        if voxels.dtype == np.int16 and not np.array_equal(pixels, pixels.astype(np.int16)):
            voxels = voxels.astype(np.float32)
        for number, channel, index in places:
            voxels[channel, :, index] = np.moveaxis(pixels[number], -1, 0)
    return Image(voxels.reshape(-1, *grid.shape[::-1]).transpose(0, 3, 2, 1), Layout(format="dicom", grid=grid))


def _pixels(path: Path, dataset: Dataset) -> Any:
    count, syntax = int(dataset.get("NumberOfFrames") or 1), dataset.file_meta.TransferSyntaxUID
    rescales = [frame_item(dataset, number, "PixelValueTransformationSequence") for number in range(count)]
    if len({(item.get("RescaleSlope"), item.get("RescaleIntercept")) for item in rescales}) > 1:
        raise UserError("the frames of one of its files are rescaled differently")
    # GDCM fills the missing end of a file with zeros, and only warns.
    is_raw = not (syntax.is_compressed or syntax.is_deflated)
    if (
        is_raw
        and len(pydicom.dcmread(path).PixelData) < count * dataset.Rows * dataset.Columns * dataset.BitsAllocated // 8
    ):
        raise UserError(f"its image number {dataset.get('InstanceNumber')} is cut short")
    return sitk.GetArrayFromImage(sitk.ReadImage(str(path), imageIO="GDCMImageIO"))


def _origin(frame: Frame) -> Floats:
    return frame.grid.matrix[:3, 3]
