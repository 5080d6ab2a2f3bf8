"""All that a file has drawn on one image, and the mask that it makes."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nextslice.arrays import Mask
from nextslice.errors import UserError
from nextslice.images.image import Layout
from nextslice.images.masks.drawing import Drawing
from nextslice.images.masks.legend import BACKGROUND_NAMES, VOID, Legend, name_key
from nextslice.images.masks.values import value_named
from nextslice.images.outlines.shapes import Shape, covered, fill
from nextslice.images.slicing import turned_upright

NUMBER_AT_END = re.compile(r"(?:[\W_]+\d+)+$|\d+$")
SAME_BOX = 0.7
"""A box that overlaps an outline's own box this much only repeats it."""


@dataclass(frozen=True, eq=False)
class Sheet:
    """The shapes on one image.

    Args:
        tool: The format that it was read from.
        image: The image's path as the file gives it, if it does.
        size: The image's width and height as the file gives them, if it does.
        names: Every name that its author could have used. A class among them that has no shape is absent.
        is_relative: Whether coordinates are shares of the width and height.
        is_only_listed: Whether it has no shape, and the file does not say that anyone looked at the image.
        video: The video that the image is a frame of, with the frame's number.
        slices: The slices that it says something about, if not all.
        without_area: How many points and lines it has besides.
    """

    tool: str
    shapes: tuple[Shape, ...]
    image: str | None = None
    size: tuple[int, int] | None = None
    names: tuple[str, ...] = ()
    is_relative: bool = False
    is_only_listed: bool = False
    video: tuple[str, int] | None = None
    slices: frozenset[int] | None = None
    without_area: int = 0

    @property
    def all_names(self) -> list[str]:
        return list(dict.fromkeys([*self.names, *(shape.name for shape in self.shapes if shape.name)]))

    @property
    def values(self) -> set[int]:
        """What stands in for the names of its classes, if the file only numbers them."""
        return {value for shape in self.shapes if (value := value_named(shape.name or ""))}

    @property
    def has_only_boxes(self) -> bool:
        return all(shape.is_box for shape in self.shapes)

    def digest(self) -> str:
        """Return a hash of its shapes. It stays the same when another image of the same file is edited."""
        digest = hashlib.sha256(ascii((self.size, sorted(self.slices or ()))).encode())
        for shape in self.shapes:
            digest.update(ascii((shape.name, shape.slice, shape.is_box, shape.bitmap and shape.bitmap.stored)).encode())
            for ring in shape.rings:
                digest.update(ring.astype("<f8").tobytes())
        return digest.hexdigest()

    def named(self, name: str) -> "Sheet":
        """Return it with this name for the shapes that have none."""
        shapes = tuple(replace(shape, name=shape.name or name) for shape in self.shapes)
        return replace(self, shapes=shapes, names=(*self.names, name))

    def on_slice(self, index: int) -> "Sheet":
        shapes = tuple(replace(shape, slice=index) for shape in self.shapes)
        return replace(self, shapes=shapes, slices=frozenset([index]))

    def drawing(self, layout: Layout, legend: Legend) -> Drawing:
        """Fill its shapes, as the study's classes."""
        numbers = self._numbers(legend)
        width, height, depth = layout.grid.shape
        size = self._drawn_size(layout)
        mask = np.zeros((width, height, depth), np.uint8, order="F")
        boxed = set()
        outside = 0
        wanted = [shape for shape in self.shapes if shape.name in numbers]
        for index, shapes in self._by_slice(wanted, layout).items():
            if self.is_relative:
                shapes = [replace(shape, rings=tuple(ring * size for ring in shape.rings)) for shape in shapes]
            outside += sum(_lies_outside(shape, size) for shape in shapes)
            shapes = _without_repeating_boxes(shapes, size)
            plane: Mask = fill(((shape, numbers[shape.name]) for shape in shapes), size, legend)
            mask[:, :, index] = plane if size == (width, height) else turned_upright(plane, layout.exif_orientation)
            if any(shape.is_box for shape in shapes):
                boxed.add(index)
        if wanted and outside == len(wanted):
            raise UserError("its outlines all lie outside the image; were they drawn on a larger one, such as a slide?")
        if self.slices is not None:
            mask[:, :, sorted(set(range(depth)) - self.slices)] = VOID
        unnamed = ["outlines with no name"] if None not in numbers and any(not s.name for s in self.shapes) else []
        drawing = Drawing(
            mask,
            legend.named(numbers.values()),
            has_names=not self.values,
            passed_over=(
                *dict.fromkeys(class_name(name) for name in self._used_names() if name not in numbers),
                *unnamed,
            ),
            notes=self._notes(outside, has_boxes=bool(boxed)),
            boxed=frozenset(boxed),
        )
        return drawing.with_void_apart(legend)

    def _used_names(self) -> list[str]:
        return [shape.name for shape in self.shapes if shape.name]

    def _numbers(self, legend: Legend) -> dict[str | None, int]:
        """Return what to paint for each name that is not passed over. `cell 3` is a `cell`."""
        numbers: dict[str | None, int] = {}
        for name in self.all_names:
            value = value_named(name)
            meaning = legend.meanings.get(value, name) if value else name
            number = legend.find(meaning) or legend.find(class_name(meaning)) or legend.void_number(meaning)
            if number or name_key(meaning) in BACKGROUND_NAMES:
                numbers[name] = number or 0
        if not legend.named(numbers.values()):
            if used := self._used_names():
                only = ", ".join(dict.fromkeys(map(class_name, used)))
                raise UserError(f"it names no class, only {only}; this study's are {', '.join(legend.names)}")
            if len(legend.names) > 1 and self.shapes:
                raise UserError(
                    "its outlines have no names, and there are several classes; "
                    f"name each outline for its class, or the file, as in case_{legend.names[0]}"
                )
        if len(legend.names) == 1 and not any(numbers.get(name) == 1 for name in self._used_names()):
            numbers[None] = 1
        return numbers

    def _drawn_size(self, layout: Layout) -> tuple[int, int]:
        """Return the image's size, or that of its stored pixels if the tool did not turn those upright."""
        width, height, _ = layout.grid.shape
        if self.size in (None, (width, height)):
            return width, height
        if self.size == (height, width) and layout.exif_orientation > 4:
            return height, width
        raise UserError(
            f"it was drawn on {' × '.join(map(str, self.size or ()))} pixels, and the image has {width} × {height}"
        )

    def _by_slice(self, shapes: Sequence[Shape], layout: Layout) -> dict[int, list[Shape]]:
        depth = layout.grid.shape[2]
        if depth == 1:  # ImageJ gives the channel of a single picture as a position too
            return {0: list(shapes)}
        if layout.is_placed and self.slices is None:
            raise UserError("its outlines are in pixels, which tools count differently in a scan; save them as a mask")
        by_slice = defaultdict(list)
        for shape in shapes:
            if shape.slice is None or not 0 <= shape.slice < depth:
                raise UserError(f"one of its outlines does not name one of the image's {depth} slices")
            by_slice[shape.slice].append(shape)
        return by_slice

    def _notes(self, outside: int, *, has_boxes: bool) -> tuple[str, ...]:
        notes = {
            "its points and lines enclose no area, and are passed over": self.without_area,
            "some of its outlines lie outside the image, and are passed over": outside,
            "its boxes are rough labels: they are learnt from, but not exported": has_boxes,
        }
        return tuple(note for note, applies in notes.items() if applies)


