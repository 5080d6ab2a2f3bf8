"""The tables that say what a mask's values mean: in its header, or in a file beside it."""

import csv
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from nextslice.errors import UserError
from nextslice.images.formats import dataset_json
from nextslice.images.formats.files import header_texts, split_suffix
from nextslice.images.formats.text import read_text
from nextslice.images.masks.legend import BACKGROUND_NAMES, Legend, name_key
from nextslice.images.masks.values import colour_values

SUFFIXES = (".txt", ".csv", ".tsv", ".json", ".label", ".labels", ".ctbl", ".lut", ".names")
NAMED_AS_TABLE = re.compile(r"(?i)label|class|colou?r|lut|ctbl|names|dseg|legend|categor|snap|palette")
MAX_BYTES = 2**20
FEW_FILES = 20
"""In a folder with more text files than this, only those that are named as tables are opened."""
LEVELS_ABOVE = 1
VALUE_HEADINGS = ("labelvalue", "pixelvalue", "value", "index", "labelid", "classid", "id", "idx", "label", "number")
NAME_HEADINGS = ("name", "labelname", "classname", "class", "structure", "organ", "category", "label", "description")
Colour = Sequence[int | str]
Row = tuple[str, int | None, Colour | None]
"""A name, with its value, its colour, or both."""


@dataclass(frozen=True)
class Table:
    """The values and colours that each name stands for."""

    file: str
    regions: dict[str, tuple[int, ...]]
    is_of_colours: bool = False
    """Whether a picture with a palette goes by its colours, and not by its indices."""

    @property
    def names(self) -> list[str]:
        """Its structures."""
        return list(Legend.of([]).unknown(name for name, values in self.regions.items() if 0 not in values))

    def names_a_class(self, legend: Legend) -> bool:
        return any(map(legend.find, self.regions))

    def meanings(self, legend: Legend) -> dict[int, str]:
        """Name each value. One that is in several regions stands for the smallest that is a class."""
        order = sorted(self.regions, key=lambda name: (bool(legend.find(name)), -len(self.regions[name])))
        meanings = {value: name for name in order for value in self.regions[name]}
        if legend.find(zero := meanings.pop(0, "")):
            raise UserError(f"{self.file} gives {zero} the value 0 or the colour black, which is read as background")
        return meanings

    def nesting(self, legend: Legend) -> dict[int, int]:
        """Return the smallest class around each class whose values are a part of another's, by their numbers."""
        regions = {number: set(values) for name, values in self.regions.items() if (number := legend.find(name))}
        largest_first = sorted(regions, key=lambda number: -len(regions[number]))
        return {inner: outer for outer in largest_first for inner in regions if regions[inner] < regions[outer]}


class TableFinder:
    """Finds the tables for the masks in and below a folder. It reads each subfolder's once."""

    def __init__(self, root: Path, legend: Legend) -> None:
        self._legend = legend
        self._root = root.absolute()
        self._in_folder: dict[Path, dict[Path, Table]] = {}
        self._above: dict[Path, tuple[Table, ...]] = {}

    def of(self, mask: Path) -> tuple[Table, ...]:
        """Return the table that is named as this mask is, or else those of its folders, the nearest first."""
        stem = split_suffix(mask.name)[0]
        for path in (mask.with_name(stem + suffix) for suffix in SUFFIXES):
            if path.is_file() and (own := read_table(path, is_named=True)) and own.names_a_class(self._legend):
                return (own,)
        folder = mask.absolute().parent
        if folder not in self._above:
            homes = [folder, *folder.parents][: len(folder.parts) - len(self._root.parts) + 1 + LEVELS_ABOVE]
            found = [table for home in homes for table in self._tables_in(home).values()]
            if (described := dataset_json.DatasetJson.above(folder)) and described.regions:
                found.insert(0, Table(dataset_json.FILE_NAME, described.regions))
            self._above[folder] = tuple(found)
        return self._above[folder]

    def _tables_in(self, folder: Path) -> dict[Path, Table]:
        if folder not in self._in_folder:
            files: list[Path] = []
            with suppress(OSError):
                files = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
            stems = {split_suffix(path.name)[0] for path in files if split_suffix(path.name)[1]}
            texts = [path for path in files if path.suffix.lower() in SUFFIXES and path.stem not in stems]
            if len(texts) > FEW_FILES:
                texts = [path for path in texts if NAMED_AS_TABLE.search(path.name)]
            tables = {path: table for path in texts if (table := read_table(path))}
            if unread := [] if tables else [path for path in texts if self._seems_a_table(path)]:
                raise UserError(
                    f"{unread[0].name} names the classes, but cannot be read; give each line a value and a name"
                )
            self._in_folder[folder] = tables
        return self._in_folder[folder]

    def _seems_a_table(self, path: Path) -> bool:
        """To pass over an unreadable table might swap the classes. One of images' findings repeats its names."""
        if (
            not NAMED_AS_TABLE.search(path.name)
            or path.suffix.lower() not in (".csv", ".tsv")
            or path.stat().st_size > MAX_BYTES
        ):
            return False
        cells = re.split(r'["\s]*[,;\t\n]["\s]*', read_text(path))
        named = [name_key(cell) for cell in cells if cell and self._legend.find(cell)]
        has_values = any(map(str.isdecimal, cells))
        return has_values and len(named) == len(set(named)) > 1


