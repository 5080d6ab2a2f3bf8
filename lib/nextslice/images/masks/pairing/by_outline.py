"""The rules by which outlines find their image. The first of `RULES` that finds one decides."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from nextslice.errors import UserError
from nextslice.images.dicom import headers as dicom
from nextslice.images.formats import video
from nextslice.images.formats.files import split_suffix
from nextslice.images.masks.pairing import by_name
from nextslice.images.masks.pairing.index import NameIndex
from nextslice.images.masks.sets import Target
from nextslice.images.names import Words
from nextslice.images.outlines import imagej
from nextslice.images.outlines.sheet import Sheet, class_name

LISTS_IMAGES = ("COCO", "CVAT")
"""The formats that hold many images in a file, whose own name so says nothing."""
UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")
"""Label Studio puts this before a file's name."""


@dataclass(frozen=True)
class Placed:
    """The image that a sheet is for."""

    target: Target
    slice: int | None = None
    rest: Words = ()
    """The words of the file's name that are not the image's."""


def place_sheet(index: NameIndex, path: Path, sheet: Sheet) -> Placed:
    """Return a sheet's image, or raise."""
    for rule in RULES:
        if placed := rule(index, path, sheet):
            return placed
    raise UserError(f"no image is called {_given_path(sheet).name or _as_picture(path).stem}")


def named_as_its_file(index: NameIndex, path: Path, sheet: Sheet) -> Placed | None:
    """`a.json`, for `a.png`. The name inside it goes stale when both are renamed."""
    if sheet.tool in LISTS_IMAGES:
        return None
    return _by_rules(index, _as_picture(path), (by_name.same_path, by_name.picture_named_as_a_slice))


def at_the_path_it_gives(index: NameIndex, path: Path, sheet: Sheet) -> Placed | None:
    """`train/a.jpg`, for the image whose path has the longest such ending."""
    parts = PurePosixPath(split_suffix(str(_given_path(sheet)))[0]).parts
    for first in range(len(parts)):
        if near := index.by_ending.get("/".join(parts[first:])):
            # In `annotations/instances_val.json`, the file's own name says which of the folders is meant.
            return Placed(by_name.one_of(index, near, _as_picture(path), hint=path.stem)[0])
    return None


def by_the_name_it_gives(index: NameIndex, path: Path, sheet: Sheet) -> Placed | None:
    """`IM12.png`, for that slice of a series; or a name with what an upload has added to it."""
    name = _given_path(sheet).name
    rules = (by_name.picture_named_as_a_slice, by_name.same_words)
    for each in dict.fromkeys([name, UPLOAD_PREFIX.sub("", unquote(name))]) if name else ():
        stem = each.rpartition(".")[0] if dicom.is_named_dicom(Path(each)) else split_suffix(each)[0]
        if placed := _by_rules(index, path.with_name(f"{stem}.png"), rules):
            return placed
    return None


def a_frame_of_a_video(index: NameIndex, path: Path, sheet: Sheet) -> Placed | None:
    """`frame_000012`, for the video that the file names, or else for the only one."""
    if not sheet.video:
        return None
    name, frame = sheet.video
    videos = [each for each in index.targets if each.source.paths[0].name.lower().endswith(video.SUFFIXES)]
    near = index.by_ending.get(split_suffix(PurePosixPath(name).name)[0]) if name else videos
    if not near:
        return None
    [target] = by_name.one_of(index, near, _as_picture(path))[:1]
    if frame >= target.layout.grid.shape[2]:
        raise UserError(f"it has outlines on frame {frame}, which {target.name} does not have")
    return Placed(target, frame)


def as_a_mask_would(index: NameIndex, path: Path, sheet: Sheet) -> Placed | None:
    """`a_RoiSet.zip`, `a_liver.geojson` or `a/0012-0034.roi`, by every rule for a mask's name."""
    if sheet.tool in LISTS_IMAGES:
        return None
    names_no_image = sheet.tool == imagej.TOOL and (
        imagej.OWN_NAME.fullmatch(path.stem)
        or (sheet.all_names == [path.stem] and index.legend.find(class_name(path.stem)))
    )
    return _by_rules(index, path.with_name("roi.png") if names_no_image else _as_picture(path), by_name.RULES)


RULES: tuple[Callable[[NameIndex, Path, Sheet], Placed | None], ...] = (
    named_as_its_file,
    at_the_path_it_gives,
    by_the_name_it_gives,
    a_frame_of_a_video,
    as_a_mask_would,
)


def _by_rules(index: NameIndex, picture: Path, rules: tuple[by_name.Rule, ...]) -> Placed | None:
    if not (match := by_name.match_by_name(index, picture, rules)):
        return None
    return Placed(match.targets[0], index.slice_of(match.targets[0], picture), match.rest)


def _as_picture(path: Path) -> Path:
    """Return the name that a mask in this file's place would have. `a.png.json` is for `a`."""
    return path.with_name(f"{split_suffix(path.stem)[0]}.png")


def _given_path(sheet: Sheet) -> PurePosixPath:
    return PurePosixPath((sheet.image or "").replace("\\", "/"))
