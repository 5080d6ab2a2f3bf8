"""Prompts that reach through a case: a box with a structure's two ends, or a correction in another plane."""

from typing import Literal

import numpy as np

from nextslice.arrays import Array, Mask
from nextslice.dataset.screen import stack
from nextslice.errors import UserError
from nextslice.images.region import Region
from nextslice.images.slicing import planes
from nextslice.interaction.prompts import Prompt
from nextslice.interaction.views import Picture
from nextslice.labels.classes import ClassList
from nextslice.labels.image_ref import ImageRef
from nextslice.labels.masks.carrying import Extent, improved
from nextslice.labels.masks.hints import region_for
from nextslice.labels.masks.layers import scan_of
from nextslice.labels.service import Sender
from nextslice.labels.sign_off import Hinted
from nextslice.labels.slice_hashes import slice_hashes
from nextslice.labels.store import Store
from nextslice.study.cases import Cases
from nextslice.study.clicks import Canvas, Clicks
from nextslice.study.images import StudyImages
from nextslice.study.saved import Saved

Along = Literal["row", "column"]
CHORD_SHARE = 0.6
"""The middle part of a structure's chord that is taken to lie surely inside it."""
BOX_MARGIN = 2
"""A scribble along that chord gives a first outline. A box this many pixels around it gives a better one."""


