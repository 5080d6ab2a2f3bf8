"""What tells a patient's series apart, and what says that they belong together."""

import hashlib
import re

from pydantic import BaseModel
from pydicom import Dataset

from nextslice.images.grid import Grid

MODALITIES = {"CT": "ct", "PT": "pet", "NM": "spect"}
SEQUENCES = {
    "adc": r"adc|apparent",
    "t1ce": r"(t1|mp.?rage).*(post|gad|\bgd\b|\bce\b|\bkm\b|\+ ?c\b|contrast)|t1 ?(c|ce|gd)\b|(post|gad|\bce\b).*t1",
    "t1": r"t1(?!\d)|mp.?rage",
    "flair": r"flair|dark.?fluid",
    "dwi": r"dwi|diff|trace",
    "swi": r"swi|swan",
    "t2star": r"t2 ?(\*|star)",
    "t2": r"t2(?!\d)",
    "pd": r"\bpdw?\b",
}
"""The first pattern that an MR series' description has names it."""


class SeriesFacts(BaseModel, frozen=True):
    """What is needed to join a volume of a series to others."""

    study: str
    """A hash of its patient and study."""
    space: str
    """Its frame of reference."""
    kind: str | None
    """Such as `ct` or `t2`, if that can be told."""
    description: str
    """Its modality and description, without any word of the patient's name."""
    grid: Grid


def series_facts(header: Dataset, grid: Grid) -> SeriesFacts:
    """Describe a volume by the header of one of its files."""
    study = f"{header.get('PatientID')}\n{header.get('StudyInstanceUID')}"
    modality = str(header.get("Modality") or "")
    description = str(header.get("SeriesDescription") or header.get("ProtocolName") or "").lower().replace("_", " ")
    for word in re.findall(r"[^\W\d_]{3,}", str(header.get("PatientName") or "").lower()):
        description = description.replace(word, "")
    return SeriesFacts(
        study=hashlib.sha256(ascii(study).encode()).hexdigest()[:16],
        space=str(header.get("FrameOfReferenceUID") or ""),
        kind=_sequence(header, description) if modality == "MR" else MODALITIES.get(modality),
        description=" ".join([modality, *description.split()]),
        grid=grid,
    )


def _sequence(header: Dataset, description: str) -> str | None:
    if "ADC" in (header.get("ImageType") or ()):
        return "adc"
    return next((name for name, pattern in SEQUENCES.items() if re.search(pattern, description)), None)
