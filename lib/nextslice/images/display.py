"""How a DICOM series asks to be shown: its window, and a title for people."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

from pydicom import Dataset
from pydicom.multival import MultiValue

from nextslice.images.dicom import headers as dicom
from nextslice.images.source import Source

UID_DIGITS = 6


@dataclass(frozen=True)
class Display:
    """What an image's header says about showing it.

    Args:
        title: A name for people. It never holds a patient's name.
        window: The grey values to show as black and as white, if the header gives them.
        is_ct: Whether the header says that the values are Hounsfield units.
    """

    title: str
    window: tuple[float, float] | None = None
    is_ct: bool = False


def display_of(source: Source, signature: str) -> Display:
    """Read a series' header, once for each `signature` of its files. Any other image goes by its name."""
    if source.is_dicom or source.is_packed_dicom:
        with suppress(Exception):  # the file may have gone or changed, and pydicom raises errors of many kinds
            return _read(source, signature)
    return Display(source.name)


@lru_cache(maxsize=2**16)
def _read(source: Source, signature: str) -> Display:
    with source.unpacked(one_file=True) as plain:
        header = dicom.header(plain.paths[len(plain.paths) // 2])
    return Display(_title(header, source.name), _window(header), header.get("Modality") == "CT")


def _title(header: Dataset, uid: str) -> str:
    """Only coded fields are used, since staff type patients' names into descriptions and protocol names."""
    modality, part = (str(header.get(keyword) or "") for keyword in ("Modality", "BodyPartExamined"))
    names = re.findall(r"\w+", str(header.get("PatientName") or "").upper())
    is_code = re.fullmatch(r"[A-Z]{2,16}", part) and not any(name in part for name in names if len(name) > 2)
    kind = [modality if re.fullmatch(r"[A-Z]{2,8}", modality) else "DICOM", *([part.lower()] if is_code else [])]
    number = str(header.get("SeriesNumber") or "")
    return f"{' '.join(kind)}{f', series {number}' if number.isdecimal() else ''} (…{uid[-UID_DIGITS:]})"


def _window(header: Dataset) -> tuple[float, float] | None:
    """The first of the header's windows. That of MONOCHROME1 is left out, since the decoder inverts the values."""
    item = dicom.frame_item(header, int(header.get("NumberOfFrames") or 1) // 2, "FrameVOILUTSequence")
    try:
        values = item.get("WindowCenter"), item.get("WindowWidth")
        centre, width = (float(value[0] if isinstance(value, MultiValue) else value) for value in values)
    except (TypeError, ValueError, IndexError):
        return None
    is_usable = header.get("PhotometricInterpretation") == "MONOCHROME2" and width > 0 and math.isfinite(centre + width)
    return (centre - width / 2, centre + width / 2) if is_usable else None
