"""What is remembered about each image's files, and which of those images make up the pool."""

from collections import Counter, defaultdict
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from nextslice.dataset.cases import Case, Dataset, Volume
from nextslice.images import summary
from nextslice.images.earlier import EarlierReading, earlier_readings
from nextslice.images.formats.files import split_suffix
from nextslice.images.grid import place
from nextslice.images.image import Image, fits_channels
from nextslice.images.names import MODALITY_STEM
from nextslice.images.source import Skipped, Source, shown

READING = 4
"""Counts the changes in how files are read. What an earlier release remembered of a file is not trusted."""


class FileRecord(BaseModel, frozen=True):
    """What a name held when it was last read: a volume, or a problem."""

    files: tuple[str, ...]
    signature: str
    part: str = ""
    data: tuple[str, ...] = ()
    reading: int = 1
    volume: Volume | None = None
    problem: str | None = None
    looks_like_mask: bool = False
    earlier: tuple[EarlierReading, ...] = ()
    channel_names: tuple[str, ...] = ()
    members: dict[str, "FileRecord"] = {}
    """The files of the scans that are resampled to be its channels, by the scans' names."""

    @classmethod
    def of(cls, source: Source, root: Path) -> "FileRecord":
        """Describe a source's files, before they are read."""
        files, data = (tuple(shown(path, root) for path in paths) for paths in (source.paths, source.data))
        return cls(
            files=files,
            signature=source.signature(),
            part=source.part,
            data=data,
            reading=READING,
            channel_names=source.channel_names,
            members={member.name: cls.of(member, root) for member in source.members},
        )

    def source(self, name: str, root: Path) -> Source:
        files, data = (tuple(root / file for file in names) for names in (self.files, self.data))
        members = tuple(record.source(member, root) for member, record in self.members.items())
        return Source(name, files, self.part, data, members=members, channel_names=self.channel_names)

    def is_of(self, source: Source, root: Path) -> bool:
        """Whether this is still true of `source`. Paths count too, as a series keeps its name when it is moved."""
        is_same = (self.reading, self.part, self.signature) == (READING, source.part, source.signature())
        firsts = [root / each.files[0] for each in (self, *self.members.values())]
        is_in_place = firsts == [each.paths[0] for each in (source, *source.members)]
        return is_same and is_in_place and self.channel_names == source.channel_names


@dataclass(frozen=True)
class Known:
    """A file record, with the thumbnails of its volume's slices."""

    record: FileRecord
    thumbnails: bytes = b""

    @classmethod
    def measured(
        cls,
        record: FileRecord,
        source: Source,
        image: Image,
        axis_of: Callable[[str, Sequence[EarlierReading], Sequence[str]], int],
    ) -> "Known":
        """Complete a record from its image. `axis_of` is given the volume's key, earlier readings and members."""
        key, intensity = summary.content_key(image), summary.intensities(image)
        earlier, members = _scans_alone(source) if source.members else _earlier_and_files(source, image, key)
        volume = Volume(
            key=key, layout=image.layout, axis=axis_of(key, earlier, members), intensity=intensity, members=members
        )
        found = {"volume": volume, "earlier": earlier, "looks_like_mask": summary.looks_like_mask(image)}
        thumbnails = summary.thumbnails(image, volume.axis, intensity).astype("<f2").tobytes()
        return cls(record.model_copy(update=found), thumbnails)


def _scans_alone(source: Source) -> tuple[tuple[EarlierReading, ...], tuple[str, ...]]:
    """Return the earlier readings of the scans that lie on a case's grid, and the key of each of its scans."""
    earlier: list[EarlierReading] = []
    keys = []
    grid = source.lead.header_grid()
    for member in sorted(source.members, key=lambda member: member != source.lead):
        image = member.read()
        keys.append(summary.content_key(image))
        if grid and (at := place(image.layout.grid, grid)) and at.is_identity:
            earlier += earlier_readings(member, image, keys[-1])
    return tuple(earlier), tuple(keys)


