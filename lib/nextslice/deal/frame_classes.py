"""The pool's image-level classes, kept in step with their table and with the pool."""

import logging
from collections.abc import Sequence
from pathlib import Path

from nextslice.dataset.cases import Dataset, ImageClasses
from nextslice.deal.class_table import Classes, read_classes
from nextslice.errors import UserError
from nextslice.images.masks.legend import name_key
from nextslice.images.source import Skipped, Source

logger = logging.getLogger(__name__)


class FrameClasses:
    """Reads the table again only when it, or the pool, has changed."""

    def __init__(self, table: Path | None, targets: Sequence[str]) -> None:
        self._targets = targets
        self._table = None if table and table.is_dir() else table
        self._last: tuple[tuple[Dataset, str, str], ImageClasses] | None = None

    def of(self, dataset: Dataset, target: str) -> ImageClasses:
        """Return each frame's class. Frames of another class than `target`, or of none, are never requested.

        A table that cannot be used stops a start. Later, as while it is being saved, the last good one stays.
        """
        inputs = (dataset, target, Source("", (self._table,)).signature() if self._table else "")
        if self._last and self._last[0] == inputs:
            return self._last[1]
        frames = {name: c.volume.key for name, c in dataset.by_name.items() if c.volume.layout.grid.shape[2] == 1}
        try:
            found = read_classes(self._table, frames, target, self._targets) if frames else Classes({}, [])
        except UserError as error:
            if self._last is None:
                raise
            logger.warning("%s", error)
            found = Classes(
                dict(self._last[1].of), [Skipped(self._table.name if self._table else "the folders", str(error))]
            )
        volumes = [case.name for case in dataset.cases if case.name not in frames]
        skipped = found.skipped + [Skipped(name, "it is a volume, and DEAL works on frames") for name in volumes]
        unwanted = frozenset(key for key in dataset.by_key if found.of.get(key) != name_key(target))
        self._last = inputs, ImageClasses(found.of, name_key(target), unwanted, skipped)
        return self._last[1]
