"""Read a file of outlines, in whichever format its content is."""

import json
from pathlib import Path
from xml.etree import ElementTree

from nextslice.errors import UserError
from nextslice.images.formats.files import reading
from nextslice.images.formats.text import read_text, start_of
from nextslice.images.outlines import coco, cvat, geojson, imagej, labelme, voc, yolo
from nextslice.images.outlines.sheet import Sheet
from nextslice.images.outlines.sniffing import looks_like_annotation

JSON_FORMATS = ((coco.is_coco, coco.read), (labelme.is_labelme, labelme.read), (geojson.is_geojson, geojson.read))
XML_FORMATS = ((cvat.is_cvat, cvat.read), (voc.is_voc, voc.read))
NOT_READ = (
    "it looks like an annotation, in a format that is not read; "
    "export it as masks, or as COCO, labelme, YOLO, GeoJSON, ImageJ ROIs or CVAT's XML"
)


class OutlineReader:
    """Reads the files of one folder of masks. It looks for YOLO's list of classes once for each subfolder."""

    def __init__(self) -> None:
        self._class_files: dict[Path, yolo.ClassFile] = {}

    def read(self, path: Path) -> list[Sheet] | None:
        """Return a file's sheets, or None if it is no annotation. One that cannot be read raises."""
        if not looks_like_annotation(path):
            return None
        with reading(path):
            sheets = self._sheets(path)
        if sheets is None:
            raise UserError(NOT_READ)
        return sheets

    def read_empty(self, path: Path) -> list[Sheet] | None:
        """Return the sheet of YOLO's file for an image that shows nothing. Call it once the others have been read."""
        is_empty = path.suffix.lower() == ".txt" and path.parent in self._class_files and not start_of(path).strip()
        return yolo.read("", self._class_files[path.parent]) if is_empty else None

    def _sheets(self, path: Path) -> list[Sheet] | None:
        suffix = path.suffix.lower()
        if suffix in (".roi", ".zip"):
            return imagej.read(path)
        if suffix in (".json", ".geojson"):
            content = json.loads(read_text(path))
            return next((read(content) for fits, read in JSON_FORMATS if fits(content)), None)
        if suffix == ".xml":
            root = ElementTree.fromstring(read_text(path).lstrip())
            return next((read(root) for fits, read in XML_FORMATS if fits(root)), None)
        if suffix == ".txt" and yolo.is_yolo(text := read_text(path)):
            if path.parent not in self._class_files:
                self._class_files[path.parent] = yolo.ClassFile.above(path.parent)
            return yolo.read(text, self._class_files[path.parent])
        return None
