"""3D Slicer's SmartEdit and scribbles panels.

A click's result is never remembered as a mask that was served, so it counts as the person's own edit when it comes
back. The structure in a 3D box is remembered: it is a suggestion.

SmartEdit does not send the segments, and the plugin has two ways to take in a reply. One of a 3D model replaces the
segment. One of a 2D model is added to it, and takes its voxels from the other segments: the plugin means to clear the
slice first, but clears a copy. So the 2D model replies with nothing but what the clicks add.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from monailabel.interfaces.tasks.infer_v2 import InferTask, InferType

from nextslice.arrays import Mask
from nextslice.dataset.screen.stack import pictures
from nextslice.errors import UserError
from nextslice.interaction.prompts import Prompt, islands_at
from nextslice.interaction.unsubmitted import Unsubmitted
from nextslice.labels.classes import ClassList
from nextslice.labels.image_ref import ImageRef
from nextslice.server.monailabel.prompts import BySlice, box_in_volume, from_points, from_scribbles
from nextslice.server.params import ClickParams
from nextslice.server.replies import Inferred, Json
from nextslice.server.transfer import mask_file
from nextslice.study import Study
from nextslice.study.clicks import Canvas

ADDING = "clicks"
REPLACING = "clicks-any-plane"
SCRIBBLES = "scribbles"
KINDS = {
    ADDING: (InferType.DEEPGROW, 2, "Click to add. What you have painted stays"),
    REPLACING: (InferType.DEEPGROW, 3, "Click, or box a whole structure. It replaces this label's unsubmitted strokes"),
    SCRIBBLES: (InferType.SCRIBBLES, 3, "Scribble to add or remove. The rest of the segment stays"),
}
MAX_PROMPTS = 64


class Clicking(InferTask):
    """One of `KINDS`. Its reply has one class alone, with the value 1, and none of the classes inside it."""

    def __init__(self, study: Study, name: str) -> None:
        kind, dimension, description = KINDS[name]
        super().__init__(type=kind, labels={}, dimension=dimension, description=description)
        self._study = study
        self._name = name

    def is_valid(self) -> bool:
        return True

    def __call__(self, request: Json) -> tuple[str, Json]:
        path, about = self.run(request["image"], ClickParams.parse(request), None)
        return str(path), about.model_dump(exclude_unset=True)

    def run(self, image: str, params: ClickParams, label: Path | None) -> tuple[Path, Inferred]:
        """Write the segment to a new file, which the caller deletes. `label` holds the segments and scribbles."""
        ref = self._study.images.find(image)
        classes = self._study.classes.current
        chosen = classes.named(params.label or params.selected_label_name or "")
        number = classes.numbers[chosen.id]
        boxed_slices: set[int] = set()
        if self._name == SCRIBBLES:
            mask, prompts = from_scribbles(ref, params, label, classes)
        elif self._name == REPLACING and (boxed := box_in_volume(ref, params)):
            mask, prompts = self._with_structure(ref, params, *boxed, chosen.id)
            boxed_slices.update(boxed[2])
        else:
            prompts = from_points(ref, params)
            slices = list(prompts) if self._name == ADDING else range(ref.volume.slices)
            mask = self._study.masks.as_last_shown(ref, slices)
        if (count := sum(map(len, prompts.values()))) > MAX_PROMPTS:
            raise UserError(
                f"There are {count} clicks or scribbles, and the limit is {MAX_PROMPTS}. Clear the old ones."
            )
        unsubmitted = self._study.clicks.in_viewers.of(_key(ref))
        if self._name == ADDING:
            _explain_new_removals(params, unsubmitted)

        segment = np.zeros_like(mask) if self._name == ADDING else (mask == number).astype(np.uint8)
        for index, given in prompts.items():
            before = pictures(ref.volume, mask)[index]
            if self._name == ADDING:
                before = _without_clicked_islands(before, number, given)
            after = self._answered(ref, index, before, classes, number, given) == number
            added = after & (before != number)
            if self._name != SCRIBBLES:
                added = unsubmitted.keep(index, chosen.id, added)
            kept = after & (before == number)
            pictures(ref.volume, segment)[index] = added if self._name == ADDING else added | kept
        boxed_slices.update(index for index, given in prompts.items() if given and given[-1].kind == "box")
        boxed_slices -= {index for index, given in prompts.items() if given and given[-1].kind != "box"}
        held = segment | (mask == number) if self._name == ADDING and boxed_slices else segment
        self._study.clicks.note_boxed(ref, chosen.id, held, boxed_slices)
        about = Inferred(round=None, axis=ref.volume.axis, version=0, label_names={chosen.name: 1})
        return mask_file(self._study.folder, segment, ref.volume.layout, params.result_extension), about

    def _with_structure(
        self, ref: ImageRef, params: ClickParams, index: int, box: Prompt, ends: range, class_id: str
    ) -> tuple[Mask, BySlice]:
        """Return the viewer's mask with the structure in a box, and the points that this does not obey yet."""
        mask = self._study.masks.as_last_shown(ref, range(ref.volume.slices))
        self._study.hints.suggest_in_viewer(ref, _canvas(self._study, ref, index), box, ends, class_id, mask)
        if not (params.foreground or params.background):
            return mask, {}
        inside = pictures(ref.volume, mask) == self._study.classes.current.numbers[class_id]
        prompts = {
            at: [each for each in given if inside[at][each.pixels].all() != each.adds]
            for at, given in from_points(ref, params.model_copy(update={"roi": ()})).items()
        }
        return mask, prompts

    def _answered(
        self, ref: ImageRef, index: int, mask: Mask, classes: ClassList, number: int, prompts: Sequence[Prompt]
    ) -> Mask:
        """Return a slice after each of its prompts in turn."""
        canvas = _canvas(self._study, ref, index)
        fixed = np.zeros(mask.shape, bool)
        applied: list[Prompt] = []
        for prompt in [*prompts, *_standing_additions(prompts)]:
            applied.append(prompt)
            mask = self._study.clicks.answer(canvas, mask, fixed, classes, number, applied).mask
        return mask


