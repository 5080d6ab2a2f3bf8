"""Which volumes are kept for validation."""

from dataclasses import dataclass

from nextslice.annotations.events import Split
from nextslice.annotations.index import LabelIndex
from nextslice.dataset.cases import Dataset

ONE_IN = 10
"""Of the volumes, and of the requests once validation has begun."""
MIN_VOLUMES = 10
MIN_TRAINING_SLICES = 100
"""With fewer labels, all of them are better spent on training."""


@dataclass(frozen=True)
class ValidationSplit:
    """Which side each volume is on.

    A volume's hash reserves it, and its first confirmed slice fixes its side for good.

    A reserved volume that someone labels before validation has begun joins the training side,
    so that a study's first labels always train.
    """

    dataset: Dataset
    label_index: LabelIndex
    enabled: bool
    unwanted: frozenset[str] = frozenset()
    """Volumes that are never requested, on either side."""

    def is_reserved(self, key: str) -> bool:
        if side := self.label_index.of(key).side:
            return side == "validation"
        return self.enabled and len(self.dataset.cases) >= MIN_VOLUMES and int(key[:8], 16) % ONE_IN == 0

    @property
    def reserved(self) -> list[str]:
        return [key for key in self.dataset.by_key if self.is_reserved(key)]

    def count(self, side: Split) -> int:
        return sum(
            len(labels.confirmed)
            for key, labels in self.label_index.volumes.items()
            if labels.side == side and key in self.dataset.by_key
        )

    @property
    def has_begun(self) -> bool:
        return self.enabled and self.count("training") >= MIN_TRAINING_SLICES

    def side_for(self, key: str) -> Split:
        return self.label_index.of(key).side or (
            "validation" if self.is_reserved(key) and self.has_begun else "training"
        )