def _earlier_and_files(source: Source, image: Image, key: str) -> tuple[tuple[EarlierReading, ...], tuple[str, ...]]:
    """Return an image's earlier readings. Where it has one file a modality, those give the files' own keys too."""
    earlier = earlier_readings(source, image, key)
    count = len(source.paths)
    is_by_modality = (
        count > 1 and not source.is_dicom and MODALITY_STEM.fullmatch(split_suffix(source.paths[0].name)[0])
    )
    return earlier, tuple(each.key for each in earlier[-count:]) if is_by_modality else ()


def build_dataset(
    known: Mapping[str, Known], root: Path, unlisted: Sequence[Skipped], labelled: Container[str]
) -> Dataset:
    """Make the pool from the images that go together, and say why each of the others does not."""
    records = {name: each.record for name, each in known.items()}
    masks = _masks(records, labelled)
    channels = _pool_channels([record for name, record in records.items() if name not in masks], labelled)
    cases: dict[str, Case] = {}
    skipped, unused, twins = list(unlisted), list[Path](), dict[Source, str]()
    # Of twins, the one that is a whole file comes before one in an archive or a cine.
    for name in sorted(known, key=lambda name: (bool(records[name].part), name)):
        record, volume, source = records[name], records[name].volume, records[name].source(name, root)
        file = name if source.is_dicom or source.part else record.files[0]
        if volume is None:
            skipped.append(Skipped(file, str(record.problem)))
        elif name in masks:
            reason = f"it holds a few flat values on the grid of {masks[name]}, so it is taken for a mask, not an image"
            skipped.append(Skipped(file, reason))
        elif not fits_channels(volume.layout, volume.channels, wanted=channels):
            reason = f"it has {volume.channels} channel(s), and the pool's images have {channels}"
            skipped.append(Skipped(file, f"{reason}; give it a study of its own"))
            unused += source.files
        elif twin := cases.get(volume.key):
            skipped.append(Skipped(file, f"it is the same image as {twin.name}, whose labels it shares"))
            cases[volume.key] = replace(twin, earlier=twin.earlier + record.earlier)
            twins[source] = volume.key
        else:
            thumbnails = np.frombuffer(known[name].thumbnails, "<f2").reshape(volume.slices, -1)
            is_stale = record.reading != READING
            cases[volume.key] = Case(source, record.signature, volume, thumbnails, record.earlier, is_stale)
    aliases = {source.name: cases[key] for source, key in twins.items()}
    return Dataset(list(cases.values()), aliases=aliases, skipped=skipped, unused=unused, twins=list(twins))


def _masks(records: Mapping[str, FileRecord], labelled: Container[str]) -> dict[str, str]:
    """Return the names of the files that look like the mask of another, each with that other's."""
    images, found = defaultdict(list), {}
    for name, record in records.items():
        if record.volume and not record.looks_like_mask:
            images[record.volume.layout.grid.shape].append((name, record.volume.layout.grid))
    for name, record in records.items():
        if record.volume and record.looks_like_mask and not _is_labelled(record, labelled):
            grid = record.volume.layout.grid
            if image := next((other for other, its in images[grid.shape] if place(grid, its)), None):
                found[name] = image
    return found


def _is_labelled(record: FileRecord, labelled: Container[str]) -> bool:
    own = (record.volume.key, *record.volume.members) if record.volume else ()
    return any(key in labelled for key in (*own, *(each.key for each in record.earlier)))


def _pool_channels(records: Sequence[FileRecord], labelled: Container[str]) -> int:
    """Return the commonest channel count among the labelled volumes, else the joined ones, else all."""
    volumes = [record.volume for record in records if record.volume]
    if not any(volume.layout.is_placed for volume in volumes) and {volume.channels for volume in volumes} == {1, 3}:
        return 3
    voters = [record.volume for record in records if record.volume and _is_labelled(record, labelled)]
    voters = voters or [record.volume for record in records if record.volume and record.members] or volumes
    votes = Counter(volume.channels for volume in voters)
    return min(votes, key=lambda channels: (-votes[channels], channels), default=1)
