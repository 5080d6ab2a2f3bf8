"""A COCO data set: a picture for each slice that is wholly known, and a polygon for each connected part."""

import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
import scipy

from nextslice import __version__
from nextslice.arrays import Array, Mask
from nextslice.dataset.screen import stack
from nextslice.dataset.screen.pixels import Pixels
from nextslice.durable import write_text
from nextslice.errors import UserError
from nextslice.images.masks.contours import polygons
from nextslice.images.outlines.coco import OURS
from nextslice.labels.classes import ClassList
from nextslice.offline.export.labelled import Labelled

COPIED = (".png", ".jpg", ".jpeg")


class CocoSet:
    """Writes `annotations.json` and `images/`. COCO cannot say "unknown", so a slice that is not known is left out."""

    def __init__(self, folder: Path, classes: ClassList) -> None:
        self._folder = folder
        self._classes = classes
        self._images: list[dict[str, Any]] = []
        self._annotations: list[dict[str, Any]] = []
        self._has_rendered = False

    def add(self, item: Labelled, mask: Mask) -> None:
        volume = item.volume
        count = len(self._classes.classes)
        slices = [index for index, coverage in item.coverage.items() if len(coverage.whole) == count]
        if item.holds in ("complete", "predicted"):
            slices = list(range(volume.slices))
        if not slices:
            raise UserError(
                "none of its slices is labelled for every class, and COCO would show the rest as background"
            )
        masks = stack.pictures(volume, mask)
        for index, name in zip(slices, self._write_pictures(item, slices), strict=True):
            height, width = masks[index].shape
            self._images.append({"id": len(self._images) + 1, "file_name": name, "width": width, "height": height})
            for number in range(1, count + 1):
                self._add_parts(self._classes.pixels_of(masks[index], number), number)

    def finish(self) -> list[str]:
        """Write the annotations, and return what their user must be told."""
        categories = [
            {
                "id": each.value,
                "name": each.name,
                "supercategory": self._classes.get(each.parent).name if each.parent else "",
            }
            for each in self._classes.classes
        ]
        content = {
            "info": {"contributor": OURS, "version": __version__},
            "licenses": [],
            "categories": categories,
            "images": self._images,
            "annotations": self._annotations,
        }
        write_text(self._folder / "annotations.json", json.dumps(content))
        note = "Slices of scans are saved as the pages first show them: the first channel, in 8 bits."
        return [note] if self._has_rendered else []

    def _write_pictures(self, item: Labelled, slices: list[int]) -> list[str]:
        """Copy an ordinary picture, or save slices as PNG. Returns their names below `images/`."""
        case = item.case
        layout = item.volume.layout
        own = case.source.paths[0]
        (self._folder / "images" / item.name).parent.mkdir(parents=True, exist_ok=True)
        if own.suffix.lower() in COPIED and len(case.source.paths) == 1 and not layout.is_converted:
            shutil.copyfile(own, self._folder / "images" / (item.name + own.suffix))
            return [item.name + own.suffix]
        self._has_rendered = True
        pixels = Pixels(item.volume, case.read().voxels, case.display)
        names = [f"{item.name}.png" if item.volume.slices == 1 else f"{item.name}_slice{i:04d}.png" for i in slices]
        for index, name in zip(slices, names, strict=True):
            PIL.Image.fromarray(pixels.shades(index)).save(self._folder / "images" / name)
        return names

    def _add_parts(self, inside: Array, number: int) -> None:
        parts, _ = scipy.ndimage.label(inside)
        for part_number, (rows, columns) in enumerate(scipy.ndimage.find_objects(parts), 1):
            part = parts[rows, columns] == part_number
            corner = np.array([columns.start, rows.start]) + 0.5
            annotation = {
                "id": len(self._annotations) + 1,
                "image_id": len(self._images),
                "category_id": self._classes.classes[number - 1].value,
                "segmentation": [(ring[:, ::-1] + corner).ravel().tolist() for ring in polygons(part)],
                "area": int(part.sum()),
                "bbox": [columns.start, rows.start, part.shape[1], part.shape[0]],
                "iscrowd": 0,
            }
            self._annotations.append(annotation)
