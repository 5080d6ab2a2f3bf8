"""The quick model in the server: it learns from each answer, and outlines the next slices before they are opened."""

import logging
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import torch

from nextslice.arrays import Mask
from nextslice.dataset.cases import Case, SliceId
from nextslice.errors import ConflictError, NotFoundError, UserError
from nextslice.labels.assignments import Purpose
from nextslice.labels.classes import ClassList
from nextslice.labels.labels import LabelView
from nextslice.labels.store import Store
from nextslice.model.inference.prediction import restored
from nextslice.model.networks.hub import BY_NAME
from nextslice.model.quick.encoder import ENCODER, Features
from nextslice.model.quick.head import QuickModel
from nextslice.model.quick.pair import LEAST_FIT, paired, winners
from nextslice.model.quick.store import FeatureStore
from nextslice.model.training.planning import SMALL
from nextslice.rounds.messages import Setup
from nextslice.rounds.quick.fitting import fit_quick_model, learnt_slices
from nextslice.rounds.quick.teachable import slices_to_teach
from nextslice.rounds.scheduler import Scheduler
from nextslice.rounds.state import RoundState

logger = logging.getLogger(__name__)

SECONDS_BETWEEN_LOOKS = 0.2
SECONDS_BETWEEN_ATTEMPTS = 60
"""To load the encoder's weights."""
MAX_OUTLINED = 6
CHECKS = 8
"""Outlines are offered unless, over this many of the latest answers, they would have left more to correct."""
GRID_SIDE = 256
"""Outlines are worked out on a grid of this size while there is no network's."""
SLICE_BY_SLICE = (Purpose.LEARNING, Purpose.AUDIT, Purpose.VALIDATION, Purpose.OWN_CHOICE)


@dataclass(frozen=True)
class _Outline:
    """A slice's suggested mask, and the one that would be shown without the quick model."""

    mask: Mask
    plain: Mask
    round: int
    classes_revision: int


