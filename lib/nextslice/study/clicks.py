"""Answering clicks, boxes and scribbles with SAM and the study's own model. No label is stored here."""

import math
import threading
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np
import torch
from cachetools import LRUCache

from nextslice.arrays import Array, Floats, Mask
from nextslice.dataset.cases import Case, SliceId
from nextslice.images.region import Region
from nextslice.images.slicing import planes, turned
from nextslice.interaction.change import Change, NoChangeError, Replaces
from nextslice.interaction.encoder import Encoder
from nextslice.interaction.outline import Outliner, resized
from nextslice.interaction.prompts import Prompt
from nextslice.interaction.unsubmitted import OpenImages
from nextslice.interaction.views import Picture, View
from nextslice.labels.classes import ClassList
from nextslice.labels.image_ref import ImageRef
from nextslice.labels.slice_hashes import slice_hash
from nextslice.labels.store import Store
from nextslice.rounds.messages import Setup
from nextslice.rounds.scheduler import Scheduler
from nextslice.study.click_examples import ClickExamples
from nextslice.study.images import StudyImages
from nextslice.study.questions import Questions

KEPT_ANSWERS = 32
PREPARED_PICKS = 2
FEWEST_EXAMPLES = 6
MOST_EXAMPLES = 32
"""SAM's decoder learns from the newest labelled slices that show something."""
GROWTH = 1.5
"""It learns again once the labels have grown by this factor."""
WITHOUT_SAM = "Clicks follow the study's own model and the image's shades, as SAM {}."


@dataclass(frozen=True)
class Canvas:
    """A slice as one person has it in front of them, turned as on screen."""

    case: Case
    picture: Picture
    seen: Region | None = None
    """What is on screen, if not all of it."""
    is_blind: bool = False
    """Whether it is a second reading, which must owe nothing to the first."""
    is_rough: bool = False
    """Whether the answer will be a rough label, for which one box should do."""

    def view(self, needed: Region | None = None) -> View:
        """Return the view that holds what is on screen, and another region too."""
        wanted = self.seen or Region.whole(self.picture.shape)
        if needed:
            wanted = Region(
                min(wanted.first_start, needed.first_start),
                max(wanted.first_stop, needed.first_stop),
                min(wanted.second_start, needed.second_start),
                max(wanted.second_stop, needed.second_stop),
            )
        return View.around(self.picture, wanted)


@dataclass(frozen=True)
class Clicked:
    """A slice's mask after a prompt."""

    mask: Mask
    message: str | None = None
    """Why nothing has changed."""
    note: str | None = None
    """Why SAM was not used."""


