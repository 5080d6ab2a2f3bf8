"""The pool's image-level classes, kept in step with their table and with the pool."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from nextslice.dataset.cases import Dataset, Screening
from nextslice.deal.class_table import Classes, read_classes
from nextslice.deal.image_classes import ImageClasses
from nextslice.deal.judged_classes import JudgedClasses, is_frame
from nextslice.errors import UserError
from nextslice.images.masks.legend import name_key
from nextslice.images.source import Skipped, Source
from nextslice.labels.labels import LabelView

logger = logging.getLogger(__name__)


class FrameClasses:
    """Reads the table again only when it, or the pool, has changed."""

    def __init__(self, table: Path | None, targets: Sequence[str], rounds_without_masks: int) -> None:
        self._rounds_without_masks = rounds_without_masks
        self._targets = targets
        self._table = None if table and table.is_dir() else table
        self._inputs: tuple[Dataset, str, str] | None = None
        self._screening = Screening()
        self._judged = JudgedClasses()

    def of(self, dataset: Dataset, target: str) -> Screening:
        """Return each frame's class. Frames of another class than `target`, or of none, are never requested.

        A table that cannot be used stops a start. Later, as while it is being saved, the last good one stays.
        """
        inputs = (dataset, target, Source("", (self._table,)).signature() if self._table else "")
        if inputs == self._inputs:
            return self._screening
        frames = {name: c.volume.key for name, c in dataset.by_name.items() if is_frame(c)}
        try:
            found = read_classes(self._table, frames, target, self._targets) if frames else Classes({}, [])
        except UserError as error:
            if self._inputs is None:
                raise
            logger.warning("%s", error)
            problem = Skipped(self._table.name if self._table else "the folders", str(error))
            found = Classes(dict(ImageClasses.from_facts(self._screening.facts).of), [problem])
        self._inputs = inputs
        self._screening = self._screened(dataset, found, target)
        return self._screening

    def as_judged(self, dataset: Dataset, labels: LabelView, target: str) -> Screening:
        """The same from people's answers. While frames are still to be judged, they can be requested too."""
        classes, to_judge = self._judged.of(dataset, labels, name_key(target))
        screening = self._screened(dataset, Classes(classes, []), target)
        unwanted = screening.unwanted.difference(to_judge)
        return replace(screening, unwanted=unwanted, to_judge=to_judge, labels_version=labels.index.latest)

    def _screened(self, dataset: Dataset, found: Classes, target: str) -> Screening:
        volumes = [case.name for case in dataset.cases if not is_frame(case)]
        classes = ImageClasses(found.of, name_key(target))
        return Screening(
            unwanted=frozenset(key for key in dataset.by_key if not classes.shows_target(key)),
            skipped=found.skipped + [Skipped(name, "it is a volume, and DEAL works on frames") for name in volumes],
            rounds_without_masks=self._rounds_without_masks if found.of else 0,
            facts=classes.as_facts(),
        )
