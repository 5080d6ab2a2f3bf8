"""Which series each file of a folder belongs to. A file's header is read once."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, TypeAdapter, ValidationError

from nextslice.durable import write_text
from nextslice.images import dicom


class Member(BaseModel, frozen=True):
    """What one file's header says. It holds for as long as the file keeps its `signature`."""

    signature: str
    kind: Literal["image", "segmentation", "damaged", "other"]
    series: str = ""
    made: str = ""
    """A segmentation's date and time, as text that sorts."""


MEMBERS = TypeAdapter(dict[str, Member])


class DicomIndex:
    """Remembers what each file is, between scans of a folder and, given a `cache` file, between runs."""

    def __init__(self, cache: Path | None = None) -> None:
        self._cache = cache
        self._known: dict[str, Member] = {}
        self._asked: dict[str, Member] = {}
        if cache and cache.exists():
            try:
                self._known = MEMBERS.validate_json(cache.read_bytes())
            except ValidationError:
                cache.unlink()

    def look_up(self, path: Path, signature: str) -> Member:
        name = ascii(str(path))
        member = self._known.get(name)
        self._asked[name] = member if member and member.signature == signature else _identify(path, signature)
        return self._asked[name]

    def keep(self) -> None:
        """Save the index at the end of a scan. Files that the scan did not look up are forgotten."""
        if self._cache and self._asked != self._known:
            write_text(self._cache, MEMBERS.dump_json(self._asked).decode())
        self._known, self._asked = self._asked, {}


def _identify(path: Path, signature: str) -> Member:
    try:
        if not (path.is_file() and dicom.is_dicom(path)):
            return Member(signature=signature, kind="other")
        dataset = dicom.header(path)
        if dataset.get("Modality") == "SEG":
            return Member(
                signature=signature,
                kind="segmentation",
                made=f"{dataset.get('ContentDate')}{dataset.get('ContentTime')}",
            )
        if "Image" not in dataset.file_meta.MediaStorageSOPClassUID.name and "Rows" not in dataset:
            return Member(signature=signature, kind="other")
        return Member(signature=signature, kind="image", series=dicom.series_name(dataset.SeriesInstanceUID))
    except Exception as error:
        is_other = isinstance(error, OSError) and error.errno and path.suffix.lower() not in dicom.SUFFIXES
        return Member(signature=signature, kind="other" if is_other else "damaged")
