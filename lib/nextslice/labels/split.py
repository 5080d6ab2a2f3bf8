"""Which volumes a model may learn from, which validate it, and which are locked away to test it."""

from dataclasses import dataclass
from functools import cached_property

from nextslice.dataset.cases import Dataset
from nextslice.labels.events import Split
from nextslice.labels.index import LabelIndex
from nextslice.labels.patients import Patients

ONE_IN = 10
"""Of the patients, and of the requests once validation has begun."""
MIN_PATIENTS = 10
MIN_TRAINING_SLICES = 100
"""With fewer labels, all of them are better spent on training."""


@dataclass(frozen=True)
class ValidationSplit:
    """Which side each volume is on.

    A hash reserves a patient's volumes together, and their first confirmed slice fixes their side for good.

    A reserved volume that someone labels before validation has begun joins the training side,
    so that a study's first labels always train.
    """

    dataset: Dataset
    label_index: LabelIndex
    enabled: bool
    screened_out: frozenset[str] = frozenset()
    """Volumes that the study's method never asks for."""

    @cached_property
    def test_cases(self) -> frozenset[str]:
        """The marked volumes, with all others of their patients. A patient's new scan is locked before it is marked."""
        marked = [key for key, labels in self.label_index.volumes.items() if labels.is_test_case]
        return frozenset(other for key in marked for other in Patients.of(self.dataset).volumes_with(key))

    @cached_property
    def unwanted(self) -> frozenset[str]:
        """The volumes whose slices are never requested or scored."""
        return self.screened_out | self.test_cases

    def may_learn_from(self, key: str) -> bool:
        """Return whether a model may learn from a volume in any way, also from its pixels alone."""
        return key not in self.test_cases and not self.is_reserved(key)

    def is_reserved(self, key: str) -> bool:
        """Return whether a volume is kept for validation. A test case never is."""
        if key in self.test_cases:
            return False
        if side := self._fixed_side(key):
            return side == "validation"
        if not self.enabled:
            return False
        patients = Patients.of(self.dataset)
        return patients.count >= MIN_PATIENTS and int(patients.volumes_with(key)[0][:8], 16) % ONE_IN == 0

    @property
    def reserved(self) -> list[str]:
        return [key for key in self.dataset.by_key if self.is_reserved(key)]

    def count(self, side: Split) -> int:
        return sum(
            len(labels.for_training)
            for key, labels in self.label_index.volumes.items()
            if labels.side == side and key in self.dataset.by_key
        )

    @property
    def has_begun(self) -> bool:
        return self.enabled and self.count("training") >= MIN_TRAINING_SLICES

    def side_for(self, key: str) -> Split:
        return self._fixed_side(key) or ("validation" if self.is_reserved(key) and self.has_begun else "training")

    def _fixed_side(self, key: str) -> Split | None:
        """The side that labels have fixed: the volume's own, or else those of its patient's other volumes."""
        if (own := self.label_index.of(key).side) or not self.enabled:
            return own
        known = self.label_index.volumes
        sides = {known[other].side for other in Patients.of(self.dataset).volumes_with(key) if other in known}
        return "training" if "training" in sides else "validation" if "validation" in sides else None
