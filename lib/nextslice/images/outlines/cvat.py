"""CVAT's XML, for images and for video."""

import re
from collections import defaultdict
from functools import partial
from xml.etree.ElementTree import Element

from nextslice.arrays import Array
from nextslice.images.image import check_size
from nextslice.images.outlines.shapes import Bitmap, Shape, ellipse, from_runs, rectangle, ring
from nextslice.images.outlines.sheet import Sheet


def is_cvat(root: Element) -> bool:
    return root.tag == "annotations" and any(root.find(tag) is not None for tag in ("meta", "image", "track"))


def read(root: Element) -> list[Sheet]:
    """Return a sheet for each image, and for each frame that a track is on. CVAT writes every frame of a track."""
    names = tuple(each.text for each in root.findall("meta//labels/label/name") if each.text)
    video = root.findtext("meta//source") or ""
    sheets = []
    for image in root.findall("image"):
        name = image.attrib["name"]
        frame = re.fullmatch(r"frame_(\d+)(\.\w+)?", name)
        size = _size(image.get("width"), image.get("height"))
        drawn = [(each, each.get("label")) for each in image if each.tag != "tag"]
        sheets.append(_sheet(drawn, name, size, names, (video, int(frame[1])) if frame else None))

    by_frame = defaultdict(list)
    for track in root.findall("track"):
        for each in track:
            if each.get("frame") and each.get("outside") != "1":
                by_frame[int(each.attrib["frame"])].append((each, track.get("label")))
    size = _size(root.findtext("meta//original_size/width"), root.findtext("meta//original_size/height"))
    for number, drawn in sorted(by_frame.items()):
        sheets.append(_sheet(drawn, f"frame_{number:06d}", size, names, (video, number)))
    return sheets


def _size(width: str | None, height: str | None) -> tuple[int, int] | None:
    return (int(width), int(height)) if width and height else None


def _sheet(
    drawn: list[tuple[Element, str | None]],
    image: str,
    size: tuple[int, int] | None,
    names: tuple[str, ...],
    video: tuple[str, int] | None,
) -> Sheet:
    shapes = [_shape(element, name) for element, name in drawn]
    return Sheet(
        "CVAT",
        tuple(shape for shape in shapes if shape),
        image=image,
        size=size,
        names=names,
        is_only_listed=not drawn,
        video=video,
        without_area=shapes.count(None),
    )


def _shape(element: Element, name: str | None) -> Shape | None:
    def numbers(*keys: str) -> list[float]:
        return [float(element.attrib[key]) for key in keys]

    degrees = [float(element.get("rotation", 0))]
    if element.tag == "polygon":
        return Shape(name, (ring([point.split(",") for point in element.attrib["points"].split(";") if point]),))
    if element.tag == "box":
        return Shape(name, (rectangle(*numbers("xtl", "ytl", "xbr", "ybr"), *degrees),), is_box=True)
    if element.tag == "ellipse":
        return Shape(name, (ellipse(*numbers("cx", "cy", "rx", "ry"), *degrees),))
    if element.tag == "mask":
        left, top, width, height = map(int, numbers("left", "top", "width", "height"))
        runs = element.attrib["rle"]
        return Shape(name, bitmap=Bitmap((runs, left, top, width), partial(_decoded, runs, width, height), (left, top)))
    return None


def _decoded(runs: str, width: int, height: int) -> Array:
    check_size((width, height))
    return from_runs([int(count) for count in runs.split(",")], width * height).reshape(height, width).T
