"""Sort the images of a DICOM series into volumes. An image that fits none is left out, and never sinks the rest."""

import filecmp
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from nextslice.arrays import Array
from nextslice.errors import UserError
from nextslice.images.dicom.frames import Frame, frames_of
from nextslice.images.dicom.pixels import decode
from nextslice.images.grid import TOLERANCE_VOXELS, Grid, place
from nextslice.images.image import MAX_CHANNEL_FILES, Image, Layout, check_size, loop_grid

SAME_PLACE_MM = 1e-2
HEARTBEAT_MS = 2000
SLICE_MODALITIES = ("CT", "MR", "PT")
Key = Callable[[Frame], Hashable]
DISTINCTIONS: tuple[Key, ...] = (
    lambda frame: frame.contrast[:-1],
    lambda frame: frame.acquisition,
    lambda frame: frame.image_type,
    lambda frame: frame.path.parent,
)


class DamagedFilesError(UserError):
    """A few of a series' files cannot be decoded, which their headers did not show. The rest can be used."""

    def __init__(self, message: str, paths: Sequence[Path] = ()) -> None:
        super().__init__(message)
        self.paths = paths


@dataclass(frozen=True)
class Stack:
    """One volume: for each slice, the images that are its channels."""

    slices: list[list[Frame]]
    is_run: bool = False
    """Whether it is one of the even runs of a stack with uneven steps."""

    @property
    def frames(self) -> list[Frame]:
        return [frame for channels in self.slices for frame in channels]

    @cached_property
    def grid(self) -> Grid:
        first, last, count = self.slices[0][0], self.slices[-1][0], len(self.slices)
        if not first.is_placed:
            return loop_grid((*first.grid.shape[:2], count), first.grid.spacing_mm[:2])
        affine = first.grid.matrix
        if count > 1:  # from the positions, as the thickness need not be the step, nor the step along the normal
            affine[:3, 2] = (last.origin - first.origin) / (count - 1)
        return Grid.of((*first.grid.shape[:2], count), affine)

    @property
    def is_even(self) -> bool:
        """Whether every slice has as many images, and each lies where the grid says."""
        return len(set(map(len, self.slices))) == 1 and all(
            (at := place(frame.grid, self.grid.part((0, 0, index), self.slices[0][0].grid.shape))) and at.is_identity
            for index, channels in enumerate(self.slices)
            for frame in channels
        )

    def read(self, pixels_of: Callable[[Path], Array] = decode) -> Image:
        first, (columns, rows, count) = self.slices[0][0], self.grid.shape
        shape = (len(self.slices[0]), first.channels, count, rows, columns)
        check_size(shape)
        wanted = defaultdict(list)
        for index, channels in enumerate(self.slices):
            for channel, frame in enumerate(channels):
                wanted[frame.path].append((frame, channel, index))
        voxels, damaged = np.zeros(shape, np.int16), dict[Path, UserError]()
        for path, places in wanted.items():
            try:
                pixels = pixels_of(path)
            except UserError as error:
                damaged[path] = error
                if 2 * len(damaged) >= len(wanted):
                    raise
                continue
            if voxels.dtype == np.int16 and not np.array_equal(pixels, np.nan_to_num(pixels).astype(np.int16)):
                voxels = voxels.astype(np.float32)
            for frame, channel, index in places:
                left, top = frame.corner
                tile = pixels[frame.number, top : top + rows, left : left + columns]
                voxels[channel, :, index] = np.moveaxis(tile, -1, 0)
        if damaged:
            raise DamagedFilesError(str(next(iter(damaged.values()))), list(damaged))
        layout = Layout(format="dicom", grid=self.grid, has_position=first.is_placed)
        return Image(voxels.reshape(-1, count, rows, columns).transpose(0, 3, 2, 1), layout)


@dataclass
class Series:
    """A series' volumes, the largest first, and what a user should be told about them."""

    stacks: list[Stack] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def sort_series(paths: Sequence[Path], part: str = "") -> Series:
    """Sort the images in these files into volumes. `part`, from `part_of`, chooses some of the images."""
    series, frames = Series(), list[Frame]()
    for path in paths:
        try:
            frames += frames_of(path)
        except UserError as error:
            series.notes.append(str(error))
        except Exception as error:  # pydicom's are of many kinds, and may quote a patient's name
            series.notes.append(f"one of its files is damaged or cannot be opened ({type(error).__name__})")
    if part:
        frames = [frames[int(index)] for index in part.split(",")]
    if localizers := sum("LOCALIZER" in frame.image_type for frame in frames):
        is_all = localizers == len(frames)
        series.notes.append("it is a localizer" if is_all else f"{localizers} localizer image(s) in it are left out")
    frames = _without_copies([frame for frame in frames if "LOCALIZER" not in frame.image_type])

    stacks = [stack for group in _by_geometry(frames) for stack in _untangle(group, series.notes)]
    if any(len(stack.slices) > 1 and (stack.is_run or stack.slices[0][0].is_placed) for stack in stacks):
        strays = [stack for stack in stacks if len(stack.slices) == 1 and not stack.is_run]
        stacks = [stack for stack in stacks if stack not in strays]
        if strays:
            numbers = _numbers(frame for stack in strays for frame in stack.frames)
            series.notes.append(f"its image number {numbers} belongs to no stack of slices, and is left out")
    series.stacks = sorted(stacks, key=lambda stack: -len(stack.slices))
    series.notes = list(dict.fromkeys(series.notes))
    return series


