"""labelme's JSON file for one image, which AnyLabeling writes too."""

import base64
import io
from functools import partial
from typing import Any

import numpy as np
import PIL.Image

from nextslice.arrays import Array
from nextslice.images.outlines.shapes import Bitmap, Shape, ellipse, rectangle, ring
from nextslice.images.outlines.sheet import Sheet


def is_labelme(content: Any) -> bool:
    if not (isinstance(content, dict) and isinstance(content.get("shapes"), list)):
        return False
    return "imagePath" in content or any("label" in each and "points" in each for each in content["shapes"])


def read(content: dict[str, Any]) -> list[Sheet]:
    shapes = [_shape(each) for each in content["shapes"]]
    has_size = content.get("imageWidth") and content.get("imageHeight")
    sheet = Sheet(
        "labelme",
        tuple(shape for shape in shapes if shape),
        image=content.get("imagePath") or None,
        size=(int(content["imageWidth"]), int(content["imageHeight"])) if has_size else None,
        without_area=shapes.count(None),
    )
    return [sheet]


def _shape(stored: dict[str, Any]) -> Shape | None:
    name = str(stored["label"])
    points = ring(stored["points"])
    kind = stored.get("shape_type") or "polygon"
    if kind == "mask":
        left, top = points[0].astype(int).tolist()
        return Shape(name, bitmap=Bitmap((stored["mask"], left, top), partial(_decoded, stored["mask"]), (left, top)))
    if kind == "circle":
        radius = float(np.linalg.norm(points[1] - points[0]))
        return Shape(name, (ellipse(points[0, 0], points[0, 1], radius, radius),))
    if kind == "rectangle":
        points = rectangle(*points.min(axis=0), *points.max(axis=0))
    elif kind not in ("polygon", "oriented_rectangle", "rotation") or len(points) < 3:
        return None
    # Whole numbers name pixels, and labelme's own masks include those.
    are_pixels = not (points % 1).any()
    return Shape(name, (points + 0.5 if are_pixels else points,), is_box=kind != "polygon", may_trace_pixels=are_pixels)


def _decoded(text: str) -> Array:
    with PIL.Image.open(io.BytesIO(base64.b64decode(text)), formats=("PNG",)) as picture:
        return np.asarray(picture.convert("L")).T > 0
