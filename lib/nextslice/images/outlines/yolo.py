"""YOLO's text file for one image: a class number, and then a box or a polygon in shares of the image's size."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from nextslice.errors import UserError
from nextslice.images.formats.text import read_text
from nextslice.images.masks.values import CLASS_NUMBERS, name_of_value
from nextslice.images.outlines.shapes import Shape, rectangle, ring
from nextslice.images.outlines.sheet import Sheet

LINE = re.compile(r"\s*\d+(\.0*)?(\s+(-?[01]?\.\d+|[01]\.?|-?\d(\.\d+)?[eE][-+]\d+)){4}")
LISTS = ("classes.txt", "obj.names", "classes.names", "_darknet.labels", "labels.txt")
LEVELS = 4
"""`data.yaml` lies this many folders up from `data/labels/train/`, at most."""


@dataclass(frozen=True)
class ClassFile:
    """What a data set says about its class numbers."""

    names: dict[int, str]
    has_keypoints: bool = False

    @classmethod
    def above(cls, folder: Path) -> Self:
        """Read the nearest `data.yaml`, or list of one name a line."""
        import yaml

        for home in [folder.absolute(), *folder.absolute().parents][:LEVELS]:
            for path in sorted(home.glob("*.y*ml"), key=lambda path: (path.stem != "data", path.name)):
                text = read_text(path)
                if re.search(r"(?m)^names\s*:", text):
                    try:
                        content = yaml.load(text, yaml.BaseLoader)  # every name stays text, also `no`
                    except yaml.YAMLError:
                        raise UserError(f"{path.name}, which names its classes, is not valid YAML") from None
                    names = content["names"]
                    pairs = names.items() if isinstance(names, dict) else enumerate(names)
                    return cls({int(number): name for number, name in pairs}, "kpt_shape" in content)
            for path in (home / name for name in LISTS):
                if path.is_file() and not is_yolo(text := read_text(path)):
                    return cls(dict(enumerate(line.strip() for line in text.splitlines() if line.strip())))
        return cls({})


def is_yolo(text: str) -> bool:
    return bool(LINE.match(text))


def read(text: str, classes: ClassFile) -> list[Sheet]:
    """Read the lines of a file. One number more than a shape needs is a model's confidence."""
    shapes = []
    for row, line in enumerate(text.splitlines(), 1):
        if not line.strip():
            continue
        if not is_yolo(line):
            raise UserError(f"its line {row} is not a class number and coordinates from 0 to 1")
        number, *coordinates = map(float, line.split())
        if classes.names and number not in classes.names:
            raise UserError(f"its line {row} has the class number {number:g}, which the list of classes lacks")
        name = classes.names.get(int(number)) or name_of_value(CLASS_NUMBERS + int(number))
        if len(coordinates) < 6 or classes.has_keypoints:
            x, y, width, height = coordinates[:4]
            box = rectangle(x - width / 2, y - height / 2, x + width / 2, y + height / 2)
            shapes.append(Shape(name, (box,), is_box=True))
        else:
            shapes.append(Shape(name, (ring(coordinates[: len(coordinates) // 2 * 2]),)))
    return [Sheet("YOLO", tuple(shapes), names=tuple(classes.names.values()), is_relative=True)]
