"""DICOM headers, through pydicom.

Messages never name a series' files or folders, since those are often named after the patient.
"""

import gzip
import hashlib
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pydicom
from pydicom import Dataset
from pydicom.uid import ExplicitVRBigEndian, ExplicitVRLittleEndian, ImplicitVRLittleEndian

from nextslice.arrays import Array
from nextslice.errors import UserError
from nextslice.images.formats import archive, itk
from nextslice.images.grid import Grid

SUFFIXES = (".dcm", ".dicom", ".ima", ".dcm.gz")
END_OF_FRAGMENTS = b"\xfe\xff\xdd\xe0\0\0\0\0"

# Its warnings about values that break the standard quote them, names included.
pydicom.config.settings.reading_validation_mode = pydicom.config.IGNORE
pydicom.config.settings.writing_validation_mode = pydicom.config.IGNORE


def is_named_dicom(path: Path) -> bool:
    return path.name.lower().endswith(SUFFIXES)


def starts_like_dicom(path: Path) -> bool:
    """Whether a file has DICOM's mark or, as older archives write it, starts with one of the first attributes."""
    with gzip.open(path) if _is_gzipped(path) else path.open("rb") as file:
        start = file.read(132)
    if len(start) < 132 or start[128:] == b"DICM":
        return len(start) == 132
    tags = (struct.unpack(f"{order}HHI", start[:8]) for order in "<>")
    return any(group in (2, 8) and item < 32 and (size < 256 or start[4:6].isupper()) for group, item, size in tags)


@contextmanager
def unzipped(path: Path) -> Iterator[Path]:
    """Yield the file itself, or a temporary copy if it is gzipped."""
    if not _is_gzipped(path):
        yield path
        return
    with TemporaryDirectory() as folder, gzip.open(path) as packed:
        archive.copy_within_limit(packed, copy := Path(folder, "image.dcm"))
        yield copy


def header(path: Path) -> Dataset:
    return header_and_rest(path)[0]


def header_and_rest(path: Path) -> tuple[Dataset, int]:
    """Read a file up to its pixels, and count the bytes that follow. Fragments that are cut short count as one."""
    with unzipped(path) as plain, plain.open("rb") as file:
        dataset = _with_syntax(pydicom.dcmread(file, stop_before_pixels=True, force=True))
        start, size, syntax = file.tell(), plain.stat().st_size, dataset.file_meta.TransferSyntaxUID
        if syntax == pydicom.uid.DeflatedExplicitVRLittleEndian:
            return dataset, size
        if start < size and not is_raw(dataset):
            file.seek(-len(END_OF_FRAGMENTS), 2)
            if file.read() != END_OF_FRAGMENTS and END_OF_FRAGMENTS not in plain.read_bytes()[start:]:
                return dataset, 1
        return dataset, size - start


def whole(path: Path) -> Dataset:
    """Read a file with its pixels."""
    with unzipped(path) as plain:
        return _with_syntax(pydicom.dcmread(plain, force=True))


def is_raw(dataset: Dataset) -> bool:
    """Whether the pixels are stored without compression."""
    syntax = dataset.file_meta.TransferSyntaxUID
    return syntax in (ImplicitVRLittleEndian, ExplicitVRLittleEndian, ExplicitVRBigEndian) or syntax.is_private


def frame_count(dataset: Dataset) -> int:
    return int(dataset.get("NumberOfFrames") or 1)


def series_name(uid: object) -> str:
    """Return a name that is safe in a path or a log: the UID, or a hash if an anonymiser put other text there."""
    text = str(uid).strip()
    return text if re.fullmatch(r"\d[\d.]{0,63}", text) else f"series-{hashlib.sha256(text.encode()).hexdigest()[:16]}"


def series_of(name: str) -> str:
    """Return the series of a volume's id, which ends in -2, -3, ... if the series holds several volumes."""
    found = re.fullmatch(r"(?i)(?:.*\.zip/)?(\d[\d.]*|series-\w+)(-\d+)?", name)
    return found[1] if found else name


def frame_item(dataset: Dataset, number: int, sequence: str) -> Dataset:
    """Find a frame's attributes: in its own functional group, else the shared one, else the data set itself."""
    own = dataset.get("PerFrameFunctionalGroupsSequence") or ()
    groups = [*([own[number]] if number < len(own) else []), *(dataset.get("SharedFunctionalGroupsSequence") or ())]
    return next((group[sequence][0] for group in groups if group.get(sequence)), dataset)


def frame_grid(dataset: Dataset, number: int) -> Grid:
    """Return the grid of one frame alone."""
    position = frame_item(dataset, number, "PlanePositionSequence").get("ImagePositionPatient")
    cosines = frame_item(dataset, number, "PlaneOrientationSequence").get("ImageOrientationPatient")
    measures = frame_item(dataset, number, "PixelMeasuresSequence")
    if not (position and cosines and measures.get("PixelSpacing")):
        raise UserError("it does not say where its images lie: position, orientation or pixel spacing is missing")
    return plane_grid((dataset.Columns, dataset.Rows), position, cosines, measures)


def plane_grid(shape: tuple[int, int], position: Array, cosines: Array, measures: Dataset) -> Grid:
    """Build one slice's grid from DICOM's position and orientation, and the item that has its pixel spacing."""
    along_row, along_column = np.array(cosines, float).reshape(2, 3)
    between_rows, between_columns = map(float, measures.PixelSpacing)
    normal = np.cross(along_row, along_column) * float(measures.get("SliceThickness") or 1)
    affine = np.eye(4)
    affine[:3] = np.column_stack([along_row * between_columns, along_column * between_rows, normal, position])
    return Grid.of((*shape, 1), itk.LPS @ affine)


def _is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def _with_syntax(dataset: Dataset) -> Dataset:
    """Give a file without a file header the transfer syntax that pydicom found it to have."""
    if not dataset.file_meta.get("TransferSyntaxUID"):
        is_implicit, is_little_endian = dataset.original_encoding
        explicit = ExplicitVRLittleEndian if is_little_endian else ExplicitVRBigEndian
        dataset.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian if is_implicit else explicit
    return dataset
