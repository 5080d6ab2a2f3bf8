"""How earlier releases read the files that are now read differently, so that the labels that they stored can follow.

Each earlier reading is made again and hashed. So labels move only if they were drawn on this very file.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import PIL.Image
from PIL import ExifTags
from pydantic import BaseModel

from nextslice.arrays import Array
from nextslice.errors import UserError
from nextslice.images.dicom import headers as dicom
from nextslice.images.dicom.frames import Frame, frames_of
from nextslice.images.dicom.pixels import is_misread_by_gdcm, through_gdcm
from nextslice.images.dicom.stacks import Stack, by_place, main_stack
from nextslice.images.formats import archive, itk, nifti, picture, tiff, video
from nextslice.images.formats.files import TIFF, format_of, is_tiff_stack, read_file, read_image, reading, split_suffix
from nextslice.images.grid import Grid, place
from nextslice.images.image import Image, Layout, check_size, loop_grid
from nextslice.images.names import MODALITY_STEM
from nextslice.images.slicing import FLIPPED_AXES
from nextslice.images.source import Packed, Source
from nextslice.images.summary import content_key

EARLIER_UNITS = {"nm": 1e-6, "um": 1e-3, "µm": 1e-3, "μm": 1e-3, "\\u00b5m": 1e-3, "micron": 1e-3, "microns": 1e-3}
EARLIER_UNITS |= {"mm": 1.0, "cm": 10.0, "m": 1e3, "inch": 25.4}


class Piece(BaseModel, frozen=True):
    """A slice along the third axis, and the earlier one that it was, or was a tile of."""

    index: int
    earlier: int
    corner: tuple[int, int] = (0, 0)


class EarlierReading(BaseModel, frozen=True):
    """A volume that an earlier release made of an image's files, and where its voxels are now."""

    key: str
    order: tuple[int, ...] = (0, 1, 2)
    """Its axes, in the order that they have now."""
    flips: tuple[int, ...] = ()
    """The axes that are reversed after that."""
    pieces: tuple[Piece, ...] | None = None

    def carry(self, mask: Array, shape: tuple[int, int, int]) -> Array:
        """Move a mask of the earlier volume onto the same anatomy in the present one, which has `shape`."""
        mask = np.flip(mask.transpose(self.order), self.flips)
        if self.pieces is None:
            return mask
        carried = np.zeros(shape, mask.dtype, order="F")
        for piece in self.pieces:
            left, top = piece.corner
            plane = carried[:, :, piece.index]
            np.maximum(plane, mask[left : left + shape[0], top : top + shape[1], piece.earlier], out=plane)
        return carried


def earlier_readings(source: Source, image: Image, key: str) -> tuple[EarlierReading, ...]:
    """Return what earlier releases made of the files of an image that now has `key`, where that was something else.

    The latest comes first, since its labels include those that followed from the others.
    """
    found: list[EarlierReading] = []
    for readings in [_series(source)] if source.is_dicom else [_other_spacing(source, image), _files(source, image)]:
        with suppress(UserError), reading(source.paths[0]):  # what a release could not read, it has no labels for
            found += list(readings)
    return tuple(each for each in found if each.key != key)


def _other_spacing(source: Source, image: Image) -> Iterator[EarlierReading]:
    """Video had square pixels. A NIfTI file's unit was millimetres, as was a TIFF's if not one of `EARLIER_UNITS`."""
    name = source.paths[0].name
    if archive.is_archive(source.paths[0]):
        name = Packed.model_validate_json(source.part).files[0]
    suffix = split_suffix(name)[1]
    grid = image.layout.grid
    if suffix in video.SUFFIXES:
        grid = loop_grid(grid.shape, (1, 1))
    elif nifti.unit_mm(image.layout) != 1:
        with source.unpacked() as plain:
            grid = nifti.unscaled_grid(plain.paths[0])
    elif suffix in TIFF:
        with source.unpacked() as plain:
            path = plain.paths[0]
            if not is_tiff_stack(path):
                return
            if tiff.spacing_of(path, plain.part, _earlier_unit) != tiff.spacing_of(path, plain.part):
                grid = tiff.read(path, check_size, plain.part, units=_earlier_unit).layout.grid
    if grid != image.layout.grid:
        yield EarlierReading(key=content_key(Image(image.voxels, image.layout.model_copy(update={"grid": grid}))))


def _earlier_unit(unit: str) -> float | None:
    return EARLIER_UNITS.get(unit.lower())


def _files(source: Source, image: Image) -> Iterator[EarlierReading]:
    """What release 0.2.0 made of files that are not DICOM."""
    path = source.paths[0]
    layout = image.layout
    if source.siblings or source.cine_frame == 0:  # viewers showed the first channel of what they were joined into
        yield EarlierReading(key=content_key(read_image(source.siblings or source.paths)))
    if len(source.paths) > 1 and MODALITY_STEM.fullmatch(split_suffix(path.name)[0]):
        for other in map(read_file, source.paths):
            if at := place(other.layout.grid, layout.grid):
                yield EarlierReading(key=content_key(other), order=at.order, flips=tuple(map(at.order.index, at.flips)))
    elif source.data and is_tiff_stack(path):
        yield from _tiff_files(path, source.part)
    elif is_tiff_stack(path):
        yield from _tiff(path, source.part)
    elif format_of(path.name) == "picture" and (layout.exif_orientation > 1 or image.voxels.dtype == np.uint16):
        order = (1, 0, 2) if layout.exif_orientation > 4 else (0, 1, 2)
        yield EarlierReading(key=_pillow_key(source.paths), order=order, flips=FLIPPED_AXES[layout.exif_orientation])


