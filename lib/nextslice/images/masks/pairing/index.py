"""A study's images and classes, looked up by the words in the names of files and folders."""

import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from nextslice.images.dicom import headers as dicom
from nextslice.images.dicom.stacks import main_stack
from nextslice.images.formats.files import format_of, reading, split_suffix
from nextslice.images.masks.legend import Legend
from nextslice.images.masks.sets import Target
from nextslice.images.names import Words, case_words, telling, words


class NameIndex:
    """What the name of a mask in or below `folder` may refer to."""

    def __init__(self, folder: Path, targets: Sequence[Target], legend: Legend) -> None:
        self.folder = folder
        self.targets = targets
        self.legend = legend
        self.classes = {words(name): name for name in (*legend.former_names, *legend.names)}
        self.by_ending: dict[str, list[Target]] = defaultdict(list)
        """By each ending of an image's path: `a/b/c`, `b/c` and `c`."""
        self.by_name: dict[Words, list[Target]] = defaultdict(list)
        self.by_folder: dict[Words, list[Target]] = defaultdict(list)
        self.by_slice: dict[Words, list[Target]] = defaultdict(list)
        """A series, by the name of each of its files."""
        self.by_number: dict[Words, list[Target]] = defaultdict(list)
        self._slices: dict[str, dict[Words, int]] = {}
        self._holds_classes: dict[Path, bool] = {}

        homes = {target.name: _absolute(target.source.paths[0]).parent for target in targets}
        self._top = Path(os.path.commonpath([_absolute(folder), *homes.values()])).parent
        below_top = _absolute(folder).relative_to(self._top).parts
        self.study_words = case_words(below_top[0] if below_top else "")
        """The words of the folder that holds both the images and the masks."""
        self.image_folders = {name: self.folder_words(home) for name, home in homes.items()}
        for target in targets:
            self._add(target)

    def folder_words(self, folder: Path) -> list[Words]:
        """Return the telling words of each folder on the way to this one, the nearest first."""
        return [key for name in reversed(_absolute(folder).relative_to(self._top).parts) if (key := case_words(name))]

    def possible(self, near: list[Target] | None, path: Path) -> list[Target]:
        """Drop the images that a mask's folders rule out, as `patient02/` does those in `patient01/`."""
        homes = [case_words(name) for name in path.parent.relative_to(self.folder).parts]
        return [each for each in near or () if not any(self.rules_out(home, each) for home in homes)]

    def rules_out(self, key: Words, target: Target) -> bool:
        """Whether a name is that of one of an image's folders, but for its number."""
        folders = self.image_folders[target.name]
        if not numbers_in(key) or key in folders:
            return False
        return any(numbers_in(folder) and _letters(folder) == _letters(key) for folder in folders)

    def class_of(self, path: Path, rest: Words) -> str | None:
        """Return the class that a mask is named for, by the rest of its name or by its folder."""
        if rest:
            return self.classes.get(rest) or self.classes.get(telling(rest))
        # Images are often sorted into folders by their finding too, and then the folder says nothing about the mask.
        key = case_words(path.parent.name)
        return None if key in self.by_folder or len(self.legend.names) == 1 else self.classes.get(key)

    def class_of_whole_name(self, path: Path) -> str | None:
        return self.class_of(path, words(stem_of(path)))

    def holds_classes(self, folder: Path) -> bool:
        """Whether some file in a folder is named for a class."""
        if folder not in self._holds_classes:
            self._holds_classes[folder] = any(self.class_of_whole_name(path) is not None for path in folder.iterdir())
        return self._holds_classes[folder]

    def slice_of(self, target: Target, path: Path) -> int | None:
        """Return the slice of a series whose file the mask is named after."""
        key = case_words(stem_of(path))
        if format_of(path.name) != "picture" or len(target.source.paths) == 1:
            return None
        if target not in self.by_slice.get(key, ()):
            return None
        if target.name not in self._slices:
            with reading(target.source.paths[0], quote=False):
                stack = main_stack(target.source.paths, target.source.part)
            self._slices[target.name] = {
                _slice_words(frame.path): index for index, frames in enumerate(stack.slices) for frame in frames
            }
        return self._slices[target.name].get(key)

    def _add(self, target: Target) -> None:
        parts = PurePosixPath(target.name).parts
        for first in range(len(parts)):
            self.by_ending["/".join(parts[first:])].append(target)
        for member in target.source.members:
            self.by_ending[member.name].append(target)
        files = [path for each in target.source.members or (target.source,) for path in each.paths]
        stems = [] if target.source.is_dicom else [stem_of(path) for path in files]
        for key in {case_words(name) for name in (parts[-1], *stems)} - {()}:
            self.by_name[key].append(target)
        for key in {tuple(filter(str.isdecimal, words(stem))) for stem in stems} - {()}:
            self.by_number[key].append(target)
        for key in set(self.image_folders[target.name]):
            self.by_folder[key].append(target)
        if target.source.is_dicom:
            for key in {_slice_words(path) for path in target.source.paths}:
                self.by_slice[key].append(target)


def stem_of(path: Path) -> str:
    return split_suffix(path.name)[0]


def numbers_in(key: Words) -> set[str]:
    return {word for word in key if word.isdecimal()}


def _letters(key: Words) -> Words:
    return tuple(word for word in key if not word.isdecimal())


def _slice_words(path: Path) -> Words:
    return case_words(path.name.rpartition(".")[0] if dicom.is_named_dicom(path) else path.name)


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))
