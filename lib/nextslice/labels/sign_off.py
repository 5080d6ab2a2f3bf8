"""Signing and reopening a case, taking false parts out of its prediction, and settling its second readings."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from nextslice.arrays import Array, Mask
from nextslice.errors import ConflictError
from nextslice.images.region import Region
from nextslice.images.slicing import planes
from nextslice.labels.compose import over_prediction
from nextslice.labels.deciding import Annotation, SliceAnswer
from nextslice.labels.events import Discard, End, Event, Hint, Island, Reopen, Review, Signature
from nextslice.labels.image_ref import ImageRef
from nextslice.labels.index import VolumeLabels
from nextslice.labels.labels import Labels, LabelView
from nextslice.labels.service import AnnotationService, Sender
from nextslice.labels.slice_hashes import drawn_slices


@dataclass(frozen=True)
class Hinted:
    """What a `Hint` is made from. `pixels` are flags."""

    class_id: str
    pixels: Mapping[int, Array]
    covers: dict[int, Region]
    is_section: bool = False


class SignOff:
    """The events that concern a whole case. Each method is called inside `AnnotationService.once`."""

    def __init__(self, labels: Labels, service: AnnotationService) -> None:
        self._labels = labels
        self._service = service

    def sign(
        self, ref: ImageRef, labels: LabelView, mask: Mask, edited: Mapping[int, SliceAnswer], sender: Sender
    ) -> Event:
        """Confirm a whole mask of class numbers. `edited` lists the slices that the person has changed."""
        self._service.check_unsigned(ref)
        known = labels.index.of(ref.volume.key)
        stack = planes(mask, ref.volume.axis)
        answers = {
            index: answer
            for index, plane in enumerate(stack)
            if (answer := _signed_slice(labels, known, index, plane, edited.get(index)))
        }
        pixels = {index: stack[index] for index in {*drawn_slices(mask, ref.volume.axis), *answers}}
        annotation = Annotation(pixels, labels.classes.ids, labels.classes.numbers.keys(), answers, is_whole=True)
        return self._service.add_mask(Signature, ref, annotation, sender)

    def reopen(self, ref: ImageRef, sender: Sender, comment: str = "") -> Event:
        if not self._known(ref).signature:
            raise ConflictError(f"{ref.name} is not signed.")
        return self._service.add(Reopen, ref, sender, comment=comment)

    def end(self, ref: ImageRef, class_id: str, beyond: range, sender: Sender) -> Event:
        self._service.check_unsigned(ref)
        return self._service.add(End, ref, sender, class_id=class_id, slices=tuple(beyond))

    def remove_island(self, ref: ImageRef, class_id: str, inside: Array, sender: Sender) -> Event:
        """`inside` has a flag for each voxel, with the slices along its first axis."""
        self._service.check_unsigned(ref)
        pixels = {index: inside[index].astype(np.uint8) for index in drawn_slices(inside, 0)}
        return self._service.add_mask(Island, ref, Annotation(pixels, [class_id], [class_id]), sender)

    def hint(self, ref: ImageRef, hinted: Hinted, sender: Sender) -> Event:
        self._service.check_unsigned(ref)
        class_id = self._labels.classes.get(hinted.class_id).id
        pixels = {index: inside.astype(np.uint8) for index, inside in hinted.pixels.items() if inside.any()}
        annotation = Annotation(pixels, [class_id], [class_id])
        return self._service.add_mask(Hint, ref, annotation, sender, covers=hinted.covers, is_section=hinted.is_section)

    def undo_removal(self, ref: ImageRef, number: int, sender: Sender) -> Event:
        self._service.check_unsigned(ref)
        if number not in [each.id for each in self._known(ref).reshapings]:
            raise ConflictError("That has been taken back already.")
        return self._service.add(Discard, ref, sender, slices=(), conflict=number)

    def settle(
        self, ref: ImageRef, index: int, choice: Literal["first", "second"], comment: str, sender: Sender, *, base: int
    ) -> Event:
        """Choose between a slice's label and its second reading. Choosing the second reopens a signed case."""
        known = self._known(ref)
        if (reading := known.differences.get(index)) is None:
            raise ConflictError(f"Slice {index} of {ref.name} has been settled already.")
        if known.confirmed[index][-1].id > base:
            raise ConflictError(f"The label of slice {index} has changed meanwhile. Look at it again.")
        if choice == "second":
            if known.signature:
                self.reopen(ref, Sender(sender.author), f"The second reading of slice {index} was chosen.")
            self._service.restore(ref, reading.id, Sender(sender.author), slices=[index])
        return self._service.add(Review, ref, sender, slices=(index,), choice=choice, comment=comment)

    def _known(self, ref: ImageRef) -> VolumeLabels:
        return self._labels.index.of(ref.volume.key)


def _signed_slice(
    labels: LabelView, known: VolumeLabels, index: int, plane: Mask, edit: SliceAnswer | None
) -> SliceAnswer | None:
    """Return what a signature says about one slice. None if its label already says just that."""
    history = known.confirmed.get(index)
    if history:
        label = labels.label(history, index)
        worth = known.supervision(index)
        if worth.is_exact and labels.is_whole(history, index) and np.array_equal(label, plane):
            return None
    if edit:
        return replace(edit, base=None, region=None, is_draft=False)
    if not history:
        return SliceAnswer("drawn") if index in known.drafts else SliceAnswer("accepted", is_bulk=True)
    agrees = np.array_equal(over_prediction(label, labels.coverage(history, index), plane, labels.classes), plane)
    return SliceAnswer(worth.origin, is_bulk=True) if agrees else SliceAnswer("corrected")
