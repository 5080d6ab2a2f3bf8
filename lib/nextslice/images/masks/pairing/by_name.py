"""The rules by which a mask's name says which image it belongs to. The first of `RULES` that finds one decides."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path, PurePosixPath

from nextslice.errors import UserError
from nextslice.images.formats.files import format_of, read_grid, split_suffix
from nextslice.images.masks.pairing.by_grid import fits
from nextslice.images.masks.pairing.index import NameIndex, numbers_in
from nextslice.images.masks.pairing.outcome import listed
from nextslice.images.masks.sets import Target
from nextslice.images.names import (
    MASK_FOLDER,
    MASK_WORDS,
    Words,
    case_words,
    hints_at_mask,
    telling,
    without_mask_ending,
    words,
)
from nextslice.images.source import shown


@dataclass(frozen=True)
class Match:
    """The image that a mask is named after. Several targets are the frames of one cine, or names of one volume."""

    targets: list[Target]
    rest: Words = ()
    """The words of the mask's name that are not the image's."""
    is_further: bool = False


@dataclass(frozen=True)
class MaskName:
    """A mask's path, in the forms that the rules read."""

    path: Path
    name: str
    """Its path below the folder of masks, without the suffix."""

    @property
    def stem(self) -> str:
        return PurePosixPath(self.name).name

    @property
    def key(self) -> Words:
        return case_words(self.stem)


Rule = Callable[[NameIndex, MaskName], Match | None]


def match_by_name(index: NameIndex, path: Path, rules: Sequence[Rule] = ()) -> Match | None:
    """Return the image that a mask is named after, if any. Raise if its name fits several."""
    mask = MaskName(path, split_suffix(shown(path, index.folder))[0])
    for rule in rules or RULES:
        if match := rule(index, mask):
            return match
    return None


def same_path(index: NameIndex, mask: MaskName) -> Match | None:
    """`a/case7` or `a/case7_seg`, for an image whose path ends in `a/case7`."""
    for ending in (mask.name, without_mask_ending(mask.name)):
        if ending in index.by_ending:
            return Match(one_of(index, index.by_ending[ending], mask.path))
    return None


def same_words(index: NameIndex, mask: MaskName) -> Match | None:
    """`segmentation-7`, for `volume-007`."""
    return _among(index, index.by_name.get(mask.key), mask)


def picture_named_as_a_slice(index: NameIndex, mask: MaskName) -> Match | None:
    """`IM12.png`, for the series that has the file `IM12.dcm`."""
    return named_as_a_slice(index, mask) if format_of(mask.path.name) == "picture" else None


def named_as_a_folder(index: NameIndex, mask: MaskName) -> Match | None:
    """`patient7.nii`, for the image in `patient7/`; unless that is also the name of a class."""
    return None if mask.key in index.classes else _among(index, index.by_folder.get(mask.key), mask)


def named_as_a_slice(index: NameIndex, mask: MaskName) -> Match | None:
    """`IM12.nii`, for the series that has the file `IM12.dcm`."""
    return _among(index, index.by_slice.get(mask.key), mask)


def name_and_more(index: NameIndex, mask: MaskName) -> Match | None:
    """`case7_liver` or `case7_mask_1`, for `case7`. The longest start that names an image counts."""
    every = words(mask.stem)
    for stop in range(len(every) - 1, 0, -1):
        start = telling(every[:stop])
        rest = every[stop:]
        if rest[0].isdecimal():  # a number that follows the image's name makes it another image's
            continue
        if match := _among(index, index.by_name.get(start) or index.by_folder.get(start), mask):
            counts_masks = rest[0] in MASK_WORDS and all(word.isdecimal() for word in telling(rest))
            if counts_masks:
                return Match(match.targets, is_further=len(index.legend.names) == 1)
            return Match(match.targets, rest)
    return None


def in_the_cases_folder(index: NameIndex, mask: MaskName) -> Match | None:
    """`case7/mask` or `case7/segmentations/liver`, for the one image that is in, or is called, `case7`."""
    folder = mask.path.parent
    for home in index.folder_words(folder):
        near = index.possible(index.by_folder.get(home) or index.by_name.get(home), mask.path)
        if not _is_one_image(near):
            continue
        if not mask.key:
            return Match(near)
        if index.class_of_whole_name(mask.path) is not None:
            return Match(near, words(mask.stem))
        # A folder that holds the whole study is no case's, though the study may have only one image.
        is_cases_own = home != index.study_words or index.holds_classes(folder)
        if folder.name == "segmentations" or (is_cases_own and not numbers_in(mask.key)):
            return Match(near, () if hints_at_mask(mask.stem) else words(mask.stem))
    return None


def an_object_of_the_case(index: NameIndex, mask: MaskName) -> Match | None:
    """`case7/masks/0a3f`, one of the objects of the one picture in `case7`, where there is one class."""
    folder = mask.path.parent
    is_an_id = re.fullmatch(r"(?i)[0-9a-f]+", "".join(mask.key))
    if len(index.legend.names) > 1 or not (is_an_id and MASK_FOLDER.fullmatch(folder.name)):
        return None
    home = case_words(folder.parent.name)
    near = index.by_folder.get(home, []) if home != index.study_words else []
    return Match(near, is_further=True) if len(near) == 1 and near[0].layout.grid.shape[2] == 1 else None


def same_number(index: NameIndex, mask: MaskName) -> Match | None:
    """`21_manual1` or `mask_21`, for the one image with the number 21."""
    if not hints_at_mask(mask.stem):
        return None
    before = takewhile(lambda word: word not in MASK_WORDS, words(mask.stem))
    near = index.possible(index.by_number.get(telling(before) or mask.key), mask.path)
    return Match(near) if _is_one_image(near) else None


RULES: tuple[Rule, ...] = (
    same_path,
    same_words,
    picture_named_as_a_slice,
    named_as_a_folder,
    named_as_a_slice,
    name_and_more,
    in_the_cases_folder,
    same_number,
    an_object_of_the_case,
)


def _among(index: NameIndex, named: list[Target] | None, mask: MaskName) -> Match | None:
    near = index.possible(named, mask.path)
    return Match(one_of(index, near, mask.path)) if near else None


def one_of(index: NameIndex, near: list[Target], path: Path, hint: str = "") -> list[Target]:
    """Choose among the images that a name fits, by the folders that they share with the mask, and then by grid.

    Args:
        hint: A name whose words may be those of the image's folders, too.
    """
    if not _is_one_image(near):
        homes = {*index.folder_words(path.parent), case_words(hint), case_words(hint.rpartition("_")[2])} - {()}
        shared = [len(homes.intersection([*index.image_folders[each.name], case_words(each.name)])) for each in near]
        near = [each for each, count in zip(near, shared, strict=True) if count == max(shared)]
    if not _is_one_image(near) and (grid := read_grid(path)):
        near = [each for each in near if fits(grid, each)] or near
    if not _is_one_image(near):
        raise UserError(f"its name fits several images: {listed(each.name for each in near)}")
    return list({each.key: each for each in near}.values())


def _is_one_image(targets: Sequence[Target]) -> bool:
    """Whether these are one volume under several names, or the frames of one cine."""
    return len({each.key if each.source.cine_frame is None else each.source.paths for each in targets}) == 1
