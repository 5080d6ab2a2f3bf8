"""Answering clicks, boxes and scribbles with SAM and the study's own model. Nothing here is stored."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np
import torch
from cachetools import LRUCache

from nextslice.arrays import Array, Floats, Mask
from nextslice.dataset.cases import Case
from nextslice.images.region import Region
from nextslice.images.slicing import turned
from nextslice.interaction.change import Change, NoChangeError
from nextslice.interaction.encoder import Encoder, Labelled
from nextslice.interaction.outline import Outliner, grid_for, resized
from nextslice.interaction.prompts import Prompt
from nextslice.interaction.unsubmitted import OpenImages
from nextslice.interaction.views import Picture, View
from nextslice.labels.classes import ClassList
from nextslice.labels.store import Store
from nextslice.rounds.messages import Setup
from nextslice.rounds.scheduler import Scheduler
from nextslice.study.images import StudyImages

KEPT = 32
PREPARED_PICKS = 2
LEARNT_FROM = (6, 32)
"""The fewest and the most labelled slices that SAM's decoder learns from. They are the newest that show something."""
GROWTH = 1.5
"""It learns again once the labels have grown by this factor."""
WITHOUT_SAM = "Clicks follow the study's own model and the image's shades, as SAM {}."


@dataclass(frozen=True)
class Canvas:
    """A slice as one person has it in front of them, turned as on screen."""

    case: Case
    picture: Picture
    seen: Region | None = None
    """The part that is on screen, if not all."""
    is_blind: bool = False
    """Whether it is a second reading, which must owe nothing to the first."""

    def view(self, *needed: Region) -> View:
        boxes = np.array([self.seen or Region.whole(self.picture.shape), *needed])
        (top, _, left, _), (_, bottom, _, right) = boxes.min(axis=0).tolist(), boxes.max(axis=0).tolist()
        return View.around(self.picture, Region(top, bottom, left, right))


@dataclass(frozen=True)
class Clicked:
    """A slice's mask after a prompt."""

    mask: Mask
    message: str | None = None
    """Why nothing has changed."""
    note: str | None = None
    """Why SAM had no part in it."""