class Hints:
    """SAM outlines the structure in one plane. `shown_mask` then carries that through the volume."""

    def __init__(self, store: Store, images: StudyImages, clicks: Clicks, cases: Cases) -> None:
        self._store = store
        self._images = images
        self._clicks = clicks
        self._cases = cases

    def add_structure(
        self, ref: ImageRef, canvas: Canvas, prompt: Prompt, ends: range, class_id: str, sender: Sender
    ) -> Saved:
        """Suggest the structure that a box or a click on one slice points at, on the slices `ends`."""

        def hinted() -> Hinted:
            extent = self._extent(ref, canvas, prompt, ends, class_id)
            return Hinted(class_id, {extent.index: extent.outline}, dict.fromkeys(ends, extent.region))

        return self._cases.hint(ref, sender, hinted)

    def add_structure_across(
        self, ref: ImageRef, canvas: Canvas, along: Along, at: int, box: Prompt, class_id: str, sender: Sender
    ) -> Saved:
        """Suggest the structure in a box on one row or column of every slice. The box's height gives its ends."""
        outline = self._outline(self._across(canvas, along, at), box, class_id)
        index = int(outline.sum(axis=1).argmax())
        chord = np.flatnonzero(outline[index])
        margin = int(len(chord) * (1 - CHORD_SHARE) / 2)
        inner = chord[margin : len(chord) - margin]
        points = np.stack([np.full_like(inner, at), inner], axis=1)
        scribble = Prompt("add", points if along == "row" else points[:, ::-1])
        channel, limits = _look_of(canvas)
        on_slice = Canvas(canvas.case, self._images.picture(canvas.case, index, channel, limits))
        found = np.argwhere(self._outline(on_slice, scribble, class_id))
        last = np.subtract(on_slice.picture.shape, 1)
        corners = np.array([found.min(axis=0) - BOX_MARGIN, found.max(axis=0) + BOX_MARGIN]).clip(0, last)
        ends = range(min(index, box.bounds.first_start), max(index + 1, box.bounds.first_stop))
        return self.add_structure(ref, on_slice, Prompt("box", corners), ends, class_id, sender)

    def correct_across(
        self,
        ref: ImageRef,
        canvas: Canvas,
        along: Along,
        at: int,
        prompt: Prompt,
        class_id: str,
        sender: Sender,
        *,
        edition: str,
        round_number: int | None,
    ) -> Saved:
        """Answer a click on one row or column of every slice. Labelled slices stay as they are."""

        def hinted() -> Hinted:
            seen = self._cases.mask(ref, round_number)
            classes = seen.labels.classes
            number = _number(classes, class_id)
            before = stack.section(stack.pictures(ref.volume, seen.mask), along, at).copy()
            fixed = np.zeros(before.shape, bool)
            fixed[list(seen.labels.index.of(ref.volume.key).confirmed)] = True
            if fixed[prompt.pixels].all():
                raise UserError(f"Slice {prompt.points[0, 0]} is confirmed. Go to it, and correct it there.")
            clicked = self._clicks.answer(self._across(canvas, along, at), before, fixed, classes, number, [prompt])
            if clicked.message:
                raise UserError(clicked.message)
            inside = np.zeros(seen.mask.shape, bool)
            stack.section(stack.pictures(ref.volume, inside), along, at)[:] = classes.pixels_of(clicked.mask, number)
            pixels = dict(enumerate(planes(inside, ref.volume.axis)))
            return Hinted(class_id, pixels, dict.fromkeys(pixels, _line(ref, along, at)), is_section=True)

        return self._cases.hint(ref, sender, hinted, edition=edition, round_number=round_number)

    def suggest_in_viewer(
        self, ref: ImageRef, canvas: Canvas, box: Prompt, ends: range, class_id: str, mask: Mask
    ) -> None:
        """Put the structure in a box into a viewer's mask, but for the labelled slices. No hint is stored."""
        labels = self._store.labels.now()
        classes = labels.classes
        extent = self._extent(ref, canvas, box, ends, class_id)
        scan = scan_of(ref.volume, lambda: self._store.voxels.of(canvas.case))
        shown = planes(mask, ref.volume.axis)
        confirmed = {} if ref.is_blind else labels.index.of(ref.volume.key).confirmed
        anchors = {index: (shown[index], labels.coverage(each, index).whole) for index, each in confirmed.items()}
        anchors = {index: anchor for index, anchor in anchors.items() if shown[index].any()}
        found = improved(shown, anchors, classes, scan, has_model=True, hints=[extent])
        outer = next(iter(classes.outer_classes(extent.number)), 0)
        for index in set(range(len(shown))) - confirmed.keys():
            plane = shown[index][extent.region.pixels]
            inside = classes.pixels_of(found[index][extent.region.pixels], extent.number)
            plane[(plane == extent.number) & ~inside] = outer
            plane[inside & np.isin(plane, [0, outer])] = extent.number
        request = ref.assignment.id if ref.assignment else None
        self._store.served.add_suggestion(ref.volume.key, request, slice_hashes(shown, 0, classes.ids))

    def _extent(self, ref: ImageRef, canvas: Canvas, prompt: Prompt, ends: range, class_id: str) -> Extent:
        index = canvas.picture.index
        for each in (ends.start, ends.stop - 1):
            ref.check_slice(each)
        if index not in ends:
            raise UserError(f"The box is on slice {index}, which is not between the two ends.")
        outline = stack.from_pictures(ref.volume, self._outline(canvas, prompt, class_id))
        return Extent(_number(self._store.labels.classes, class_id), index, outline, ends, region_for(outline))

    def _outline(self, canvas: Canvas, prompt: Prompt, class_id: str) -> Array:
        classes = self._store.labels.classes
        blank: Mask = np.zeros(canvas.picture.shape, np.uint8)
        clicked = self._clicks.answer(canvas, blank, blank > 0, classes, _number(classes, class_id), [prompt])
        if not clicked.mask.any():
            raise UserError("No structure was found there. Try a slice on which it is clearer.")
        return clicked.mask > 0

    def _across(self, canvas: Canvas, along: Along, at: int) -> Canvas:
        """Return one row or column of every slice. The study's model knows nothing of that plane."""
        case = canvas.case
        channel, limits = _look_of(canvas)
        rows, columns = canvas.picture.shape

        def read() -> Array:
            brightness = self._images.pixels(case).section_brightness(along, at, channel, limits)
            return np.moveaxis(np.atleast_3d(brightness), -1, 0)

        shape = (case.volume.slices, columns if along == "row" else rows)
        return Canvas(case, Picture(f"{case.volume.key} {along}", at, canvas.picture.look, shape, read), is_blind=True)


def _look_of(canvas: Canvas) -> tuple[int, tuple[float, float] | None]:
    channel, *limits = canvas.picture.look
    return int(channel), (limits[0], limits[1]) if limits else None


def _line(ref: ImageRef, along: Along, at: int) -> Region:
    columns, rows = ref.volume.slicing.shape
    return stack.region_of(ref.volume, (0, at, columns, at + 1) if along == "row" else (at, 0, at + 1, rows))


def _number(classes: ClassList, class_id: str) -> int:
    return classes.numbers[classes.get(class_id).id]
