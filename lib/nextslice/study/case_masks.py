"""Each case's complete mask and its figures, worked out when they are asked for and then kept."""

import hashlib
import threading
import time
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from cachetools import LRUCache, cachedmethod

from nextslice.arrays import Floats, Mask
from nextslice.dataset.cases import Case, Volume
from nextslice.dataset.screen.stack import slice_checksums
from nextslice.dataset.volume_cache import volume_cache
from nextslice.errors import UserError
from nextslice.images.slicing import planes
from nextslice.labels.labels import LabelView
from nextslice.labels.masks.doubt import gap_errors, slice_doubts
from nextslice.labels.masks.layers import complete_mask, is_wholly_labelled
from nextslice.labels.masks.proposal_doubt import proposal_errors
from nextslice.labels.masks.proposed import is_wholly_proposed, proposed_classes, suggested
from nextslice.labels.standing import voxel_counts, voxel_ml
from nextslice.labels.store import Store
from nextslice.model.inference.doubt import expected_errors, pixel_counts
from nextslice.rounds.scheduler import Scheduler
from nextslice.rounds.state import RoundState
from nextslice.study.proposals import labels_under

KEPT_BYTES = 2**28
"""For the predictions, and as much again for the masks."""
KEPT_CASES = 256
"""Each person at a sheet has two dozen frames open."""
SECONDS_OF_INTEREST = 60
"""The list's figures are worked on for this long after someone last asked, as they compete with training."""


@dataclass(frozen=True)
class Prediction:
    """What one round's model makes of a case."""

    round: int
    mask: Mask
    errors: Floats
    taken_over: frozenset[int]
    """The classes in which that model is better than the proposals."""


@dataclass(frozen=True)
class Figures:
    """What the list shows of a case's mask, and what that mask was made from."""

    round: int | None
    """None if no model had a part in it."""
    version: int
    classes_revision: int
    proposal: str | None
    """The stamp of the case's proposal."""
    voxels: list[int] | None
    """None while there is no model to complete the mask."""
    doubt: float | None
    """None while there is neither a model nor a proposal."""
    voxel_ml: float | None = None
    is_labelled: bool = False
    """Whether people's labels leave nothing to a model."""


@dataclass(frozen=True)
class CaseMask:
    """A case's complete mask, as class numbers with the file's own axes."""

    mask: Mask
    labels: LabelView
    prediction: Prediction | None
    errors: Floats
    """Each slice's doubt before any label lowered it."""
    doubts: Floats
    figures: Figures
    volume: Volume

    def suggestion(self) -> Mask | None:
        """Return the proposal and the prediction, before anyone's work, with the slices along the first axis."""

        def predict(run: range) -> Mask | None:
            return planes(self.prediction.mask.copy("K"), self.volume.axis) if self.prediction else None

        return suggested(self.labels, self.volume, predict, range(self.volume.slices))

    @cached_property
    def hashes(self) -> list[int]:
        return slice_checksums(self.volume, self.mask)

    @cached_property
    def areas(self) -> list[int]:
        return [int(np.count_nonzero(plane)) for plane in planes(self.mask, self.volume.axis)]

    @property
    def edition(self) -> str:
        """A hash of the whole mask, by which a change names what was seen."""
        return f"{self.labels.classes.revision}-{hashlib.sha256(str(self.hashes).encode()).hexdigest()[:16]}"