class Clicks:
    """One study's help with clicks. SAM is loaded only once someone is about to click."""

    def __init__(self, store: Store, scheduler: Scheduler, images: StudyImages, setup: Setup) -> None:
        self._store = store
        self._scheduler = scheduler
        self._images = images
        self._settings = settings = setup.settings
        self._lock = threading.Lock()
        self._learnt_at = 0
        self._encoder = Encoder(settings.weights, torch.device(setup.device)) if settings.sam else None
        self._answers: LRUCache[tuple[object, ...], Floats] = LRUCache(KEPT)
        self.in_viewers = OpenImages()

    def close(self) -> None:
        if self._encoder:
            self._encoder.close()

    def prepare(self, canvas: Canvas, *, later: bool = False, wait: bool = False) -> None:
        """Do the slow work for a slice, and then for the next picks, before anyone clicks."""
        if encoder := self._encoder:
            encoder.want(canvas.view(), later=later)
            self._learn_if_due(encoder)
            by_key, selection = self._store.dataset.by_key, self._scheduler.state.selection
            for pick in () if later or wait else selection.upcoming(self._settings.strategy)[:PREPARED_PICKS]:
                if case := by_key.get(pick.key):
                    encoder.want(Canvas(case, self._images.picture(case, pick.slice)).view(), later=True)
        if not later and not canvas.is_blind and (predictor := self._scheduler.state.predictor):
            predictor.logits_of_slice(canvas.case, canvas.picture.index)
        if encoder and wait:
            encoder.finish()

    def answer(
        self, canvas: Canvas, mask: Mask, fixed: Array, classes: ClassList, number: int, prompts: Sequence[Prompt]
    ) -> Clicked:
        """Apply the last of the prompts that a person has given for one class. `fixed` pixels stay as they are."""
        view, needed = canvas.view(prompts[-1].bounds), prompts[-1].bounds
        try:
            change = Change(mask, fixed, classes, number, prompts[-1])
            if (without_island := change.whole_island()) is not None:
                return Clicked(without_island)
            found = self._encoder.embedding(view, needed) if self._encoder else None
            view = found[0] if found else view
            region = view.region
            outliner = Outliner(
                change.structure[region.pixels],
                [each.within(region) for each in prompts if region.contains(each.bounds)],
                self._predicted(canvas, classes, number, region),
            )
            if self._encoder and found:
                # It was tuned on points, in whole slices, and on the first reader's labels.
                is_familiar = region.shape == mask.shape and prompts[-1].kind != "box" and not canvas.is_blind
                sam = self._encoder.decoder(classes.ids[number - 1] if is_familiar else None)
                keys = [(view, number, *(each.points.tobytes() for each in some)) for some in (prompts[:-1], prompts)]
                with self._lock:
                    before = self._answers.get(keys[0])
                logits = outliner.by_sam(partial(sam.decode, found[1]), before)
                with self._lock:
                    self._answers[keys[1]] = logits
            else:
                logits = outliner.without_sam(view.read)
            inside = change.structure.copy()
            inside[region.pixels] = resized(logits, region.shape) > 0
            return Clicked(change.to(inside), note=None if found else self._why_without_sam())
        except NoChangeError as error:
            return Clicked(mask, str(error))

    def _why_without_sam(self) -> str:
        if not self._encoder:
            return WITHOUT_SAM.format("is turned off")
        return WITHOUT_SAM.format(
            "could not be loaded; the log says why" if self._encoder.has_failed else "is not ready"
        )

    def _predicted(self, canvas: Canvas, classes: ClassList, number: int, region: Region) -> Floats | None:
        """The model's logits for a class against all others, in a view."""
        predictor = self._scheduler.state.predictor
        if canvas.is_blind or not predictor or number not in predictor.classes_with_examples(classes):
            return None
        logits = predictor.logits_of_slice(canvas.case, canvas.picture.index)
        is_own = torch.from_numpy(np.isin(predictor.numbers_in(classes), classes.with_inner(number)))
        against = turned((logits[is_own].logsumexp(dim=0) - logits[~is_own].logsumexp(dim=0)).numpy())
        return (
            against if region.shape == canvas.picture.shape else resized(against, canvas.picture.shape)[region.pixels]
        )

    def _learn_if_due(self, encoder: Encoder) -> None:
        """It waits for a round's end, as it would compete with the training."""
        record = self._scheduler.state.record
        with self._lock:
            if not record or record.training_slices < GROWTH * self._learnt_at:
                return
            self._learnt_at = record.training_slices
        if len(slices := list(islice(self._labelled(record.labels_version), LEARNT_FROM[1]))) >= LEARNT_FROM[0]:
            encoder.learn(slices, self._settings.seed)

    def _labelled(self, until: int) -> Iterator[Labelled]:
        labels, by_key = self._store.labels.now(), self._store.dataset.by_key
        histories = [
            (known.supervision(index).answers, by_key[key], index)
            for key, known in labels.index.volumes.items()
            if key in by_key
            for index in known.for_training
            if known.supervision(index).can_test and known.supervision(index).version <= until
        ]
        for history, case, index in sorted(histories, key=lambda each: -each[0][-1].id):
            label = turned(case.volume.slicing.upright(labels.label(history, index)))
            structures = {
                labels.classes.ids[number - 1]: resized(inside, grid_for(label.shape)) > 0.5
                for number in labels.coverage(history, index).whole
                if (inside := labels.classes.pixels_of(label, number)).any()
            }
            if structures := {key: inside for key, inside in structures.items() if inside.any()}:
                yield Canvas(case, self._images.picture(case, index)).view(), structures
