"""Tell from a file's name and first bytes whether it is an annotation, in whatever format."""

import re
from pathlib import Path

from nextslice.images.formats.text import start_of
from nextslice.images.outlines import imagej, yolo

ALWAYS = (".geojson", ".roi", ".mrk.json", ".fcsv", ".qpdata", ".ndpa", ".annotations", ".voi", ".rois_series")
SURFACES = (".stl", ".obj", ".ply", ".vtp")
SIGNS = {
    ".json": re.compile(
        r'(?i)"(shapes|annotations|segmentation|bbox|regions|polygons?|points|coordinates|vertices|contours?'
        r'|markups|rle|file_name|categories|objects|imageData|features)"\s*:'
    ),
    ".xml": re.compile(
        r"(?i)<(\w*annotations?|regions?|polygon|bndbox|rois?|contours?|vertices|readingSession|marker)\b"
    ),
    ".csv": re.compile(
        r"(?i)\A[^\n]*\b(x_?min|bbox\w*|encoded ?pixels|rle\w*|polygon|segmentation"
        r"|region_shape\w*|coordx|axis-0|x\W+y)\b"
    ),
    ".txt": re.compile(r"\A(\d+,){5,}\d+"),
}
MAY_BE_ANNOTATIONS = (*ALWAYS, *SURFACES, *SIGNS, ".zip")


def looks_like_annotation(path: Path) -> bool:
    name = path.name.lower()
    suffix = path.suffix.lower()
    if name.endswith(ALWAYS + SURFACES):
        return True
    if suffix == ".zip":
        return imagej.is_roi_set(path)
    if suffix not in SIGNS or name == "dataset.json" or name.endswith(".slices.json"):
        return False
    start = start_of(path)
    return bool(SIGNS[suffix].search(start)) or (suffix == ".txt" and yolo.is_yolo(start))