def table_for(tables: Sequence[Table], legend: Legend) -> Table | None:
    """Return the table that names the most classes. Two that give a class different numbers are an error."""
    fitting = [table for table in tables if table.names_a_class(legend)]
    best = max(fitting, key=lambda table: sum(bool(legend.find(name)) for name in table.regions), default=None)
    for other in fitting:
        if best is None or other.is_of_colours or best.is_of_colours:
            continue
        for name in other.regions.keys() & best.regions.keys():
            if set(other.regions[name]).isdisjoint(best.regions[name]):
                raise UserError(f"{best.file} and {other.file} give {name} different values; remove one of them")
    return best


def read_table(path: Path, *, is_named: bool = False) -> Table | None:
    """Read a file as a table of values, if it is one. With `is_named`, its name need not say that it is."""
    if path.name == dataset_json.FILE_NAME or not path.is_file() or path.stat().st_size > MAX_BYTES:
        return None
    text = ""
    with suppress(OSError):
        text = read_text(path)
    lines = [line.strip() for line in text.splitlines() if line.strip() and not line.lstrip().startswith("#")]
    is_named = is_named or bool(NAMED_AS_TABLE.search(path.name))
    for read, needs_name in READERS:
        if lines and (is_named or not needs_name):
            with suppress(ValueError, TypeError, KeyError, IndexError, AttributeError, csv.Error):  # another format
                if table := _table(path.name, read(lines), is_of_colours=read in (_cvat, _colour_lines)):
                    return table
    return None


def header_table(path: Path) -> Table | None:
    """Read the names in a mask's own header, as TotalSegmentator, Connectome Workbench and MITK write them."""
    rows: list[Row] = []
    for key, text in header_texts(path).items():
        with suppress(ValueError, TypeError, KeyError, ElementTree.ParseError):
            if key == "org.mitk.multilabel.segmentation.labelgroups":
                rows += [(each["name"], each["value"], None) for each in json.loads(text)[0]["labels"]]
            elif key.startswith("org.mitk.label_000_"):
                root = ElementTree.fromstring(text)
                fields = {each.get("key"): each[0].get("value", "") for each in root.iter("property")}
                rows.append((fields["name"], int(fields["value"]), None))
            elif "<LabelTable" in text:
                labels = ElementTree.fromstring(text.strip("\0 \n")).iter("Label")
                rows += [((each.text or "").strip(), int(each.attrib["Key"]), None) for each in labels]
            elif key.startswith("extension"):
                rows += _json([text.strip("\0 \n")])
    return _table("its header", rows)


def _table(file: str, rows: Iterable[Row], *, is_of_colours: bool = False) -> Table | None:
    regions: dict[str, list[int]] = defaultdict(list)
    rows = list(rows)
    for name, value, colour in rows:
        regions[name.strip()] += [] if value is None else [value]
        # A colour that two names share, or black on a numbered structure, is only how a viewer shows them.
        packed = int(colour_values(np.array(colour, int))) if colour else None
        if packed or (packed == 0 and value is None):
            regions[name.strip()].append(packed)
    values = [value for _, value, _ in rows if value is not None]
    if not regions or len(set(values)) < len(values) or not all(re.search(r"[^\W\d_]", name) for name in regions):
        return None
    every = [value for own in regions.values() for value in own]
    unique = {name: tuple(value for value in own if every.count(value) == 1) for name, own in regions.items()}
    return Table(file, unique, is_of_colours or not values)


def _matches(pattern: str, lines: Sequence[str]) -> list[tuple[str, ...]]:
    """Return the groups of every line, or raise."""
    found = [re.fullmatch(pattern, line) for line in lines]
    if not all(found):
        raise ValueError("another format")
    return [each.groups() for each in found if each]


def _itk_snap(lines: Sequence[str]) -> Iterator[Row]:
    """`1 255 0 0 1 1 1 "liver"`"""
    for value, *colour, name in _matches(r'(\d+)\s+(\d+)\s+(\d+)\s+(\d+)\s+[\d.]+\s+\d\s+\d\s+"(.*)"', lines):
        yield name, int(value), colour


