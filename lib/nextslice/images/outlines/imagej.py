"""ImageJ's regions of interest, through roifile: one `.roi` file, or the ROI Manager's zip file of them."""

import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import scipy

from nextslice.arrays import Floats
from nextslice.images.formats.archive import unpacked
from nextslice.images.outlines.shapes import Shape, ellipse, rectangle, ring, telling_name
from nextslice.images.outlines.sheet import Sheet

TOOL = "ImageJ"
OWN_NAME = re.compile(r"(?:(\d{4,})-)?\d{4,}-\d{4,}(-\d+)?")
"""What the ROI Manager calls an outline: perhaps its slice, and then its middle."""
CURVE_STEPS = 16
POINTS_OF_STEP = (1, 1, 2, 3, 0)
"""For each step of a Java path: move, line, quadratic curve, cubic curve, close."""


def is_roi_set(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if not name.startswith("__MACOSX")]
    except (OSError, zipfile.BadZipFile):
        return False
    return bool(names) and all(name.lower().endswith(".roi") and "/" not in name for name in names)


def read(path: Path) -> list[Sheet]:
    if path.suffix.lower() == ".roi":
        shapes = [_shape(path.read_bytes(), path.stem if OWN_NAME.fullmatch(path.stem) else None)]
    else:
        with unpacked(path) as folder:
            shapes = [_shape(file.read_bytes(), file.stem) for file in sorted(folder.iterdir()) if file.is_file()]
    return [Sheet(TOOL, tuple(shape for shape in shapes if shape), without_area=shapes.count(None))]


def _shape(stored: bytes, file_name: str | None) -> Shape | None:
    """The ROI Manager shows the name of a file in its zip, and older versions store no other."""
    from roifile import ImagejRoi

    roi = ImagejRoi.frombytes(stored)
    if not (rings := _rings(roi)):
        return None
    name = file_name or roi.name
    named = OWN_NAME.fullmatch(name)
    position = roi.z_position or roi.position or roi.t_position or int((named and named[1]) or 0)
    if roi.z_position == 1 and roi.t_position > 1:  # a film, whose frames are read as slices
        position = roi.t_position
    return Shape(telling_name(name), rings, slice=position - 1 if position else None)


def _rings(roi: Any) -> tuple[Floats, ...]:
    from roifile import ROI_OPTIONS, ROI_SUBTYPE, ROI_TYPE

    if roi.composite:
        return tuple(_path_rings(roi.multi_coordinates.tolist()))
    if roi.subtype in (ROI_SUBTYPE.TEXT, ROI_SUBTYPE.IMAGE):
        return ()
    if roi.roitype in (ROI_TYPE.POLYGON, ROI_TYPE.FREEHAND, ROI_TYPE.TRACED):
        corners = ring(roi.coordinates())
        return (_spline(corners) if roi.options & ROI_OPTIONS.SPLINE_FIT else corners,)
    left, top, right, bottom = roi.left, roi.top, roi.right, roi.bottom
    if roi.subpixelrect:
        left, top, right, bottom = roi.xd, roi.yd, roi.xd + roi.widthd, roi.yd + roi.heightd
    if roi.roitype == ROI_TYPE.OVAL:
        return (ellipse((left + right) / 2, (top + bottom) / 2, (right - left) / 2, (bottom - top) / 2),)
    if roi.roitype != ROI_TYPE.RECT:
        return ()
    if not (radius := min(roi.rounded_rect_arc_size, right - left, bottom - top) / 2):
        return (rectangle(left, top, right, bottom),)
    circle = ellipse(0, 0, radius, radius)
    return (circle + np.where(circle > 0, [right - radius, bottom - radius], [left + radius, top + radius]),)


def _spline(nodes: Floats) -> Floats:
    """A fitted outline is stored as its nodes alone."""
    closed = np.concatenate([nodes, nodes[:1]])
    steps = np.sqrt(np.linalg.norm(np.diff(closed, axis=0), axis=1)).clip(1e-3)
    along = np.concatenate([[0], steps.cumsum()])
    return scipy.interpolate.CubicSpline(along, closed, bc_type="periodic")(
        np.linspace(0, along[-1], CURVE_STEPS * len(nodes))
    )


def _path_rings(path: list[float]) -> Iterator[Floats]:
    """Follow a Java path. roifile's own `coordinates` refuses the curves that combined ovals have."""
    points: list[Floats] = []
    at = 0
    while at < len(path):
        step = int(path[at])
        stop = at + 1 + 2 * POINTS_OF_STEP[step]
        given = ring(path[at + 1 : stop])
        if step == 0 and points:
            yield ring(points)
            points = []
        points += list(_bezier(np.vstack([points[-1], given])) if len(given) > 1 else given)
        at = stop
    yield ring(points)


def _bezier(controls: Floats) -> Floats:
    shares = np.linspace(0, 1, CURVE_STEPS)[:, None, None]
    points = controls[None]
    while points.shape[1] > 1:
        points = (1 - shares) * points[:, :-1] + shares * points[:, 1:]
    return points[:, 0]