def main_stack(paths: Sequence[Path], part: str = "") -> Stack:
    """Return the largest volume in these files."""
    series = sort_series(paths, part)
    if not series.stacks:
        raise UserError("; ".join(series.notes))
    return series.stacks[0]


def part_of(stack: Stack, paths: Sequence[Path]) -> str:
    """Say which of the images in a volume's own files are its; nothing if all are."""
    own = {(frame.path, frame.number, frame.corner) for frame in stack.frames}
    every = [(frame.path, frame.number, frame.corner) for path in paths for frame in frames_of(path)]
    return "" if len(own) == len(every) else ",".join(str(index) for index, each in enumerate(every) if each in own)


def by_place(frames: Sequence[Frame]) -> list[list[Frame]]:
    """Group parallel images by their height along the normal, from the lowest."""
    normal = frames[0].grid.directions[:, 2]
    places: list[list[Frame]] = []
    for frame in sorted(frames, key=lambda frame: frame.origin @ normal):
        if not places or (frame.origin - places[-1][0].origin) @ normal > SAME_PLACE_MM:
            places.append([])
        places[-1].append(frame)
    return places


def _grouped(frames: Iterable[Frame], key: Key) -> list[list[Frame]]:
    groups = defaultdict(list)
    for frame in frames:
        groups[key(frame)].append(frame)
    return list(groups.values())


def _without_copies(frames: list[Frame]) -> list[Frame]:
    """Drop second copies of a file. An anonymiser may give different images one UID, so the pixels decide."""

    def is_copy(one: Path, other: Path) -> bool:
        try:
            return filecmp.cmp(one, other, shallow=False) or np.array_equal(decode(one), decode(other))
        except UserError:
            return False

    def identity(frame: Frame) -> Hashable:
        return frame.instance_uid, frame.instance, frame.grid.affine, frame.contrast

    firsts = [group[0] for group in _grouped(frames, lambda frame: frame.path)]
    twins = [(group[0].path, other.path) for group in _grouped(firsts, identity) for other in group[1:]]
    copies = [(first, other) for first, other in twins if is_copy(first, other)]
    # Two scans with the same UIDs may both have a blank slice, which is no copy.
    dropped = {other for first, other in copies if len(copies) == len(twins) or first.parent == other.parent}
    return [frame for frame in frames if frame.path not in dropped]


def _by_geometry(frames: Iterable[Frame]) -> list[list[Frame]]:
    """Group the images that have one size, pixel spacing and orientation."""
    groups: list[list[Frame]] = []
    for same in _grouped(frames, lambda f: (f.is_placed, f.channels, f.grid.shape, f.grid.matrix[:3, :2].tobytes())):
        frame, grid = same[0], same[0].grid
        for group in groups:
            other = group[0]
            drift = np.linalg.norm((grid.matrix - other.grid.matrix)[:3, :2], axis=0) / grid.spacing_mm[:2]
            is_alike = (frame.is_placed, frame.channels, grid.shape) == (
                other.is_placed,
                other.channels,
                other.grid.shape,
            )
            if is_alike and (drift * (np.array(grid.shape[:2]) - 1)).max() <= 2 * TOLERANCE_VOXELS:
                group += same
                break
        else:
            groups.append(same)
    return groups


