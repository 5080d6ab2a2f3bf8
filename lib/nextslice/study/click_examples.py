"""What clicks learn from a study's labels: how large each class is, and examples to tune SAM's decoder on."""

import threading
import zlib
from collections.abc import Iterator

from cachetools import LRUCache

from nextslice.dataset.cases import SliceId
from nextslice.dataset.screen.stack import as_pictures
from nextslice.images.region import Region
from nextslice.interaction.encoder import Labelled
from nextslice.interaction.outline import grid_for, resized
from nextslice.interaction.sizes import island_share, usual_share
from nextslice.interaction.views import View
from nextslice.labels.classes import ClassList
from nextslice.labels.labels import LabelView
from nextslice.labels.store import Store
from nextslice.study.images import StudyImages

MEASURED_LABELS = 8
"""A class's size comes from this many of the newest labels that show it."""
SEARCHED_LABELS = 64
"""No more than this many are read to find them, so that a rare class does not slow a click."""


class ClickExamples:
    """Reads the labels that a model may learn from, the newest first."""

    def __init__(self, store: Store, images: StudyImages) -> None:
        self._store = store
        self._images = images
        self._lock = threading.Lock()
        self._shares: LRUCache[tuple[object, ...], float | None] = LRUCache(32)

    def usual_share(self, classes: ClassList, number: int, *, without: SliceId | None) -> float | None:
        """Return the share of a slice that one structure of a class seldom exceeds, or None if no label shows one."""
        labels = self._store.labels.now(classes)
        key = (labels.index.latest, classes.revision, number, without)
        with self._lock:
            if key not in self._shares:
                self._shares[key] = usual_share(_shares(labels, number, without))
            return self._shares[key]

    def for_tuning(self, until: int) -> Iterator[Labelled]:
        """Yield the exact labels up to a version that show something, each with its whole picture."""
        labels = self._store.labels.now()
        for at in newest_first(labels):
            case = self._store.dataset.by_key.get(at.key)
            supervision = labels.index.supervision(at)
            if not case or not supervision.can_test or supervision.version > until:
                continue
            label, coverage = labels.taught(at)
            label = as_pictures(case.volume, label)
            structures = {}
            for number in coverage.whole:
                inside = labels.classes.pixels_of(label, number)
                if inside.any() and (on_grid := resized(inside, grid_for(label.shape)) > 0.5).any():
                    structures[labels.classes.ids[number - 1]] = on_grid
            if structures:
                picture = self._images.picture(case, at.slice)
                yield View(picture, Region.whole(picture.shape)), structures


def _shares(labels: LabelView, number: int, without: SliceId | None) -> list[float]:
    shares = []
    for at in newest_first(labels)[:SEARCHED_LABELS]:
        label, _ = labels.taught(at)
        inside = labels.classes.pixels_of(label, number)
        if at != without and inside.any():
            shares.append(island_share(inside))
        if len(shares) == MEASURED_LABELS:
            break
    return shares


def newest_first(labels: LabelView) -> list[SliceId]:
    """Slices that were stored together are shuffled, or an imported volume would be judged by its tip."""
    ranked = [
        (known.supervision(index).version, zlib.crc32(str(index).encode()), SliceId(key, index))
        for key, known in labels.index.volumes.items()
        for index in known.for_training
    ]
    return [at for _, _, at in sorted(ranked, reverse=True)]