def prepare_for_viewer(study: Study, ref: ImageRef) -> None:
    """A viewer has loaded an image's mask, over whatever it held. Get ready for clicks on the requested slices."""
    study.clicks.in_viewers.forget(_key(ref))
    if ref.assignment and not ref.is_for_signing:
        for index in ref.assignment.slices:
            study.clicks.prepare(_canvas(study, ref, index))


def _canvas(study: Study, ref: ImageRef, index: int) -> Canvas:
    return Canvas(ref.on_disk(), study.images.picture(ref.on_disk(), index), is_blind=ref.is_blind)


def _key(ref: ImageRef) -> str:
    return ref.assignment.id if ref.assignment else ref.volume.key


def _explain_new_removals(params: ClickParams, unsubmitted: Unsubmitted) -> None:
    """A new background point would seem to do nothing, so it is refused once."""
    if not unsubmitted.explained.issuperset(params.background):
        unsubmitted.explained.update(params.background)
        raise UserError(
            f"Slicer lets the model {ADDING} add, but not erase. To outline again with this point, undo the last "
            f"result in the Segment Editor and press Update. To remove something, use Scribbles or {REPLACING}."
        )


def _without_clicked_islands(mask: Mask, number: int, prompts: Sequence[Prompt]) -> Mask:
    """Someone who clicks where the class was served has probably erased it, and wants it outlined anew."""
    mask = mask.copy()
    for prompt in prompts:
        if prompt.kind == "add":
            mask[islands_at(mask == number, prompt)] = 0
    return mask


def _standing_additions(prompts: Sequence[Prompt]) -> list[Prompt]:
    """Return the clicks to repeat after the removals, which may have taken their whole island.

    A foreground point holds for as long as it is on screen, unless a background point lies on it.
    """
    removals = [each for each in prompts if not each.adds]
    return [
        each
        for each in prompts
        if removals
        and each.adds
        and each.is_click
        and not any(other.bounds.contains(each.bounds) for other in removals)
    ]