def _untangle(frames: list[Frame], notes: list[str]) -> list[Stack]:
    """Make volumes of images that have one size and orientation."""
    if not frames[0].is_placed:
        return _unplaced(frames, notes)

    def apart(groups: Iterable[list[Frame]]) -> list[Stack]:
        return [stack for group in groups for stack in _untangle(group, notes)]

    stack = _stack(frames)
    counts, is_even = [len(channels) for channels in stack.slices], stack.is_even
    if is_even and max(counts) == 1:
        return [stack]
    if scans := _separate_scans(stack):
        notes.append("several scans have this series' UID; each is a volume of its own")
        return apart(scans)
    if is_even:
        return _phases(stack)

    if min(counts) == max(counts) and all(Stack([channels]).is_even for channels in stack.slices):
        runs = _even_runs(stack.slices)
        for groups in (_grouped(frames, key) for key in DISTINCTIONS):
            if 1 < len(groups) < len(runs) and all(_stack(group).is_even for group in groups):
                return apart(groups)
        steps = np.linalg.norm(np.diff([channels[0].origin for channels in stack.slices], axis=0), axis=1)
        notes.append(
            f"its slices have uneven steps of {steps.min():.4g} to {steps.max():.4g} mm, so it is read as "
            f"{len(runs)} volumes with even ones; is an image missing?"
        )
        return runs

    shared = sum(count > 1 for count in counts)
    for key in DISTINCTIONS:
        # Those that cover the same places stay together, as channels.
        covering: dict[Hashable, list[Frame]] = defaultdict(list)
        for group in _grouped(frames, key):
            covering[frozenset(tuple(frame.origin.round(1)) for frame in group)] += group
        if 1 < len(covering) <= max(counts) and 2 * shared > min(len(by_place(group)) for group in covering.values()):
            return apart(covering.values())
    layers = [[channels[k] for channels in stack.slices if len(channels) > k] for k in range(max(counts))]
    if 2 * shared <= len(counts):
        numbers = _numbers(frame for layer in layers[1:] for frame in layer)
        notes.append(f"its image number {numbers} repeats the place of another, and is left out")
        return apart(layers[:1])
    notes.append(
        "some of its slices have more images than others, and nothing says which belong together; "
        f"they are read as {len(layers)} volumes in the order of their numbers, so check them"
    )
    return apart(layers)


def _stack(frames: Sequence[Frame]) -> Stack:
    places = [
        sorted(each, key=lambda f: (f.contrast, f.acquisition, f.instance, f.number)) for each in by_place(frames)
    ]
    if len({tuple(frame.image_type for frame in channels) for channels in places if len(channels) > 1}) > 1:
        places = [sorted(channels, key=lambda frame: frame.image_type) for channels in places]
    return Stack(places)


def _separate_scans(stack: Stack) -> list[list[Frame]]:
    """Return the images of each scan, if those of several patients, studies or folders share the series' UID."""
    frames = stack.frames
    if 1 < len(scans := _grouped(frames, lambda frame: frame.scan)) < len(frames) or len(stack.slices) == 1 < len(
        scans
    ):
        return scans
    are_alike = any(len({(f.instance, f.number, f.contrast) for f in each}) < len(each) for each in stack.slices)
    folders = _grouped(frames, lambda frame: frame.path.parent)
    return folders if are_alike and 1 < len(folders) < len(frames) else []


def _phases(stack: Stack) -> list[Stack]:
    """Split a cardiac cine into a volume for each phase, as the heart is elsewhere in each."""
    triggers = {frame.contrast.trigger_ms for frame in stack.slices[0]}
    if MAX_CHANNEL_FILES < len(triggers) == len(stack.slices[0]) and max(triggers) < HEARTBEAT_MS:
        return [Stack([[channels[phase]] for channels in stack.slices]) for phase in range(len(triggers))]
    return [stack]


def _even_runs(slices: list[list[Frame]]) -> list[Stack]:
    """Cut slices into runs with even steps, taking the longest run first."""
    if not slices or Stack(slices).is_even:
        return [Stack(slices, is_run=True)] if slices else []
    if len(slices) == 1:
        return [Stack([[frame]], is_run=True) for frame in slices[0]]
    steps = np.diff([channels[0].origin for channels in slices], axis=0)
    changes = np.linalg.norm(np.diff(steps, axis=0), axis=1) > TOLERANCE_VOXELS * np.linalg.norm(steps[1:], axis=1)
    edges = [0, *(np.flatnonzero(changes) + 1), len(steps)]
    longest = int(np.diff(edges).argmax())
    start, stop = (edges[longest], edges[longest + 1] + 1) if changes.any() else (0, len(slices) // 2)
    return [run for piece in (slices[:start], slices[start:stop], slices[stop:]) for run in _even_runs(piece)]


def _unplaced(frames: list[Frame], notes: list[str]) -> list[Stack]:
    """Make a volume of each radiograph or loop. Slices that have lost their positions are stacked by number."""
    files = _grouped(sorted(frames, key=lambda frame: (frame.instance, frame.number)), lambda frame: frame.path)
    are_numbered = 1 < len(files) == len(frames) == len({frame.instance for frame in frames})
    if are_numbered and frames[0].modality in SLICE_MODALITIES:
        notes.append("its images do not say where they lie, so they are stacked in the order of their numbers")
        return [Stack(files, is_run=True)]
    return [Stack([[frame] for frame in file]) for file in files]


def _numbers(frames: Iterable[Frame]) -> str:
    return ", ".join(map(str, sorted({frame.instance for frame in frames})))