def merged(sheets: Sequence[Sheet]) -> Sheet:
    """Return the sheets of one image's slices or objects as one."""
    if len(sheets) == 1:
        return sheets[0]
    slices = [sheet.slices for sheet in sheets if sheet.slices is not None]
    return replace(
        sheets[0],
        shapes=tuple(shape for sheet in sheets for shape in sheet.shapes),
        names=tuple(dict.fromkeys(name for sheet in sheets for name in sheet.names)),
        slices=frozenset[int]().union(*slices) if len(slices) == len(sheets) else None,
        without_area=sum(sheet.without_area for sheet in sheets),
    )


def class_name(name: str) -> str:
    """Return the name of the class that a numbered object is of."""
    return name if value_named(name) else NUMBER_AT_END.sub("", name) or name


def _lies_outside(shape: Shape, size: tuple[int, int]) -> bool:
    return bool(shape.rings) and all(
        len(ring) and ((ring.min(axis=0) >= size) | (ring.max(axis=0) <= 0)).any() for ring in shape.rings
    )


def _without_repeating_boxes(shapes: list[Shape], size: tuple[int, int]) -> list[Shape]:
    """Drop each box that only frames an outline of its own class."""
    if all(shape.is_box for shape in shapes) or not any(shape.is_box for shape in shapes):
        return shapes
    windows = [covered(shape, size)[0] for shape in shapes]
    starts = np.array([[side.start or 0 for side in window] for window in windows])
    stops = np.array([[side.stop for side in window] for window in windows])
    areas = (stops - starts).prod(axis=1)

    def repeats(box: int) -> bool:
        shared = (np.minimum(stops, stops[box]) - np.maximum(starts, starts[box])).clip(0).prod(axis=1)
        alike = np.flatnonzero(shared >= SAME_BOX * (areas + areas[box] - shared))
        return any(shapes[other].name == shapes[box].name and not shapes[other].is_box for other in alike)

    return [shape for place, shape in enumerate(shapes) if not (shape.is_box and repeats(place))]
