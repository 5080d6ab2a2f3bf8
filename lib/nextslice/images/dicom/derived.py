"""What the SEGs and the structure sets that we write have in common."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from pydicom import Dataset
from pydicom.uid import UID, generate_uid

from nextslice.errors import UserError
from nextslice.images.dicom import headers as dicom
from nextslice.images.dicom.frames import Frame
from nextslice.images.dicom.stacks import main_stack
from nextslice.images.grid import Grid
from nextslice.images.masks.record import Record

PRIVATE_GROUP, CREATOR, RECORD = 0x0071, "nextslice", 0x01
MAY_BE_EMPTY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("AccessionNumber", "StudyID", "StudyDate", "StudyTime", "ReferringPhysicianName"),
)
UTF8 = "ISO_IR 192"
UNNAMED = "1"
"""Stands for a file's own UIDs until its content, from which they are made, is complete."""
NOT_CONTENT = frozenset(
    [
        f"{moment}{part}"
        for moment in ("Content", "InstanceCreation", "Series", "StructureSet")
        for part in ("Date", "Time")
    ]
    + ["ContributionDateTime", "SoftwareVersions", "AlgorithmVersion"]
)
"""These differ between two exports of the same thing."""
Algorithm = Literal["MANUAL", "SEMIAUTOMATIC", "AUTOMATIC"]


def as_label(name: str) -> str:
    """Return a name as DICOM can hold it: up to 64 characters, and no backslash, which parts values."""
    return name.replace("\\", "/")[:64]


class Code(NamedTuple):
    """A coded concept. Importing pydicom's own class loads all of its dictionaries, which takes a while."""

    value: str
    scheme_designator: str
    meaning: str


class Structure(NamedTuple):
    """A class, as a DICOM file describes it."""

    name: str
    colour: str
    code: str
    numbers: Sequence[int]
    """Its own number in the mask, and then those of the classes inside it."""

    @property
    def rgb(self) -> list[int]:
        return list(bytes.fromhex(self.colour[1:]))

    @property
    def coded(self) -> Code | None:
        if not self.code:
            return None
        scheme, value, *meaning = self.code.split(":", 2)
        return Code(value, scheme, as_label(meaning[0] if meaning else self.name))


@dataclass(frozen=True)
class Content:
    """What a file says about its mask."""

    structures: Sequence[Structure]
    record: Record
    algorithm: Algorithm
    description: str


def finish(dataset: Dataset, content: Content) -> None:
    """Add the record, and give the file UIDs that are a hash of all that it says.

    A PACS keeps the first file that has a UID. So the same content must get the same UIDs, and any other content
    others: another mask, nesting or colour, and also another pseudonym of the patient.
    """
    # Neither kind of file can say that a slice is unknown, so each carries its record in a private tag.
    dataset.SpecificCharacterSet = UTF8
    dataset.private_block(PRIVATE_GROUP, CREATOR, create=True).add_new(RECORD, "UT", content.record.model_dump_json())

    made_up = [
        each for each in dataset.iterall() if each.keyword == "DimensionOrganizationUID"
    ]  # highdicom's, at random
    for element in made_up:
        element.value = UNNAMED
    digest = _digest(dataset)
    for element in made_up:
        element.value = _uid(digest, "dimensions")
    dataset.SeriesInstanceUID = _uid(digest, "series")
    dataset.SOPInstanceUID = dataset.file_meta.MediaStorageSOPInstanceUID = _uid(digest, "instance")


def _digest(dataset: Dataset) -> str:
    digest = hashlib.sha256()
    for element in dataset.iterall():
        if element.keyword not in NOT_CONTENT:
            value = len(element.value) if element.VR == "SQ" else element.value
            data = value if isinstance(value, bytes) else str(value).encode()
            digest.update(f"{element.tag} {len(data)} ".encode() + data)
    return digest.hexdigest()


def _uid(source: str, purpose: str) -> UID:
    return generate_uid(entropy_srcs=[CREATOR, source, purpose])


@dataclass(frozen=True)
class DerivedFile:
    """A SEG or a structure set that is being read, which may be one of ours."""

    dataset: Dataset

    @property
    def record(self) -> Record | None:
        if CREATOR not in self.dataset.private_creators(PRIVATE_GROUP):
            return None
        return Record.model_validate_json(self.dataset.private_block(PRIVATE_GROUP, CREATOR)[RECORD].value)

    def full_names(self, labels: Mapping[int, str]) -> dict[int, str]:
        """Undo `as_label`, as far as the record can."""
        names = {as_label(name): name for name in record.classes} if (record := self.record) else {}
        return {number: names.get(label, label) for number, label in labels.items()}

    @property
    def has_lost_its_record(self) -> bool:
        """Whether nextslice wrote it, and a de-identifier has since removed its private tag."""
        makers = self.dataset.get("Manufacturer"), self.dataset.get("ManufacturerModelName")
        return self.record is None and CREATOR in makers


def referred_to(files: Sequence[Path], part: str) -> tuple[Grid, list[Frame], dict[Path, Dataset]]:
    """Return a series' grid, each slice's frame, and the frames' headers with all that a derived file must repeat."""
    stack = main_stack(files, part)
    frames = [channels[0] for channels in stack.slices]
    if not frames[0].is_placed or "MOSAIC" in frames[0].image_type:
        raise UserError("this format cannot be written for a mosaic, or for images with no position; choose another")
    headers = {path: dicom.header(path) for path in dict.fromkeys(frame.path for frame in frames)}
    for header in headers.values():
        header.decode()
        header.SpecificCharacterSet = UTF8
        for keyword in MAY_BE_EMPTY:
            header.setdefault(keyword, None)
        header.SliceThickness = header.get("SliceThickness") or round(stack.grid.spacing_mm[2], 6)
        if not header.get("FrameOfReferenceUID"):
            header.FrameOfReferenceUID = _uid(str(header.SeriesInstanceUID), "frame of reference")
    return stack.grid, frames, headers
