"""Reading 3D Slicer's points, boxes and scribbles as prompts on the slices that a page would show."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage

from nextslice.arrays import Array, Mask
from nextslice.dataset.cases import Volume
from nextslice.dataset.screen.stack import RAS_TO_LPS, pictures, to_lps
from nextslice.errors import UserError
from nextslice.images.masks.guide import GUIDE
from nextslice.images.masks.legend import BACKGROUND, Legend
from nextslice.images.masks.reading import read_mask
from nextslice.images.slicing import plane_of_axis
from nextslice.interaction.prompts import Kind, Prompt
from nextslice.labels.classes import ClassList
from nextslice.labels.image_ref import ImageRef
from nextslice.server.params import ClickParams

STROKES: dict[str, Kind] = {"foreground_scribbles": "add", "background_scribbles": "remove"}
ROUNDING_MM = 0.5

BySlice = dict[int, list[Prompt]]


def from_points(ref: ImageRef, params: ClickParams) -> BySlice:
    """The plugin sends every point each time, and keeps no order between the two kinds. Removals go last."""
    prompts: BySlice = {}
    kinds: dict[Kind, Sequence[Sequence[int]]] = {"add": params.foreground, "remove": params.background}
    for kind, points in kinds.items():
        for point in points:
            if all(0 <= at < count for at, count in zip(point, ref.volume.layout.grid.shape, strict=True)):
                index, *place = _on_screen(ref.volume, point)
                prompts.setdefault(index, []).append(Prompt(kind, np.array([place])))
    if params.roi:
        corners = np.array([_on_screen(ref.volume, params.roi[first::2]) for first in (0, 1)])
        box = Prompt("box", corners[:, 1:])
        for on_slice in prompts.values():
            if any(box.bounds.contains(each.bounds) for each in on_slice):
                on_slice.insert(0, box)
        if not prompts:
            prompts[_slice_of_box(ref, corners, params.slice)] = [box]
    if not prompts:
        raise UserError("Place a point or a box on the image.")
    return prompts


def box_in_volume(ref: ImageRef, params: ClickParams) -> tuple[int, Prompt, range] | None:
    """Return the slice to outline, the box on it and its ends, if there is a box that spans several slices.

    That slice is the one of the first foreground point in the box, or else its middle one.
    """
    if not params.roi:
        return None
    corners = np.array([_on_screen(ref.volume, params.roi[first::2]) for first in (0, 1)])
    low = corners.min(axis=0)
    high = corners.max(axis=0)
    if low[0] == high[0]:
        return None
    points = (np.array(_on_screen(ref.volume, point)) for point in params.foreground)
    index = next((point[0] for point in points if (low <= point).all() and (point <= high).all()), corners[:, 0].mean())
    return int(index), Prompt("box", corners[:, 1:]), range(low[0], high[0] + 1)


def from_scribbles(ref: ImageRef, params: ClickParams, label: Path | None, classes: ClassList) -> tuple[Mask, BySlice]:
    """Return the viewer's mask and its scribbles. These hide what is under them, which is taken from beside them."""
    if not (label and params.label_info):
        raise UserError("Upload the segments with the scribbles as `label`, and name them in params.label_info.")
    named = {value: each.name for value, each in enumerate(params.label_info, 1) if each.name != BACKGROUND}
    own = {value: name if name in (*STROKES, GUIDE) else classes.named(name).name for value, name in named.items()}
    legend = Legend.of([*classes.names, *STROKES])
    drawn = read_mask(label, ref.volume.layout, legend, list(own.values()), list(own)).mask
    stack = pictures(ref.volume, drawn)
    prompts: BySlice = {}
    for index in np.flatnonzero((stack > len(classes.names)).any(axis=(1, 2))).tolist():
        plane = stack[index]
        prompts[index] = []
        for value, kind in enumerate(STROKES.values(), len(classes.names) + 1):
            strokes, count = ndimage.label(plane == value, np.ones((3, 3)))
            prompts[index] += [Prompt(kind, np.argwhere(strokes == stroke)) for stroke in range(1, count + 1)]
        hidden = plane > len(classes.names)
        nearest = ndimage.distance_transform_edt(hidden, return_distances=False, return_indices=True)
        plane[:] = np.where(hidden.all(), 0, plane[tuple(nearest)])
    if not prompts:
        raise UserError("There is no scribble yet. Paint one, and press Update again.")
    return drawn, prompts


def _slice_of_box(ref: ImageRef, corners: Array, red_view_mm: int | None) -> int:
    """Choose among the slices that a box passes through: the one on screen, else a requested one, else its middle.

    When Update is pressed with a box, the plugin takes the red view's place for a slice number. That is in whole
    millimetres and without its sign, and the plugin then drops the points, as they seem to be on another slice.
    """
    slices = np.arange(corners[:, 0].min(), corners[:, 0].max() + 1)
    middle, row, column = corners.mean(axis=0)
    misses_mm = np.zeros(len(slices))
    if red_view_mm is not None and plane_of_axis(ref.volume.layout.grid, ref.volume.axis) == "axial":
        to_ras = RAS_TO_LPS @ to_lps(ref.volume)
        places = apply_affine(to_ras, [(column, row, index) for index in slices])
        # The view is as it starts, or rotated to the volume's plane.
        normals = np.array([(0, 0, 1), to_ras[:3, 2] / np.linalg.norm(to_ras[:3, 2])])
        misses_mm = np.abs(np.abs(places @ normals.T) - red_view_mm).min(axis=1)
    is_on_screen = misses_mm <= max(ROUNDING_MM, misses_mm.min())
    is_requested = np.isin(slices, ref.assignment.slices if ref.assignment else ())
    return int(slices[np.lexsort((np.abs(slices - middle), ~is_requested, ~is_on_screen))[0]])


def _on_screen(volume: Volume, point: Sequence[int]) -> list[int]:
    """The slice, row and column of one of Slicer's voxels. It reverses the third axis of a left-handed volume."""
    layout = volume.layout
    slicing = volume.slicing
    voxel = np.array(point)
    last = np.subtract(layout.grid.shape, 1)
    if np.linalg.det((layout.itk_grid or layout.grid).matrix[:3, :3]) < 0:
        voxel[2] = last[2] - voxel[2]
    voxel = voxel.clip(0, last)
    column, row = (
        voxel[axis] if is_flipped else last[axis] - voxel[axis]
        for axis, is_flipped in zip(slicing.in_plane, slicing.flipped, strict=True)
    )
    return [int(voxel[slicing.axis]), int(row), int(column)]
