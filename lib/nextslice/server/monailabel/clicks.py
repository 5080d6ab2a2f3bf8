"""3D Slicer's SmartEdit and scribbles panels.

A result is never remembered as a mask that was served, so it counts as the person's own edit when it comes back.
"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from monailabel.interfaces.tasks.infer_v2 import InferTask, InferType
from scipy import ndimage

from nextslice.arrays import Mask
from nextslice.dataset.screen.stack import pictures
from nextslice.errors import UserError
from nextslice.images.masks.guide import GUIDE
from nextslice.images.masks.legend import BACKGROUND, Legend
from nextslice.images.masks.reading import read_mask
from nextslice.interaction.prompts import Kind, Prompt
from nextslice.labels.classes import ClassList
from nextslice.labels.image_ref import ImageRef
from nextslice.server.params import ClickParams
from nextslice.server.replies import Inferred, Json
from nextslice.server.transfer import mask_file
from nextslice.study import Study
from nextslice.study.clicks import Canvas
from nextslice.study.pictures import picture_of

FLAT, ANY_PLANE, SCRIBBLES = "clicks", "clicks-any-plane", "scribbles"
KINDS = {
    FLAT: (InferType.DEEPGROW, 2, "Click to add or remove. It replaces the class on that slice, so brush afterwards"),
    ANY_PLANE: (InferType.DEEPGROW, 3, "The same for slices along another axis. It replaces the class on every slice"),
    SCRIBBLES: (InferType.SCRIBBLES, 3, "Scribble to add or remove. The rest of the segment stays"),
}
STROKES: dict[str, Kind] = {"foreground_scribbles": "add", "background_scribbles": "remove"}
MAX_PROMPTS = 64


class Clicking(InferTask):
    """One of `KINDS`. Its reply is one class's segment, with the value 1."""

    def __init__(self, study: Study, name: str) -> None:
        kind, dimension, description = KINDS[name]
        super().__init__(type=kind, labels={}, dimension=dimension, description=description)
        self._study, self._name = study, name

    def is_valid(self) -> bool:
        return True

    def __call__(self, request: Json) -> tuple[str, Json]:
        path, about = self.run(request["image"], ClickParams.parse(request), None)
        return str(path), about.model_dump(exclude_unset=True)

    def run(self, image: str, params: ClickParams, label: Path | None) -> tuple[Path, Inferred]:
        """Write the segment to a new file, which the caller deletes. `label` holds the segments and scribbles."""
        study, ref = self._study, self._study.find(image)
        volume, classes = ref.volume, study.classes
        name = classes.named(params.label or params.selected_label_name or "").name
        number = classes.names.index(name) + 1
        if self._name == SCRIBBLES:
            mask, prompts = _scribbled(ref, params, label, classes, number)
        else:
            prompts = self._clicked(ref, params)
            mask = study.as_last_shown(ref, list(prompts) if self._name == FLAT else range(volume.slices))
        if (count := sum(map(len, prompts.values()))) > MAX_PROMPTS:
            raise UserError(
                f"There are {count} clicks or scribbles, and the limit is {MAX_PROMPTS}. Clear the old ones."
            )
        for index, given in prompts.items():
            plane = pictures(volume, mask)[index]
            canvas = Canvas(ref.on_disk(), picture_of(study, ref.on_disk(), index), is_blind=ref.is_blind)
            for count in range(1, len(given) + 1):
                plane[:] = study.clicks.answer(
                    canvas, plane, np.zeros(plane.shape, bool), classes, number, given[:count]
                ).mask
        segment = classes.pixels_of(mask, number).astype(np.uint8)
        about = Inferred(round=None, axis=volume.axis, version=0, label_names={name: 1})
        return mask_file(study.folder, segment, volume.layout, params.result_extension), about

    def _clicked(self, ref: ImageRef, params: ClickParams) -> dict[int, list[Prompt]]:
        """The plugin sends every point each time, and keeps no order between the two kinds. Removals go last."""
        volume, prompts = ref.volume, dict[int, list[Prompt]]()
        if self._name == FLAT and volume.axis != 2:
            raise UserError(f"{ref.name} is not sliced along its third axis. Choose the model {ANY_PLANE}.")
        given: list[tuple[Kind, Sequence[int]]] = [("add", point) for point in params.foreground]
        for kind, point in [*given, *(("remove", point) for point in params.background)]:
            is_inside = all(0 <= at < count for at, count in zip(point, volume.layout.grid.shape, strict=True))
            if is_inside and (self._name != FLAT or params.slice in (None, point[2])):
                index, *place = _on_screen(ref, point)
                prompts.setdefault(index, []).append(Prompt(kind, np.array([place])))
        if not prompts:
            raise UserError("Place a point on the image. A box needs one too, to say which slice it is on.")
        if params.roi:
            corners = np.array([_on_screen(ref, params.roi[first::2]) for first in (0, 1)])
            box = Prompt("box", corners[:, 1:])
            for index, on_slice in prompts.items():
                is_meant = any(box.bounds.contains(each.bounds) for each in on_slice)
                prompts[index] = [box, *on_slice] if is_meant else on_slice
        return prompts


