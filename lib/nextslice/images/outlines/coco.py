"""COCO's instances: polygons, run-length masks and boxes, for many images in one file."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

from nextslice.arrays import Array
from nextslice.errors import UserError
from nextslice.images.image import check_size
from nextslice.images.outlines.shapes import Bitmap, Shape, from_runs, rectangle, ring
from nextslice.images.outlines.sheet import Sheet

OURS = "nextslice"
"""In an export's `info.contributor`. There, an image with no annotation is known to show nothing."""


def is_coco(content: Any) -> bool:
    return isinstance(content, dict) and all(isinstance(content.get(key), list) for key in ("images", "annotations"))


def read(content: dict[str, Any]) -> list[Sheet]:
    """Return a sheet for each image. Some tools write ids as text in one list and as numbers in another."""
    names = {str(each["id"]): str(each["name"]) for each in content.get("categories", ())}
    by_image = defaultdict(list)
    for annotation in content["annotations"]:
        if "segments_info" in annotation:
            raise UserError("COCO's panoptic format is not read; export the instances")
        by_image[str(annotation["image_id"])].append(annotation)
    if strays := by_image.keys() - {str(image["id"]) for image in content["images"]}:
        raise UserError(f"it has an annotation for the image id {min(strays)}, which it does not list")
    info = content.get("info")
    is_ours = isinstance(info, dict) and info.get("contributor") == OURS
    sheets = []
    for image in content["images"]:
        annotations = by_image[str(image["id"])]
        shapes = [list(_shapes(each, names)) for each in annotations]
        has_size = image.get("width") and image.get("height")
        sheet = Sheet(
            "COCO",
            tuple(shape for parts in shapes for shape in parts),
            image=str(image["file_name"]),
            size=(int(image["width"]), int(image["height"])) if has_size else None,
            names=tuple(names.values()),
            is_only_listed=not (annotations or is_ours),
            without_area=shapes.count([]),
        )
        sheets.append(sheet)
    return sheets


def _shapes(annotation: dict[str, Any], names: dict[str, str]) -> Iterator[Shape]:
    category = str(annotation["category_id"])
    if names and category not in names:
        raise UserError(f"it has an annotation of the category {category}, which it does not list")
    name = names.get(category)
    outline = annotation.get("segmentation") or []
    if isinstance(outline, dict):
        yield Shape(name, bitmap=Bitmap(outline, partial(_decoded, outline)))
        return
    polygons = outline if not outline or isinstance(outline[0], list) else [outline]
    # An object's polygons are its parts, and none is a hole.
    if rings := [corners for corners in map(ring, polygons) if len(corners) >= 3]:
        yield from (Shape(name, (corners,)) for corners in rings)
    elif annotation.get("bbox"):
        left, top, width, height = map(float, annotation["bbox"])
        yield Shape(name, (rectangle(left, top, left + width, top + height),), is_box=True)


def _decoded(runs: dict[str, Any]) -> Array:
    from pycocotools import mask

    height, width = map(int, runs["size"])
    check_size((width, height))
    if not isinstance(runs["counts"], str):
        return from_runs(runs["counts"], width * height).reshape(width, height)
    encoded = {"size": [height, width], "counts": runs["counts"].encode()}
    pixels = mask.decode(encoded)
    if pixels.sum() != mask.area(encoded):  # it leaves the end undefined if the runs stop short
        raise UserError("the runs of one of its masks do not add up to that mask's size")
    return pixels.T > 0
