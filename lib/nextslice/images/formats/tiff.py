"""TIFF stacks and hyperstacks, through tifffile, with the axes and spacing that OME or ImageJ recorded."""

import logging
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from nextslice.errors import UserError
from nextslice.images.formats import itk
from nextslice.images.formats.units import mm_per_unit
from nextslice.images.formats.unread import SLIDE
from nextslice.images.grid import Grid
from nextslice.images.image import Image, Layout, SizeCheck, loop_grid

Units = Callable[[str], float | None]
"""Gives the millimetres in a unit, or None if it does not know it."""
PILLOW_TYPES = ("bool", "uint8", "uint16", "int16", "int32", "float32")

logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # what it finds wrong is reported with the file's name


@dataclass(frozen=True)
class _Stack:
    """One image of a file. Its axes are named T, Z, C, Y, X, and S for a pixel's samples."""

    series: list[Any]
    axes: str
    shape: tuple[int, ...]
    is_guessed: bool

    def length(self, axis: str) -> int:
        return math.prod(length for name, length in zip(self.axes, self.shape, strict=True) if name == axis)


def other_files(path: Path) -> tuple[Path, ...]:
    """Return the further files of an OME-TIFF that is spread over several.

    There are none unless all are plainly named and lie beside it. A file that was copied alone is read alone.
    """
    import tifffile

    try:
        with tifffile.TiffFile(path, _multifile=False) as file:
            header = ElementTree.fromstring(file.ome_metadata) if file.is_ome else ElementTree.Element("none")
    except Exception:  # reading the file will say what is wrong with it
        return ()
    named = [each for each in header.iter() if each.tag.endswith("UUID")]
    own = header.get("UUID") or next((each.text for each in named if each.get("FileName") == path.name), None)
    names = {each.get("FileName", "") for each in named if each.text != own}
    are_beside = all(name == Path(name).name and name != path.name and (path.parent / name).is_file() for name in names)
    return tuple(path.parent / name for name in sorted(names)) if are_beside else ()


def refuse_slide(path: Path) -> None:
    """Raise for a scanner's whole slide. Its levels, label and overview would pass for images, or for slices."""
    with _open(path) as file:
        if file.is_svs or file.is_ndpi or file.is_scn or file.is_philips or file.is_bif:
            raise UserError(SLIDE)


def has_overlay(path: Path) -> bool:
    """Whether ImageJ has saved outlines inside the image."""
    try:
        with _open(path, alone=True) as file:
            return not {"Overlays", "ROI"}.isdisjoint(file.imagej_metadata or ())
    except Exception:  # reading the file will say what is wrong with it
        return False


def is_frame(path: Path) -> bool:
    """Whether the file is one ordinary picture, which Pillow reads without loss."""
    with _open(path) as file:
        page = file.pages.first
        if len(file.pages) > 1 or file.series[0].size != page.size:
            return False
        if page.samplesperpixel == 1:
            return page.dtype.name in PILLOW_TYPES
        return page.bitspersample == 8 and (page.photometric > 1 or _alpha(page) == page.samplesperpixel - 1)


def parts(path: Path) -> tuple[list[str], list[str]]:
    """List a file's images and time points, as `read` takes them, and say what had to be guessed."""
    with _open(path) as file:
        stacks = _stacks(file)
        units = {unit for number in range(len(stacks)) for _, unit in _sizes(file, number)}
    notes = [
        f"it does not name its axes, so its {stack.length('C') * stack.length('Z')} pages are read as "
        f"{stack.length('Z')} slices of {stack.length('C')} channels; save it as OME-TIFF if that is wrong"
        for stack in stacks
        if stack.is_guessed
    ]
    if unknown := sorted(unit for unit in units if mm_per_unit(unit) is None and not unit.startswith("pixel")):
        notes.append(f"its unit {unknown[0]!r} is not known as a length, so its spacing is taken as millimetres")
    return [f"{number},{time}" for number, stack in enumerate(stacks) for time in range(stack.length("T"))], notes


def read(path: Path, check: SizeCheck, part: str = "", *, alone: bool = False, units: Units = mm_per_unit) -> Image:
    """Read one image or time point. With `alone`, the other files of an OME-TIFF are left out."""
    number, time = map(int, (part or "0,0").split(","))
    with _open(path, alone=alone) as file:
        stacks = _stacks(file)
        stack = stacks[number]
        page = stack.series[0].keyframe
        if not part and (len(stacks) > 1 or stack.length("T") > 1):
            raise UserError("it holds several images or time points; save the one that you mean alone")
        check(stack.shape, page.dtype.itemsize)
        if any(each is None for series in stack.series for each in series):
            raise UserError("some of its planes are missing, or are in other files; save it as a single file")
        pixels = np.stack([series.asarray() for series in stack.series]).reshape(stack.shape)
        spacing_mm = _spacing(file, number, units)
        has_voxel_size = _has_voxel_size(file, number)
    order = [index for axis in "TCSZYX" for index, name in enumerate(stack.axes) if name == axis]
    pixels = pixels.transpose(order).reshape([stack.length(axis) for axis in "TCSZYX"])[time]
    pixels = pixels[:, : pixels.shape[1] - _alpha(page)]
    voxels = pixels.reshape(-1, *pixels.shape[2:]).transpose(0, 3, 2, 1)
    shape = voxels.shape[1:]
    is_flat = shape[2] == 1

    if spacing_mm and spacing_mm[2]:
        grid = Grid.of(shape, itk.LPS @ np.diag([*spacing_mm, 1]))
    elif spacing_mm or is_flat:
        grid = loop_grid(shape, (spacing_mm or (1, 1))[:2])
    else:
        grid = Grid.of(shape, itk.LPS)
        grid = Grid.of(shape, (itk.other_reading(path, "TIFFImageIO", grid) or grid).matrix)
    layout = Layout(
        format="picture" if is_flat else "nrrd",
        grid=grid,
        ndim=2 if is_flat else 3,
        has_position=False,
        has_voxel_size=has_voxel_size,
        is_converted=bool(spacing_mm) or len(voxels) > 1 or is_flat or bool(other_files(path)),
    )
    return Image(voxels.astype(np.uint8) if voxels.dtype == bool else voxels, layout)


