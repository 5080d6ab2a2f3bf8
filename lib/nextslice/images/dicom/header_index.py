"""What the headers of a folder's files say. Each is read once."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError
from pydicom.uid import VLWholeSlideMicroscopyImageStorage

from nextslice.durable import write_text
from nextslice.images.dicom import headers as dicom
from nextslice.images.dicom.sequences import SeriesFacts
from nextslice.images.grid import Grid


class Member(BaseModel, frozen=True):
    """What one file of no known suffix is. It holds for as long as the file keeps its `signature`."""

    signature: str
    kind: Literal["image", "segmentation", "annotation", "dose", "slide", "no image", "damaged", "other"]
    series: str = ""
    made: str = ""
    """A segmentation's date and time, as text that sorts."""


class Part(BaseModel, frozen=True):
    """One of the images in a file or a series."""

    ending: str = ""
    """What its id has after that of the whole."""
    files: tuple[int, ...] = (0,)
    """Its files, by their places among those of the whole."""
    part: str = ""
    facts: SeriesFacts | None = None
    """For a stack of slices that has a place in the patient."""


class Contents(BaseModel, frozen=True):
    """What a file or a series holds."""

    signature: str = ""
    parts: tuple[Part, ...] = ()
    notes: tuple[str, ...] = ()
    data: tuple[str, ...] = ()
    """The files that a header names."""
    grid: Grid | None = None
    is_mask: bool = False


class _Entries(BaseModel):
    format: Literal[3]
    members: dict[str, Member] = {}
    contents: dict[str, Contents] = {}


class HeaderIndex:
    """Remembers what each file is, between scans of a folder and, given a `cache` file, between runs."""

    def __init__(self, cache: Path | None = None) -> None:
        self.damaged: set[Path] = set()
        """Files that have turned out to be damaged when their pixels were read. The next scan leaves them out."""
        self._cache = cache
        self._known, self._asked = _Entries(format=3), _Entries(format=3)
        if cache and cache.exists():
            try:
                self._known = _Entries.model_validate_json(cache.read_bytes())
            except ValidationError:
                cache.unlink()

    def look_up(self, path: Path, signature: str) -> Member:
        name = ascii(str(path))
        member = self._known.members.get(name)
        if member and path in self.damaged:
            member = Member(signature=member.signature, kind="damaged")
            self.damaged.remove(path)
        self._asked.members[name] = member if member and member.signature == signature else _identify(path, signature)
        return self._asked.members[name]

    def contents(self, question: str, signature: str, read: Callable[[], Contents]) -> Contents:
        """Return the answer that `read` gives, or gave for the same question and signature."""
        found = self._known.contents.get(question := ascii(question))
        if not (found and found.signature == signature):
            found = read().model_copy(update={"signature": signature})
        self._asked.contents[question] = found
        return found

    def keep(self) -> None:
        """Save the index at the end of a scan. Files that the scan did not look up are forgotten."""
        if self._cache and self._asked != self._known:
            write_text(self._cache, self._asked.model_dump_json())
        self._known, self._asked = self._asked, _Entries(format=3)


def _identify(path: Path, signature: str) -> Member:
    unreadable = Member(signature=signature, kind="damaged" if dicom.is_named_dicom(path) else "other")
    try:
        if not (path.is_file() and dicom.starts_like_dicom(path)):
            return unreadable
    except (OSError, EOFError, ValueError):
        return unreadable
    try:
        dataset, rest = dicom.header_and_rest(path)
        if not (kind := dataset.get("SOPClassUID") or dataset.file_meta.get("MediaStorageSOPClassUID")) and (
            "Rows" not in dataset
        ):
            return unreadable
        if dataset.get("Modality") in ("SEG", "RTSTRUCT"):
            made = [dataset.get(f"Content{key}") or dataset.get(f"StructureSet{key}") for key in ("Date", "Time")]
            return Member(signature=signature, kind="segmentation", made=f"{made[0]}{made[1]}")
        if kind == VLWholeSlideMicroscopyImageStorage or "TotalPixelMatrixColumns" in dataset:
            return Member(signature=signature, kind="slide")
        if not (rest and "Rows" in dataset):
            if kind and "Image" in kind.name:
                return Member(signature=signature, kind="damaged")
            has_shapes = any(each.keyword == "GraphicData" for each in dataset.iterall())
            is_annotation = has_shapes or dataset.get("Modality") == "ANN"
            return Member(signature=signature, kind="annotation" if is_annotation else "no image")
        series = dicom.series_name(dataset.get("SeriesInstanceUID") or f"folder {path.parent.name!a}")
        return Member(
            signature=signature, kind="dose" if dataset.get("Modality") == "RTDOSE" else "image", series=series
        )
    except Exception:  # pydicom's are of many kinds
        return Member(signature=signature, kind="damaged")