def _pillow_key(paths: tuple[Path, ...]) -> str:
    channels = []
    for path in paths:
        with picture.opened(path, check_size) as file:
            channels += list(np.atleast_3d(picture.pixels_of(file)).T[..., None])
    return content_key(Image(np.stack(channels), Layout(format="picture", grid=Grid.of(channels[0].shape, itk.LPS))))


def _tiff(path: Path, part: str) -> Iterator[EarlierReading]:
    """Every page was a slice, whatever channel or time it was of."""
    if len(slices := tiff.page_slices(path, part)) == 1:
        yield EarlierReading(key=_pillow_key((path,)))
        return
    with PIL.Image.open(path) as file:
        is_upside_down = file.getexif().get(ExifTags.Base.Orientation) == 4  # ITK turned those
    pieces = tuple(Piece(index=index, earlier=page) for page, index in enumerate(slices) if index is not None)
    key = _itk_key(path, Source("", (path,)).signature())
    yield EarlierReading(key=key, flips=(1,) if is_upside_down else (), pieces=pieces)


def _tiff_files(first: Path, part: str) -> Iterator[EarlierReading]:
    """Each file of an OME-TIFF was an image, whose pages were its slices."""
    for name, slices in tiff.file_slices(first, part).items():
        path = first.with_name(name)
        pieces = tuple(Piece(index=i, earlier=page) for page, i in slices.items())
        alone = tiff.read(path, check_size, alone=True, units=_earlier_unit)
        is_frame = alone.layout.grid.shape[2] == 1
        oldest = _pillow_key((path,)) if is_frame else _itk_key(path, Source("", (path,)).signature())
        yield from (EarlierReading(key=key, pieces=pieces) for key in dict.fromkeys((oldest, content_key(alone))))


@lru_cache(maxsize=1)
def _itk_key(path: Path, signature: str) -> str:
    return content_key(itk.read(path, "TIFFImageIO", check_size))


def _series(source: Source) -> Iterator[EarlierReading]:
    """What release 0.2.0 made of a DICOM series."""
    paths = source.siblings or source.paths
    now = main_stack(source.paths, source.part)
    signature = Source("", paths).signature()
    if (then := _stack_then(paths, signature)) is None:
        return

    def layout(stack: Stack) -> object:
        return stack.grid, [[(each.path, each.number, each.channels) for each in at] for at in stack.slices]

    first = now.slices[0][0]
    if layout(then) == layout(now) and not (first.channels > 1 and is_misread_by_gdcm(dicom.header(first.path))):
        return
    shown = {(channels[0].path, channels[0].number): index for index, channels in enumerate(then.slices)}
    pieces = tuple(
        Piece(index=index, earlier=shown[frame.path, frame.number], corner=frame.corner)
        for index, channels in enumerate(now.slices)
        for frame in channels
        if (frame.path, frame.number) in shown
    )
    if pieces:
        yield EarlierReading(key=_series_key(paths, signature), pieces=pieces)


@lru_cache(maxsize=1)
def _stack_then(paths: tuple[Path, ...], signature: str) -> Stack | None:
    """A series was one volume, of one file for each instance UID, with its channels in the order of their numbers."""
    files: dict[str, list[Frame]] = {}
    for frames in map(frames_of, paths):
        first = frames[0]
        if first.instance_uid in files or "LOCALIZER" in first.image_type:
            continue
        if len(frames) > 1 or first.channels > 1 or "MOSAIC" in first.image_type:
            header = dicom.header(first.path)
            try:
                grids = [dicom.frame_grid(header, number) for number in range(dicom.frame_count(header))]
            except UserError:
                return None
            whole = replace(first, corner=(0, 0), is_placed=True, channels=int(header.get("SamplesPerPixel") or 1))
            frames = tuple(replace(whole, number=number, grid=grid) for number, grid in enumerate(grids))
        files[first.instance_uid] = list(frames)
    every = [frame for frames in files.values() for frame in frames]
    if not all(frame.is_placed and frame.grid.shape == every[0].grid.shape for frame in every):
        return None
    stack = Stack([sorted(each, key=lambda frame: (frame.instance, frame.number)) for each in by_place(every)])
    return stack if stack.is_even else None


@lru_cache(maxsize=1)
def _series_key(paths: tuple[Path, ...], signature: str) -> str:
    stack = _stack_then(paths, signature)
    assert stack
    columns, rows, _ = stack.grid.shape
    return content_key(
        stack.read(lambda path: through_gdcm(path).reshape(-1, rows, columns, stack.slices[0][0].channels))
    )
