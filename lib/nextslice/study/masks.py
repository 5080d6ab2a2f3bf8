"""Masks on their way out, to pages, viewers and scripts. `shown_mask` decides what is in them."""

import threading
from collections.abc import Iterable, Mapping

import numpy as np
from cachetools import LRUCache, cachedmethod

from nextslice.arrays import Mask
from nextslice.dataset.cases import Case
from nextslice.errors import NotFoundError
from nextslice.images.slicing import planes
from nextslice.labels.image_ref import ImageRef
from nextslice.labels.labels import LabelView
from nextslice.labels.masks.layers import Layered, shown_mask, spans_volume
from nextslice.labels.masks.proposed import blank_stack, proposed_names
from nextslice.labels.restoring import history_if_restored
from nextslice.labels.store import Store
from nextslice.labels.uploads.served import served_mask
from nextslice.rounds.scheduler import Scheduler
from nextslice.rounds.state import RoundState
from nextslice.study.case_masks import CaseMasks
from nextslice.study.model import Shown, StudyModel
from nextslice.study.proposals import labels_under
from nextslice.study.suggestions import Suggestions

KEPT_VOLUMES = 4
"""A page asks for a volume's slices in several calls, and meanwhile for those of its next request."""


class Masks:
    """Each method takes the name of the `person` who will see the mask, as they can then give no blind reading."""

    def __init__(
        self, store: Store, scheduler: Scheduler, case_masks: CaseMasks, model: StudyModel, suggestions: Suggestions
    ) -> None:
        self.serves_whole_volumes = False
        self._store = store
        self._scheduler = scheduler
        self._case_masks = case_masks
        self._model = model
        self._suggestions = suggestions
        self._kept: LRUCache[object, Layered] = LRUCache(KEPT_VOLUMES)
        self._making = threading.Condition()

    def of_slices(
        self, ref: ImageRef, first: int = 0, stop: int | None = None, *, person: str | None = None, quick: bool = True
    ) -> Shown:
        """Return a run of slices, along the first axis, with the file's other axes.

        Args:
            quick: Whether a requested slice may show the quick model's outline. A whole volume's mask never has one.
        """
        case = ref.on_disk()
        state = self._scheduler.state
        labels = self._store.labels.now()
        wanted = range(ref.volume.slices)[first:stop]
        if ref.is_blind:
            return Shown(blank_stack(ref.volume, len(wanted)), labels.classes, None, labels.index.latest)
        outlines = self._outlines(ref, state, labels, wanted) if quick else {}
        if not spans_volume(labels, ref.volume, is_finishing=False):
            stack = _with_outlines(self._layered(case, state, labels, wanted).stack, wanted, outlines)
        else:  # what the volume's own labels carry to a slice is worth more than an outline
            stack = self._whole(case, state, labels).stack[first:stop]
            may_fill = not (state.predictor or labels.index.of(ref.volume.key).removals)
            outlines = {i: mask for i, mask in outlines.items() if may_fill and not stack[i - wanted.start].any()}
            stack = _with_outlines(stack.copy("K"), wanted, outlines) if outlines else stack
        self._note_seen(person, ref, labels, wanted)
        return Shown(stack, labels.classes, state.number if state.predictor or outlines else None, labels.index.latest)

    def of_case(
        self, ref: ImageRef, first: int, stop: int | None, round_number: int | None, *, person: str | None = None
    ) -> Shown:
        """Like `of_slices`, for a case that is being finished. It keeps the given round's prediction if it can."""
        found = self._case_masks.of(ref.on_disk(), round_number)
        labels = found.labels
        self._note_seen(person, ref, labels, range(ref.volume.slices)[first:stop])
        stack = planes(found.mask, ref.volume.axis)[first:stop]
        return Shown(stack, labels.classes, found.figures.round, labels.index.latest, edition=found.edition)

    def of_volume(self, ref: ImageRef, *, person: str | None = None, model: str | None = None) -> Shown:
        """Return a whole volume with the file's own axes; or another model's prediction, alone.

        What is sent is remembered, so that an upload can be compared with it.
        """
        case = ref.on_disk()
        state = self._scheduler.state
        labels = self._store.labels.now()
        self.serves_whole_volumes = True
        if ref.is_blind:
            blank = Layered(blank_stack(ref.volume, ref.volume.slices), {}, has_suggestion=False)
            return Shown(self._sent(ref, blank, labels, person, has_labels=False), labels.classes, None)
        if model:
            self._model.check_not_hidden(case)
            other = self._model.segment(case.read(), ref.volume.axis, model=model)
            layered = Layered(planes(other.mask, ref.volume.axis), {}, has_suggestion=True)
        elif ref.is_for_signing:
            found = self._case_masks.of(case)
            labels = found.labels
            layered = Layered(planes(found.mask, ref.volume.axis), {}, has_suggestion=True)
        else:
            layered = self._layered(case, state, labels, range(ref.volume.slices))
        mask = self._sent(ref, layered, labels, person, has_labels=not model)
        round_number = state.number if state.predictor else None
        return Shown(mask, labels.classes, round_number, 0 if model else labels.index.latest)

    def proposed(self, ref: ImageRef) -> list[str]:
        """Return the names of the classes that `of_slices` takes from a proposal."""
        if ref.is_blind:
            return []
        return proposed_names(labels_under(self._scheduler.state, self._store.labels.now()), ref.volume)

    def as_last_shown(self, ref: ImageRef, indices: Iterable[int]) -> Mask:
        """Return a volume with these slices as a viewer has them: blank, unless it has fetched their mask."""
        mask = np.zeros(ref.volume.layout.grid.shape, np.uint8, order="F")
        request = ref.assignment.id if ref.assignment else None
        if any(served.request == request for served in self._store.served.latest(ref.volume.key)):
            for index in indices:
                if ref.is_for_signing:
                    shown = self.of_case(ref, index, index + 1, None)
                else:
                    shown = self.of_slices(ref, index, index + 1, quick=False)
                planes(mask, ref.volume.axis)[index] = shown.mask[0]
        return mask

    def label(self, ref: ImageRef, version: int | None = None, *, person: str | None = None) -> Shown:
        """Return a volume's confirmed slices, or all that one version stored, with 0 elsewhere."""
        labels = self._store.labels.now()
        known = labels.index.of(ref.volume.key)
        if version is not None:
            mask = labels.whole(known.event(version))
            self._note_seen(person, ref, labels, range(ref.volume.slices))
            return Shown(mask, labels.classes, None)
        if not known.confirmed:
            raise NotFoundError(f"{ref.name} has no confirmed slice yet.")
        layered = Layered(planes(labels.final(ref.volume), ref.volume.axis), {}, has_suggestion=False)
        mask = self._sent(ref, layered, labels, person, has_labels=True)
        return Shown(mask, labels.classes, None, labels.index.latest)

    def slice_label(self, ref: ImageRef, index: int, version: int | None = None, *, person: str | None = None) -> Shown:
        """Return one slice's label: as it is, or as it would be after restoring `version`."""
        ref.check_slice(index)
        labels = self._store.labels.now()
        known = labels.index.of(ref.volume.key)
        history = known.confirmed.get(index) if version is None else history_if_restored(known, index, version)
        if not history:
            raise NotFoundError(f"Slice {index} of {ref.name} has no label.")
        self._note_seen(person, ref, labels, [index])
        return Shown(labels.label(history, index), labels.classes, None, labels.index.latest)

    @cachedmethod(
        lambda self: self._kept,
        key=lambda self, case, state, labels: (
            case.volume.key,
            state.number,
            state.predictor is None,
            labels.index.of(case.volume.key).version,
            labels.classes.revision,
            labels.proposals.edition,
        ),
        condition=lambda self: self._making,
    )
    def _whole(self, case: Case, state: RoundState, labels: LabelView) -> Layered:
        return self._layered(case, state, labels, range(case.volume.slices))

    def _outlines(self, ref: ImageRef, state: RoundState, labels: LabelView, wanted: range) -> dict[int, Mask]:
        """The quick model's outlines for those of a request's slices that have nothing but a prediction to show."""
        known = labels.index.of(ref.volume.key)
        if not ref.assignment or ref.is_for_signing or known.hides_prediction:
            return {}
        if proposed_names(labels_under(state, labels), ref.volume):
            return {}
        requested = [at for at in ref.assignment.slice_ids if at.slice in wanted]
        untouched = [at for at in requested if at.slice not in known.confirmed and at.slice not in known.drafts]
        return {at.slice: mask for at in untouched if (mask := self._suggestions.of(at, state, labels)) is not None}

    def _sent(
        self, ref: ImageRef, layered: Layered, labels: LabelView, person: str | None, *, has_labels: bool
    ) -> Mask:
        """Remember a whole mask that is about to be sent, and return it with the file's own axes."""
        self._store.served.add(ref.volume.key, served_mask(ref, layered, labels, person, has_labels=has_labels))
        if has_labels:
            self._note_seen(person, ref, labels, range(ref.volume.slices))
        return layered.as_stored(ref.volume)

    def _note_seen(self, person: str | None, ref: ImageRef, labels: LabelView, slices: Iterable[int]) -> None:
        if person and (labelled := labels.index.of(ref.volume.key).confirmed.keys() & slices):
            self._store.sightings.add(person, ref.volume.key, labelled)

    def _layered(self, case: Case, state: RoundState, labels: LabelView, wanted: range) -> Layered:
        volume = case.volume

        def predict(run: range) -> Mask | None:
            if state.predictor is None or not run or labels.index.of(volume.key).hides_prediction:
                return None
            if len(run) == volume.slices:
                return planes(state.predictor.of_case(case, labels.classes), volume.axis)
            return np.stack(state.predictor.of_slices(case, run.start, run.stop, labels.classes))

        return shown_mask(labels_under(state, labels), volume, lambda: self._store.voxels.of(case), predict, wanted)


def _with_outlines(stack: Mask, run: range, outlines: Mapping[int, Mask]) -> Mask:
    for index, mask in outlines.items():
        stack[index - run.start] = mask
    return stack
