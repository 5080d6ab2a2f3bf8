"""Which cases are of one patient, as far as their files tell."""

import re
from contextlib import suppress
from functools import lru_cache

from nextslice.dataset.cases import Dataset
from nextslice.images.dicom import headers as dicom
from nextslice.images.source import Source

BIDS_SUBJECT = re.compile(r"(?:^|/)(sub-[A-Za-z0-9]+)(?=[_/]|$)")
PLACEHOLDER = re.compile(r"(anon[a-z]*|unknown|none|0*)", re.IGNORECASE)


class Patients:
    """A pool's volumes, grouped by patient."""

    def __init__(self, dataset: Dataset) -> None:
        groups: dict[object, list[str]] = {}
        for key, case in sorted(dataset.by_key.items()):
            groups.setdefault(_patient_of(case.source, case.signature), []).append(key)
        self.groups = list(groups.values())
        """The sorted keys of each patient's volumes."""
        self.count = len(groups)
        self._groups = {key: group for group in groups.values() for key in group}

    @staticmethod
    @lru_cache(maxsize=2)
    def of(dataset: Dataset) -> "Patients":
        """Group a pool's volumes, once for each state of the pool."""
        return Patients(dataset)

    def volumes_with(self, key: str) -> list[str]:
        """Return the sorted keys of all of the volumes of this one's patient."""
        return self._groups.get(key) or [key]


def _patient_of(source: Source, signature: str) -> object:
    """DICOM's patient, the subject in a BIDS name, or else the file, which may hold several frames of a cine."""
    if source.is_dicom or source.is_packed_dicom:
        with suppress(Exception):  # the file may have gone or changed, and pydicom raises errors of many kinds
            return _dicom_patient(source, signature) or source.recording
    if subject := BIDS_SUBJECT.search(source.name):
        return subject[1]
    return source.recording


@lru_cache(maxsize=2**16)
def _dicom_patient(source: Source, signature: str) -> tuple[str, str] | None:
    """A de-identifier may give everyone the same id. A study is then the most that is known to be one person's."""
    with source.unpacked(one_file=True) as plain:
        header = dicom.header(plain.paths[0])
    patient, study = (str(header.get(keyword) or "").strip() for keyword in ("PatientID", "StudyInstanceUID"))
    if not PLACEHOLDER.fullmatch(patient):
        return "patient", patient
    return ("study", study) if study else None