def spacing_of(path: Path, part: str, units: Units = mm_per_unit) -> tuple[float, float, float] | None:
    """Return the size of one image's voxels, without reading them."""
    with _open(path) as file:
        return _spacing(file, int((part or "0,0").split(",")[0]), units)


def page_slices(path: Path, part: str) -> list[int | None]:
    """Return the slice of one image that each page of a file belongs to, or None for a page of another image."""
    number, time = map(int, (part or "0,0").split(","))
    found: list[int | None] = []
    with _open(path) as file:
        for other, stack in enumerate(_stacks(file)):
            paged = len(stack.shape) - stack.series[0].keyframe.ndim
            for indices in np.ndindex(*stack.shape[:paged]):
                at = dict(zip(stack.axes, indices, strict=False))
                found.append(at.get("Z", 0) if (other, at.get("T", 0)) == (number, time) else None)
    return found


def file_slices(path: Path, part: str) -> dict[str, dict[int, int]]:
    """For one image of an OME-TIFF in several files, return each page's slice, by the name of the page's file."""
    number, time = map(int, (part or "0,0").split(","))
    found: dict[str, dict[int, int]] = {}
    with _open(path) as file:
        stack = _stacks(file)[number]
        places = np.ndindex(*stack.shape[: len(stack.shape) - stack.series[0].keyframe.ndim])
        for indices, page in zip(places, stack.series[0], strict=True):
            if (at := dict(zip(stack.axes, indices, strict=False))).get("T", 0) == time:
                found.setdefault(page.parent.filename, {})[page.index] = at.get("Z", 0)
    return found


@contextmanager
def _open(path: Path, *, alone: bool = False) -> Iterator[Any]:
    import tifffile

    # OME's header may name any other file as holding its planes, and tifffile would open it.
    with tifffile.TiffFile(path, _multifile=not alone and bool(other_files(path))) as file:
        # In a file that is cut short, it takes the pages that it finds for all. The last one says that none follows.
        file.filehandle.seek(file.pages.next_page_offset)
        if not file.pages or file.filehandle.read(file.tiff.offsetsize) != bytes(file.tiff.offsetsize):
            raise UserError("it is cut short")
        yield file


def _stacks(file: Any) -> list[_Stack]:
    found = [series for series in file.series if not series.keyframe.is_reduced] or file.series
    if (
        len(found) > 1
        and not file.is_ome
        and {(s.shape, s.dtype) for s in found} == {(file.pages.first.shape, found[0].dtype)}
    ):
        return [_named(found, "Z" + found[0].axes, (len(found), *found[0].shape))]  # written page by page
    return [_named([series], series.axes, series.shape) for series in found]


def _named(series: list[Any], axes: str, shape: tuple[int, ...]) -> _Stack:
    """Decide which axis holds the slices. Of those that the file does not name, it is the longest."""
    names = [
        axis if (axis in "TZCSYX" and length > 1) or axis in "YX" else "?"
        for axis, length in zip(axes, shape, strict=True)
    ]
    unnamed = [index for index, name in enumerate(names) if name == "?" and shape[index] > 1]
    if "Z" not in names and unnamed:
        names[max(unnamed, key=lambda index: shape[index])] = "Z"
    elif "Z" not in names and "T" in names:
        names[names.index("T")] = "Z"
    return _Stack(series, "".join(names).replace("?", "C"), shape, is_guessed=len(unnamed) > 1)


def _alpha(page: Any) -> int:
    return sum(kind > 0 for kind in page.extrasamples)


def _spacing(file: Any, number: int, units: Units) -> tuple[float, float, float] | None:
    """Return a voxel's size in millimetres, with 0 for a depth that is not given."""
    if not (sizes := _sizes(file, number)):
        return None
    x, y, z = (size * (units(unit) or 1.0) for size, unit in sizes)
    return (x, y, z) if x and y else None


def _has_voxel_size(file: Any, number: int) -> bool:
    sizes = _sizes(file, number)
    names_a_unit = file.is_ome or "unit" in (file.imagej_metadata or {})
    return names_a_unit and bool(sizes) and all(size and mm_per_unit(unit) for size, unit in sizes)


def _sizes(file: Any, number: int) -> list[tuple[float, str]]:
    """Return a voxel's three sides as the file gives them, each with its unit; or nothing."""
    import tifffile

    if file.is_ome:
        images = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]
        pixels = (images[number] if isinstance(images, list) else images)["Pixels"]
        sizes = [(pixels.get(f"PhysicalSize{axis}", 0), pixels.get(f"PhysicalSize{axis}Unit", "um")) for axis in "XYZ"]
    elif (tags := file.imagej_metadata) and ("spacing" in tags or tags.get("unit", "pixel") != "pixel"):
        unit = tags.get("unit", "mm")
        across, down = file.pages.first.resolution
        sizes = [(1 / (across or 1), unit), (1 / (down or 1), tags.get("yunit", unit))]
        sizes.append((tags.get("spacing", 1 if "slices" in tags else 0), tags.get("zunit", unit)))
    else:
        return []
    return [(abs(float(size)), str(unit)) for size, unit in sizes]
