"""Image-level classes for a study with no table: what people have said of each frame, on a sheet or with a label."""

from pathlib import Path

from nextslice.dataset.cases import Case, Dataset, SliceId
from nextslice.labels.labels import LabelView

FROM_SHEETS = Path("sheets")
"""The setting's word for it, in place of a table."""
NORMAL = "no finding"
ENOUGH = 480
"""So many frames take about ten minutes to judge. The others are left until no frame with the finding is open."""


def is_frame(case: Case) -> bool:
    """Return whether DEAL can work on an image."""
    return case.volume.layout.grid.shape[2] == 1


class JudgedClasses:
    """Reads each label only once."""

    def __init__(self) -> None:
        self._shows: dict[tuple[str, int], bool] = {}

    def of(self, dataset: Dataset, labels: LabelView, target: str) -> tuple[dict[str, str], list[str]]:
        """Return the class of each frame that has one, and the frames that are to be judged before a round."""
        classes = {}
        unjudged = []
        has_open = False
        for key, case in sorted(dataset.by_key.items()):
            known = labels.index.of(key)
            at = SliceId(key, 0)
            if not is_frame(case):
                continue
            if known.present:  # a later label does not change it, as each change costs a new classifier
                classes[key] = target
                has_open |= not labels.index.is_closed(at)
            elif known.for_training:
                classes[key] = target if self._has_finding(labels, at) else NORMAL
            elif not (labels.index.is_closed(at) or known.drafts or known.is_test_case):
                unjudged.append(key)
        is_enough = len(classes) >= ENOUGH and has_open and NORMAL in classes.values()
        return classes, [] if is_enough else unjudged

    def _has_finding(self, labels: LabelView, at: SliceId) -> bool:
        version = (at.key, labels.index.supervision(at).version)
        if version not in self._shows:
            self._shows[version] = bool(labels.taught(at)[0].any())
        return self._shows[version]