class Clicks:
    """One study's help with clicks. SAM is loaded only once someone is about to click."""

    def __init__(
        self, store: Store, scheduler: Scheduler, images: StudyImages, questions: Questions, setup: Setup
    ) -> None:
        self._questions = questions
        self._store = store
        self._scheduler = scheduler
        self._images = images
        self._settings = settings = setup.settings
        self._examples = ClickExamples(store, images)
        self._lock = threading.Lock()
        self._learnt_at = 0
        self._encoder = Encoder(settings.weights, torch.device(setup.device)) if settings.sam else None
        self._answers: LRUCache[tuple[object, ...], Floats] = LRUCache(KEPT_ANSWERS)
        self.in_viewers = OpenImages()

    def close(self) -> None:
        if self._encoder:
            self._encoder.close()

    def prepare(self, canvas: Canvas, *, later: bool = False, wait: bool = False) -> None:
        """Do the slow work for a slice, and then for the next picks, before anyone clicks."""
        if encoder := self._encoder:
            encoder.want(canvas.view(), later=later)
            self._questions.try_new_labels(encoder)
            if not canvas.is_rough:  # a box uses neither the tuned decoder nor the model
                self._learn_if_due(encoder)
            if not later and not wait:
                self._prepare_next_picks(encoder)
        if not (later or canvas.is_blind or canvas.is_rough) and (predictor := self._scheduler.state.predictor):
            predictor.logits_of_slice(canvas.case, canvas.picture.index)
        if encoder and wait:
            encoder.finish()

    def answer(
        self, canvas: Canvas, mask: Mask, fixed: Array, classes: ClassList, number: int, prompts: Sequence[Prompt]
    ) -> Clicked:
        """Apply the last of the prompts that a person has given for one class. `fixed` pixels stay as they are."""
        try:
            change = Change(mask, fixed, classes, number, prompts[-1])
            if (without_island := change.whole_island()) is not None:
                return Clicked(without_island)
            inside, note = self._outline(canvas, change.structure, classes, number, prompts)
            return Clicked(change.to(inside, self._replaces(canvas, classes.ids[number - 1], prompts)), note=note)
        except NoChangeError as error:
            return Clicked(mask, str(error))

    def note_boxed(self, ref: ImageRef, class_id: str, segment: Mask, slices: Collection[int]) -> None:
        """Remember what boxes have made of a viewer's segment, so that it is a rough label unless it is edited."""
        if slices and self._settings.asks_rough:
            stack = planes(segment, ref.volume.axis)
            self._store.served.add_boxed(
                ref.volume.key, {index: slice_hash(stack[index], [class_id]) for index in slices}
            )

    def _replaces(self, canvas: Canvas, class_id: str, prompts: Sequence[Prompt]) -> Replaces:
        """In a rough answer a box is all that is said, so nothing of a wrong suggestion may be left to erase."""
        if not canvas.is_rough:
            return "inside"
        return "class" if len(prompts) == 1 and self._questions.is_single(class_id) else "structure"

    def _outline(
        self, canvas: Canvas, structure: Array, classes: ClassList, number: int, prompts: Sequence[Prompt]
    ) -> tuple[Array, str | None]:
        """Return where the structure should be after the last prompt, and why SAM was not used, if it was not."""
        last = prompts[-1]
        view = canvas.view(last.bounds)
        embedding = None
        if self._encoder and (found := self._encoder.embedding(view, last.bounds)):
            view, embedding = found
        region = view.region
        outliner = Outliner(
            structure[region.pixels],
            [each.within(region) for each in prompts if region.contains(each.bounds)],
            None if embedding and last.kind == "box" else self._predicted(canvas, classes, number, region),
            self._usual_share(canvas, classes, number) if last.adds and last.is_click else None,
            math.prod(region.shape) / structure.size,
        )
        if self._encoder and embedding:
            # It was tuned on points, in whole slices, and on the first reader's labels.
            is_familiar = region.shape == structure.shape and last.kind != "box" and not canvas.is_blind
            sam = self._encoder.decoder(classes.ids[number - 1] if is_familiar else None)
            key = (view, number, *(each.points.tobytes() for each in prompts))
            with self._lock:
                before = self._answers.get(key[:-1])
            logits = outliner.by_sam(partial(sam.decode, embedding), before)
            with self._lock:
                self._answers[key] = logits
        else:
            logits = outliner.without_sam(view.read)
        inside = structure.copy()
        inside[region.pixels] = resized(logits, region.shape) > 0
        return inside, None if embedding else self._why_without_sam()

    def _usual_share(self, canvas: Canvas, classes: ClassList, number: int) -> float | None:
        own = SliceId(canvas.picture.key, canvas.picture.index)
        return self._examples.usual_share(classes, number, without=own if canvas.is_blind else None)

    def _prepare_next_picks(self, encoder: Encoder) -> None:
        for pick in self._scheduler.state.selection.upcoming(self._settings.strategy)[:PREPARED_PICKS]:
            if case := self._store.dataset.by_key.get(pick.key):
                encoder.want(Canvas(case, self._images.picture(case, pick.slice)).view(), later=True)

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
        if self._store.labels.index.of(canvas.case.volume.key).hides_prediction:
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
        slices = list(islice(self._examples.for_tuning(record.labels_version), MOST_EXAMPLES))
        if len(slices) >= FEWEST_EXAMPLES:
            encoder.learn(slices, self._settings.seed)