class CaseMasks:
    """Predictions of the cases that people have open outlive their round, so that no mask changes under anyone."""

    def __init__(self, store: Store, scheduler: Scheduler) -> None:
        self.figures: dict[str, Figures] = {}
        self._store = store
        self._scheduler = scheduler
        self._wanted_until = 0.0
        self._predictions: LRUCache[Any, Prediction] = volume_cache(KEPT_BYTES, KEPT_CASES, _size)
        self._masks: LRUCache[Any, CaseMask] = volume_cache(KEPT_BYTES, KEPT_CASES, _size)
        self._errors: LRUCache[Any, Floats] = LRUCache(KEPT_CASES)
        self._making = threading.Condition()

    @property
    def round(self) -> int:
        """The newest round."""
        return self._scheduler.state.number

    def of(self, case: Case, round_number: int | None = None) -> CaseMask:
        """Return a case's mask with today's labels. It rests on the given round if that is still kept.

        Round 0 is the time before any model, so it gives the mask that the labels and a proposal make alone.
        """
        labels = self._store.labels.now()
        prediction = None
        if round_number != 0 and _takes_prediction(labels, case.volume):
            with self._making:
                prediction = self._predictions.get(_prediction_key(case, round_number, labels))
            state = self._scheduler.state
            if prediction is None and state.predictor:
                prediction = self._kept_prediction(case, state, labels)
        return self._kept_mask(case, labels, prediction)

    def outdated(self) -> list[Case]:
        """List the cases whose figures are missing, and then those whose figures are old."""
        state = self._scheduler.state
        labels = self._store.labels.now()
        missing = []
        old = []
        for key, case in self._store.dataset.by_key.items():
            if (figures := self.figures.get(key)) is None:
                if state.predictor or key in labels.index.volumes or key in labels.proposals.by_key:
                    missing.append(case)
                continue
            has_other_labels = (figures.version, figures.classes_revision, figures.proposal) != _labels_key(key, labels)
            is_hidden = key in labels.index.volumes and labels.index.of(key).hides_prediction
            has_other_model = not (figures.is_labelled or is_hidden) and figures.round != state.number
            if has_other_labels or (state.predictor and has_other_model):
                old.append(case)
        return missing + old

    def lacks_figures(self) -> bool:
        """Return whether some case that should have figures has none at all."""
        return any(case.volume.key not in self.figures for case in self.outdated()[:1])

    def want_figures(self, seconds: float = SECONDS_OF_INTEREST) -> None:
        self._wanted_until = time.monotonic() + seconds

    def update_figures(self) -> None:
        """Work through the outdated cases, for as long as someone wants their figures."""
        for case in self.outdated():
            if time.monotonic() > self._wanted_until:
                return
            labels = self._store.labels.now()
            state = self._scheduler.state
            try:
                needs_model = state.predictor and _takes_prediction(labels, case.volume)
                self._make(case, labels, _predict(case, state, labels) if needs_model else None)
            except UserError:  # whoever opens the case is told why
                self.figures[case.volume.key] = Figures(state.number, *_labels_key(case.volume.key, labels), None, 1)

    @cachedmethod(
        lambda self: self._predictions,
        key=lambda self, case, state, labels: _prediction_key(case, state.number, labels),
        condition=lambda self: self._making,
    )
    def _kept_prediction(self, case: Case, state: RoundState, labels: LabelView) -> Prediction:
        return _predict(case, state, labels)

    @cachedmethod(
        lambda self: self._masks,
        key=lambda self, case, labels, prediction: (
            case.volume.key,
            prediction.round if prediction else 0,
            labels.proposals.edition,
            *_labels_key(case.volume.key, labels),
        ),
        condition=lambda self: self._making,
    )
    def _kept_mask(self, case: Case, labels: LabelView, prediction: Prediction | None) -> CaseMask:
        return self._make(case, labels, prediction)

    def _make(self, case: Case, labels: LabelView, prediction: Prediction | None) -> CaseMask:
        volume = case.volume
        if prediction:
            labels = replace(labels, taken_over=prediction.taken_over)
        mask = complete_mask(
            labels, volume, lambda: self._store.voxels.of(case), lambda: prediction.mask if prediction else None
        )
        is_labelled = is_wholly_labelled(labels, volume)
        is_proposed = not is_labelled and bool(proposed_classes(labels, volume))
        if is_proposed:
            errors = self._errors_with_proposal(volume, labels, prediction)
        else:
            errors = prediction.errors if prediction else gap_errors(planes(mask, volume.axis))
        doubts = slice_doubts(labels, volume, mask, errors)
        is_complete = prediction is not None or is_labelled or is_wholly_proposed(labels, volume)
        self.figures[volume.key] = figures = Figures(
            prediction.round if prediction else None,
            *_labels_key(volume.key, labels),
            voxel_counts(mask, labels.classes) if is_complete else None,
            min(1.0, float(doubts.sum())) if is_complete or is_proposed else None,
            voxel_ml(volume.layout),
            is_labelled,
        )
        return CaseMask(mask, labels, prediction, errors, doubts, figures, volume)

    @cachedmethod(
        lambda self: self._errors,
        key=lambda self, volume, labels, prediction: (
            volume.key,
            prediction.round if prediction else 0,
            labels.classes.revision,
            labels.proposals.edition,
        ),
        condition=lambda self: self._making,
    )
    def _errors_with_proposal(self, volume: Volume, labels: LabelView, prediction: Prediction | None) -> Floats:
        """The proposal's errors and the model's count by the share of the classes that each gives."""
        numbers = proposed_classes(labels, volume)
        proposal = labels.proposals.by_key[volume.key]
        if prediction is None:
            return proposal_errors(labels, proposal, numbers, None)
        errors = proposal_errors(labels, proposal, numbers, planes(prediction.mask, volume.axis))
        share = len(numbers) / len(labels.classes.classes)
        return share * errors + (1 - share) * prediction.errors


def _takes_prediction(labels: LabelView, volume: Volume) -> bool:
    return not (is_wholly_labelled(labels, volume) or labels.index.of(volume.key).hides_prediction)


def _predict(case: Case, state: RoundState, labels: LabelView) -> Prediction:
    assert state.predictor
    mask, counts = state.predictor.of_case_with(case, labels.classes, pixel_counts)
    return Prediction(state.number, mask, expected_errors(counts), labels_under(state, labels).taken_over)


def _prediction_key(case: Case, round_number: int | None, labels: LabelView) -> object:
    return case.volume.key, round_number, labels.classes.ids


def _labels_key(key: str, labels: LabelView) -> tuple[int, int, str | None]:
    """Return the volume's newest event, the classes' revision, and its proposal's stamp."""
    known = labels.index.volumes.get(key)
    proposal = labels.proposals.by_key.get(key)
    return known.version if known else 0, labels.classes.revision, proposal.stamp if proposal else None


def _size(kept: Prediction | CaseMask) -> int:
    return kept.mask.nbytes