def _slicer(lines: Sequence[str]) -> Iterator[Row]:
    """`1 liver 255 0 0 255`, which is FreeSurfer's form too."""
    for value, name, *colour in _matches(r"(\d+)\s+(\S.*?)\s+(\d+)\s+(\d+)\s+(\d+)\s+\d+(?:\s+#.*)?", lines):
        yield name.strip("'\""), int(value), colour


def _cvat(lines: Sequence[str]) -> Iterator[Row]:
    """`liver:255,0,0::`. An indexed mask counts the lines, with the background as 0."""
    found = _matches(r"([^:]+):\s*(\d+),\s*(\d+),\s*(\d+)(?::.*)?", lines)
    found.sort(key=lambda row: name_key(row[0]) not in BACKGROUND_NAMES)
    first = 0 if name_key(found[0][0]) in BACKGROUND_NAMES else 1
    for value, (name, *colour) in enumerate(found, first):
        yield name, value, colour


def _colour_lines(lines: Sequence[str]) -> Iterator[Row]:
    """`255 0 0 liver`"""
    for *colour, name in _matches(r"(\d+)\s+(\d+)\s+(\d+)\s+(\D.*)", lines):
        yield name, None, colour


def _headed(lines: Sequence[str]) -> Iterator[Row]:
    """A table with headings, such as BIDS's `dseg.tsv`, Slicer's CSV and Roboflow's `_classes.csv`."""
    separator = max(",;\t", key="".join(lines).count)
    rows = [row for row in csv.reader(lines, delimiter=separator, skipinitialspace=True) if "".join(row).strip()]
    while sum(bool(cell.strip()) for cell in rows[0]) < 2 or rows[0][0].startswith("sep="):  # a title
        del rows[0]
    keys = [re.sub(r"[\W_]", "", heading).lower().removeprefix("color") for heading in rows.pop(0)]
    numeric = [
        key for n, key in enumerate(keys) if all(re.fullmatch(r"-?\d+([.,]0+)?", row[n].strip()) for row in rows)
    ]
    value = next((keys.index(key) for key in VALUE_HEADINGS if key in numeric), None)
    name = next((keys.index(key) for key in NAME_HEADINGS if key in keys and key not in numeric), None)
    colour = next(
        ([keys.index(k) for k in own] for own in ("rgb", ("red", "green", "blue")) if set(own) <= {*numeric}), []
    )
    # A table of the images' findings has the same headings, and repeats its names.
    if name is not None and (value is not None or colour) and len({row[name] for row in rows}) == len(rows):
        for row in rows:
            yield row[name], None if value is None else int(re.split("[.,]", row[value])[0]), [row[n] for n in colour]


def _json(lines: Sequence[str]) -> Iterator[Row]:
    """`{"1": "liver"}`, `{"liver": 1}`, a list of names, or of objects with a name and an id; or those under a key."""
    content = json.loads("\n".join(lines))
    if isinstance(content, dict):
        content = next(
            (content[key] for key in ("labels", "classes", "id2label", "label_map") if key in content), content
        )
    if isinstance(content, dict):
        for key, other in content.items():
            if isinstance(other, list) and len(other) == 3:
                yield key, None, other
            else:
                yield (_text(other), int(key), None) if key.isdecimal() else (key, int(str(other)), None)
    elif all(isinstance(each, str) for each in content):
        yield from _names_alone(content)
    else:
        yield from ((_text(each["name"]), int(each.get("value", each.get("id"))), None) for each in content)


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError("another format")
    return value


def _pairs(lines: Sequence[str]) -> Iterator[Row]:
    """`1: liver` or `liver = 1`, with any common mark between the two."""
    if lines[0][0].isdecimal():
        for value, name in _matches(r"(\d+)[\s:=,;.)-]+(\D.*)", lines):
            yield name.strip("'\""), int(value), None
    else:
        for name, value in _matches(r"(\D.*?)\s*[:=,;\t]\s*(\d+)", lines):
            yield name.strip("'\""), int(value), None


def _names_alone(lines: Sequence[str]) -> Iterator[Row]:
    """One name a line. They count from the background if that is among the first, as in labelme's, and else from 1."""
    names = [name for (name,) in _matches(r"([^\W\d][\w ()/'+*-]{0,99})", lines)]
    names = names[1:] if names[0] == "__ignore__" else names
    if len(set(names)) == len(names):
        first = 0 if name_key(names[0]) in BACKGROUND_NAMES else 1
        yield from ((name, value, None) for value, name in enumerate(names, first))


READERS: tuple[tuple[Callable[[Sequence[str]], Iterator[Row]], bool], ...] = (
    (_itk_snap, False),
    (_slicer, False),
    (_cvat, False),
    (_colour_lines, True),
    (_json, True),
    (_headed, True),
    (_pairs, True),
    (_names_alone, True),
)
"""Each form, and whether it is so plain that the file must also be named as a table."""
