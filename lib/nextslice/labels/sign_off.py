"""Signing and reopening a case, taking false parts out of its prediction, and settling its second readings."""

from collections.abc import Mapping
from typing import Literal

import numpy as np

from nextslice.arrays import Array, Mask
from nextslice.errors import ConflictError
from nextslice.images.slicing import planes
from nextslice.labels.events import Discard, End, Event, Island, Origin, Reopen, Review, Signature
from nextslice.labels.image_ref import ImageRef
from nextslice.labels.labels import Labels, LabelView
from nextslice.labels.service import Annotation, AnnotationService, Sender, SliceAnswer
from nextslice.labels.slice_hashes import drawn_slices


class SignOff:
    """The events that concern a whole case. Callers hold the service's lock, and have passed over repeats."""

    def __init__(self, labels: Labels, service: AnnotationService) -> None:
        self._labels, self._service = labels, service

    def sign(
        self, ref: ImageRef, labels: LabelView, mask: Mask, origins: Mapping[int, Origin], sender: Sender
    ) -> Event:
        """Confirm a whole mask of class numbers. `origins` lists the slices that the person has changed."""
        known, classes = labels.index.of(ref.volume.key), labels.classes
        stack, answers = planes(mask, ref.volume.axis), {}
        for index, plane in enumerate(stack):
            history = known.confirmed.get(index)
            if history and labels.is_whole(history, index) and np.array_equal(labels.label(history, index), plane):
                continue
            earlier = history[-1].confirmed[index] if history else "drawn" if index in known.drafts else "accepted"
            answers[index] = SliceAnswer(origins.get(index, earlier))
        pixels = {index: stack[index] for index in {*drawn_slices(mask, ref.volume.axis), *answers}}
        annotation = Annotation(pixels, classes.ids, classes.numbers.keys(), answers, is_whole=True)
        return self._service.add_mask(Signature, ref, annotation, sender)

    def reopen(self, ref: ImageRef, sender: Sender, comment: str = "") -> Event:
        if not self._labels.index.of(ref.volume.key).signature:
            raise ConflictError(f"{ref.name} is not signed.")
        return self._labels.add(Reopen(**self._service.header(ref, sender), comment=comment))

    def end(self, ref: ImageRef, class_id: str, beyond: range, sender: Sender) -> Event:
        self._service.check_unsigned(ref)
        return self._labels.add(End(**self._service.header(ref, sender), class_id=class_id, slices=tuple(beyond)))

    def remove_island(self, ref: ImageRef, class_id: str, inside: Array, sender: Sender) -> Event:
        """`inside` has a flag for each voxel, with the slices along its first axis."""
        pixels = {index: inside[index].astype(np.uint8) for index in drawn_slices(inside, 0)}
        return self._service.add_mask(Island, ref, Annotation(pixels, [class_id], [class_id]), sender)

    def undo_removal(self, ref: ImageRef, number: int, sender: Sender) -> Event:
        self._service.check_unsigned(ref)
        if number not in [each.id for each in self._labels.index.of(ref.volume.key).removals]:
            raise ConflictError("That removal has been taken back already.")
        return self._labels.add(Discard(**self._service.header(ref, sender), slices=(), conflict=number))

    def settle(
        self, ref: ImageRef, index: int, choice: Literal["first", "second"], comment: str, sender: Sender, *, base: int
    ) -> Event:
        """Choose between a slice's label and its second reading. Choosing the second reopens a signed case."""
        known = self._labels.index.of(ref.volume.key)
        if (reading := known.differences.get(index)) is None:
            raise ConflictError(f"Slice {index} of {ref.name} has been settled already.")
        if known.confirmed[index][-1].id > base:
            raise ConflictError(f"The label of slice {index} has changed meanwhile. Look at it again.")
        if choice == "second":
            if known.signature:
                self.reopen(ref, Sender(sender.author), f"The second reading of slice {index} was chosen.")
            self._service.restore(ref, reading.id, Sender(sender.author), slices=[index])
        header = self._service.header(ref, sender)
        return self._labels.add(Review(**header, slices=(index,), choice=choice, comment=comment))
