"""The pool's image-level classes, kept in step with their table and with the pool."""

import logging
from collections.abc import Sequence
from pathlib import Path

from nextslice.dataset.cases import Dataset
from nextslice.errors import UserError
from nextslice.images.discover import Skipped, Source
from nextslice.images.masks import name_key
from nextslice.methods.deal.class_table import Classes, read_classes

logger = logging.getLogger(__name__)


class FrameClasses:
    def __init__(self, table: Path | None, classes: Sequence[str]) -> None:
        if len(classes) > 1:
            raise UserError(f"The deal recipe segments one class, and --conf labels names {len(classes)}.")
        self.of: dict[str, str] = {}
        """By volume key."""
        self.skipped: list[Skipped] = []
        self.unwanted: frozenset[str] = frozenset()
        """Frames of another class or of none, which are never requested."""
        self._table, self._target = None if table and table.is_dir() else table, classes[0]
        self._seen: tuple[Dataset, str] | None = None

    def update(self, dataset: Dataset) -> None:
        """A table that cannot be used stops a start. Later, as while it is being saved, the last good one stays."""
        now = (dataset, Source("", (self._table,)).signature() if self._table else "")
        if now == self._seen:
            return
        frames = {name: e.volume.key for name, e in dataset.by_name.items() if e.volume.layout.grid.shape[2] == 1}
        try:
            found = read_classes(self._table, frames, self._target) if frames else Classes({}, [])
        except UserError as error:
            if self._seen is None:
                raise
            logger.warning("%s", error)
            found = Classes(self.of, [Skipped(self._table.name if self._table else "the folders", str(error))])
        volumes = [case.name for case in dataset.cases if case.name not in frames]
        self.of = found.of
        self.skipped = found.skipped + [Skipped(name, "it is a volume, and DEAL works on frames") for name in volumes]
        self.unwanted = frozenset(key for key in dataset.by_key if self.of.get(key) != name_key(self._target))
        self._seen = now
