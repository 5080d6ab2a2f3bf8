"""Each case's complete mask and its figures, worked out when they are asked for and then kept."""

import hashlib
import threading
import time
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from cachetools import LRUCache

from nextslice.arrays import Floats, Mask
from nextslice.dataset.cases import Case
from nextslice.dataset.volume_cache import volume_cache
from nextslice.errors import UserError
from nextslice.images.slicing import planes
from nextslice.labels.labels import LabelView
from nextslice.labels.masks.doubt import expected_errors, pixel_counts, slice_doubts
from nextslice.labels.masks.layers import complete_mask, is_wholly_labelled
from nextslice.labels.standing import voxel_counts, voxel_ml
from nextslice.study.parts import Parts

KEPT_BYTES = 2**29
KEPT_CASES = 32
SECONDS_OF_INTEREST = 60
"""The list's figures are worked on for this long after someone last asked, as they compete with training."""


@dataclass(frozen=True)
class Prediction:
    """What one round's model makes of a case."""

    round: int
    mask: Mask
    errors: Floats


@dataclass(frozen=True)
class Figures:
    """What the list shows of a case's mask, and what that mask was made from."""

    round: int | None
    """None if no model had a part in it."""
    version: int
    classes_revision: int
    voxels: list[int] | None
    doubt: float | None
    """Both are None while there is no model to complete the mask."""
    voxel_ml: float | None = None


@dataclass(frozen=True)
class CaseMask:
    """A case's complete mask, as class numbers with the file's own axes."""

    mask: Mask
    labels: LabelView
    prediction: Prediction | None
    doubts: Floats
    figures: Figures
    axis: int

    @cached_property
    def hashes(self) -> list[str]:
        return [_hashed(plane.tobytes("F")) for plane in planes(self.mask, self.axis)]

    @cached_property
    def areas(self) -> list[int]:
        return [np.count_nonzero(plane) for plane in planes(self.mask, self.axis)]

    @property
    def edition(self) -> str:
        """A hash of the whole mask, by which a change names what was seen."""
        return f"{self.labels.classes.revision}-{_hashed(''.join(self.hashes).encode())}"


class CaseMasks:
    """Predictions of the cases that people have open outlive their round, so that no mask changes under anyone."""

    def __init__(self, parts: Parts) -> None:
        self.figures: dict[str, Figures] = {}
        self._parts, self._lock, self._wanted_until = parts, threading.Lock(), 0.0
        self._making = [threading.Lock() for _ in range(KEPT_CASES)]
        self._kept: LRUCache[str, CaseMask] = volume_cache(KEPT_BYTES, KEPT_CASES, lambda kept: 2 * kept.mask.nbytes)

    def of(self, case: Case, round_number: int | None = None) -> CaseMask:
        """Return a case's mask with today's labels. It rests on the given round if that is still kept."""
        key, state = case.volume.key, self._parts.scheduler.state
        with self._making[hash(key) % len(self._making)]:
            labels, newest = self._parts.store.labels.now(), state.number if state.predictor else None
            with self._lock:
                kept = self._kept.get(f"{key} {round_number or newest}") or self._kept.get(f"{key} {newest}")
            if kept and self._has_these_labels(kept.figures, key, labels):
                return kept
            is_usable = kept and kept.figures.classes_revision == labels.classes.revision
            found = self._make(case, labels, kept.prediction if kept and is_usable else None)
            with self._lock:
                self._kept[f"{key} {found.prediction.round if found.prediction else newest}"] = found
            return found

    def outdated(self) -> list[Case]:
        """List the cases whose figures are missing, and then those whose figures are old."""
        state, labels = self._parts.scheduler.state, self._parts.store.labels.now()
        missing, old = [], []
        for key, case in self._parts.store.dataset.by_key.items():
            if (figures := self.figures.get(key)) is None:
                if state.predictor or key in labels.index.volumes:
                    missing.append(case)
            elif not self._has_these_labels(figures, key, labels) or (
                state.predictor and (figures.doubt is None or figures.round not in (None, state.number))
            ):
                old.append(case)
        return missing + old

    def want_figures(self, seconds: float = SECONDS_OF_INTEREST) -> None:
        self._wanted_until = time.monotonic() + seconds

    def update_figures(self) -> None:
        """Work through the outdated cases, for as long as someone wants their figures."""
        for case in self.outdated():
            if time.monotonic() > self._wanted_until:
                return
            labels, key, state = self._parts.store.labels.now(), case.volume.key, self._parts.scheduler.state
            try:
                self._make(case, labels, None)
            except UserError:  # whoever opens the case is told why
                self.figures[key] = Figures(
                    state.number, labels.index.of(key).version, labels.classes.revision, None, 1
                )

    def _has_these_labels(self, figures: Figures, key: str, labels: LabelView) -> bool:
        version = known.version if (known := labels.index.volumes.get(key)) else 0
        return (figures.version, figures.classes_revision) == (version, labels.classes.revision)

    def _make(self, case: Case, labels: LabelView, prediction: Prediction | None) -> CaseMask:
        volume, classes, state = case.volume, labels.classes, self._parts.scheduler.state
        known, doubts = labels.index.of(volume.key), np.zeros(volume.slices)
        if is_whole := is_wholly_labelled(labels, volume):
            mask, prediction = labels.final(volume), None
        else:
            if prediction is None and state.predictor:
                predicted, counts = state.predictor.of_case_with(case, classes, pixel_counts)
                prediction = Prediction(state.number, predicted, expected_errors(counts))
            mask = complete_mask(labels, volume, prediction.mask if prediction else None)
            if prediction:
                doubts = slice_doubts(labels, volume, mask, prediction.errors)
        is_complete = is_whole or prediction is not None
        self.figures[volume.key] = figures = Figures(
            prediction.round if prediction else None,
            known.version,
            classes.revision,
            voxel_counts(mask, classes) if is_complete else None,
            min(1.0, float(doubts.sum())) if is_complete else None,
            voxel_ml(volume.layout),
        )
        return CaseMask(mask, labels, prediction, doubts, figures, volume.axis)


def _hashed(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