class Suggestions:
    """One thread calls `update`. A request only looks up what that has left, and so never waits for it."""

    def __init__(self, store: Store, scheduler: Scheduler, setup: Setup) -> None:
        settings = setup.settings
        self.is_enabled = settings.predict_ahead and (setup.recipe.pretrained or setup.recipe).has_quick_model
        self.revision = 0
        """Counts up whenever the outlines on offer change, so that a page can load them."""
        self.learnt_slices = 0
        """How many slices had a label when the outlines on offer were made."""
        self.is_closing = False
        self._store = store
        self._scheduler = scheduler
        self._settings = settings
        self._features = FeatureStore(store.folder / "cache", settings.imagenet_weights, torch.device(setup.device))
        self._next_attempt = 0.0
        self._model: QuickModel | None = None
        self._learnt: object = None
        self._seen: object = None
        self._outlines: dict[SliceId, _Outline] = {}
        self._offered: dict[SliceId, _Outline] = {}
        self._gains: deque[float] = deque(maxlen=CHECKS)
        self._to_encode: list[SliceId] | None = None

    def of(self, at: SliceId, state: RoundState, labels: LabelView) -> Mask | None:
        """Return a slice's outline as class numbers with the file's own axes, if a current one is on offer."""
        outline = self._offered.get(at)
        if outline and (outline.round, outline.classes_revision) == (state.number, labels.classes.revision):
            return outline.mask
        return None

    def update(self) -> None:
        """Catch up with the study. With time to spare, encode the slices that the first round will be taught on."""
        with suppress(ConflictError, NotFoundError):  # an image has just changed, so the next look will differ
            while not self.is_closing and (self._catch_up() or self._encode_ahead()):
                pass

    def _catch_up(self) -> bool:
        """Return whether there was anything to do."""
        state = self._scheduler.state
        labels = self._store.labels.now()
        wanted = self._next_slices(state, labels)
        seen = (labels.index.latest, labels.classes.revision, state.number, wanted)
        if seen == self._seen or not wanted or not self._load_encoder():
            return False
        self._seen = seen
        self._check(labels)
        self._learn(labels)
        outlines = {}
        for at in wanted:
            if self.is_closing:
                break
            case = self._store.case(at.key)
            features = self._features.of(case, at.slice)  # also with no model, to be ready for the first label
            if self._model:
                outlines[at] = _outline(self._model, features, case, at.slice, state, labels.classes)
        self._outlines = outlines
        offered = outlines if sum(self._gains) >= 0 else {}
        if offered or self._offered:
            self._offered = offered
            self.learnt_slices = len(labels.index.for_training("training")) if offered else 0
            self.revision += 1
        return True

    def _next_slices(self, state: RoundState, labels: LabelView) -> list[SliceId]:
        """Those that people hold, the newest first, and then those that they will get."""
        has_pair = state.record and state.record.teaching and state.record.teaching.trust
        held = [each for each in reversed(self._store.assignments.live()) if each.purpose in SLICE_BY_SLICE]
        if not held or (state.predictor and not has_pair):
            return []
        slices = [at for each in held for at in each.slice_ids if not labels.index.is_closed(at)]
        slices += self._scheduler.upcoming()
        by_key = self._store.dataset.by_key
        split = self._store.split
        slices = [at for at in slices if at.key not in split.test_cases]
        large = [at for at in slices if at.key in by_key and max(by_key[at.key].volume.plane_shape) > SMALL]
        return large[:MAX_OUTLINED]

    def _load_encoder(self) -> bool:
        if self._features.has_encoder or time.monotonic() < self._next_attempt:
            return self._features.has_encoder
        if self._settings.imagenet_weights is None and not BY_NAME[ENCODER].is_at_hand():
            return False
        try:
            self._features.load_encoder()
        except UserError as error:
            if not self._next_attempt:
                logger.warning("There is no quick model yet. %s", error)
            self._next_attempt = time.monotonic() + SECONDS_BETWEEN_ATTEMPTS
        return self._features.has_encoder

    def _check(self, labels: LabelView) -> None:
        """Note what each outline would have saved on a slice that has been answered since, shown or not."""
        for at, outline in self._outlines.items():
            is_answered = at.slice in labels.index.of(at.key).for_training
            if is_answered and outline.classes_revision == labels.classes.revision:
                label, coverage = labels.taught(at)
                known = np.any([coverage.flags(number) for number in coverage.regions], axis=0)
                self._gains.append(gain(outline.mask[known], outline.plain[known], label[known]))
        self._outlines = {}

    def _learn(self, labels: LabelView) -> None:
        split = self._store.split
        slices = learnt_slices(labels, split)
        learnt = (labels.classes.revision, [(at, labels.index.supervision(at).version) for at in slices])
        if learnt == self._learnt:
            return
        for at in slices:  # after an import, this takes a while
            case = split.dataset.by_key[at.key]
            if self.is_closing:
                return
            if not self._features.has(case, at.slice):
                self._features.of(case, at.slice)
        self._model = fit_quick_model(self._features, labels, split, seed=self._settings.seed)
        self._learnt = learnt

    def _encode_ahead(self) -> bool:
        """Encode one slice, and return whether there was one. Once the worker has begun, it does the rest itself."""
        if not self._model or self._scheduler.state.predictor or self._scheduler.active or self._store.catalog.unread:
            return False
        if self._to_encode is None:
            self._to_encode = slices_to_teach(self._store.split)
        if not self._to_encode:
            return False
        at = self._to_encode.pop()
        self._features.of(self._store.case(at.key), at.slice)
        return True


def gain(suggested: Mask, plain: Mask, label: Mask) -> float:
    """Return how many fewer pixels one mask leaves to correct than another: from 1 if it is right, down to -1."""
    with_it = int(np.count_nonzero(suggested != label))
    without = int(np.count_nonzero(plain != label))
    return (without - with_it) / max(1, without, with_it)


def _outline(
    model: QuickModel, features: Features, case: Case, index: int, state: RoundState, classes: ClassList
) -> _Outline:
    """The quick model draws alone until there is a network, and so it does for a class that the network lacks."""
    slicing = case.volume.slicing
    trust = [float(fit > LEAST_FIT) for fit in model.fit]
    network = torch.zeros(1 + len(trust), GRID_SIDE, GRID_SIDE)
    network[0] = 1
    if (predictor := state.predictor) and state.record and state.record.teaching:
        own = predictor.logits_of_slice(case, index).softmax(dim=0)
        numbers = torch.tensor(predictor.numbers_in(classes))
        network = own.new_zeros(1 + len(trust), *own.shape[1:]).index_add_(0, numbers, own)
        for number in predictor.classes_with_examples(classes):
            trust[number - 1] = state.record.teaching.trust.get(classes.ids[number - 1], 0)

    def as_mask(probabilities: torch.Tensor) -> Mask:
        return slicing.as_stored(winners(restored(probabilities[None], slicing)[0]).to(torch.uint8).numpy())

    pair = paired(network, model.probabilities(features, slicing.shape, network.shape[1:]), trust)
    return _Outline(as_mask(pair), as_mask(network), state.number, classes.revision)