def prepare_for_viewer(study: Study, ref: ImageRef) -> None:
    """Get ready for clicks on the requested slices."""
    for index in ref.assignment.slices if ref.assignment and not ref.is_for_signing else ():
        canvas = Canvas(ref.on_disk(), picture_of(study, ref.on_disk(), index), is_blind=ref.is_blind)
        study.clicks.prepare(canvas, partial(picture_of, study))


def _on_screen(ref: ImageRef, point: Sequence[int]) -> list[int]:
    """The slice, row and column of one of Slicer's voxels. It reverses the third axis of a left-handed volume."""
    layout, slicing = ref.volume.layout, ref.volume.slicing
    voxel, last = np.array(point), np.subtract(layout.grid.shape, 1)
    if np.linalg.det((layout.itk_grid or layout.grid).matrix[:3, :3]) < 0:
        voxel[2] = last[2] - voxel[2]
    voxel = voxel.clip(0, last)
    column, row = (
        voxel[axis] if is_flipped else last[axis] - voxel[axis]
        for axis, is_flipped in zip(slicing.in_plane, slicing.flipped, strict=True)
    )
    return [int(voxel[slicing.axis]), int(row), int(column)]


def _scribbled(
    ref: ImageRef, params: ClickParams, label: Path | None, classes: ClassList, number: int
) -> tuple[Mask, dict[int, list[Prompt]]]:
    """The viewer's mask and its scribbles. These hide what is under them, which is taken from beside them."""
    if not (label and params.label_info):
        raise UserError("Upload the segments with the scribbles as `label`, and name them in params.label_info.")
    named = {value: each.name for value, each in enumerate(params.label_info, 1) if each.name != BACKGROUND}
    own = {value: name if name in (*STROKES, GUIDE) else classes.named(name).name for value, name in named.items()}
    legend = Legend.of([*classes.names, *STROKES])
    drawn = read_mask(label, ref.volume.layout, legend, list(own.values()), list(own)).mask
    stack, prompts = pictures(ref.volume, drawn), dict[int, list[Prompt]]()
    for index in np.flatnonzero((stack > len(classes.names)).any(axis=(1, 2))).tolist():
        plane, prompts[index] = stack[index], []
        for value, kind in enumerate(STROKES.values(), len(classes.names) + 1):
            strokes, count = ndimage.label(plane == value, np.ones((3, 3)))
            prompts[index] += [Prompt(kind, np.argwhere(strokes == stroke)) for stroke in range(1, count + 1)]
        hidden = plane > len(classes.names)
        nearest = ndimage.distance_transform_edt(hidden, return_distances=False, return_indices=True)
        plane[:] = np.where(hidden.all(), 0, plane[tuple(nearest)])
    if not prompts:
        raise UserError("There is no scribble yet. Paint one, and press Update again.")
    return drawn, prompts
