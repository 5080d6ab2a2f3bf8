"""Which classes a case lacks although nearly every case has them. The model has probably missed those."""

from collections.abc import Mapping

import numpy as np

from nextslice.labels.events import End
from nextslice.labels.index import VolumeLabels
from nextslice.labels.labels import LabelView
from nextslice.study.case_masks import Figures

FEWEST_CASES = 4
COMMON_SHARE = 2 / 3
"""A class is expected if this share of the cases shows it. A model that misses it in some lowers the share."""
SPECK = 0.02
"""Less than this share of a class's median size counts as none."""


class Expected:
    """The classes that nearly every scan of a study has, by the masks that have been made of them."""

    def __init__(self, figures: Mapping[str, Figures], labels: LabelView) -> None:
        self._labels = labels
        sizes = np.array([size for each in list(figures.values()) if (size := self._sizes(each)) is not None])
        self._least: dict[int, float] = {}
        for place, of_class in enumerate(sizes.T if len(sizes) >= FEWEST_CASES else ()):
            if np.mean(of_class > 0) >= COMMON_SHARE:
                self._least[place] = SPECK * float(np.median(of_class[of_class > 0]))

    def missing_in(self, key: str, figures: Figures | None) -> list[str]:
        """Return the ids of the classes to ask about. Nobody has pointed at them, or said that there is none."""
        if figures is None or figures.is_labelled or (sizes := self._sizes(figures)) is None:
            return []
        known = self._labels.index.of(key)
        classes = self._labels.classes.classes
        lacking = [classes[place] for place, least in self._least.items() if sizes[place] < least]
        return [each.id for each in lacking if _answered(known).isdisjoint(each.ids)]

    def _sizes(self, figures: Figures) -> list[float] | None:
        """Frames have no volume, and are often empty."""
        if figures.voxels and figures.voxel_ml and figures.classes_revision == self._labels.classes.revision:
            return [figures.voxel_ml * count for count in figures.voxels]
        return None


def _answered(known: VolumeLabels) -> set[str]:
    absent = (each for each in known.removals if isinstance(each, End) and len(each.slices) == each.volume.slices)
    return {each.class_id for each in absent} | {each.class_id for each in known.hints}
