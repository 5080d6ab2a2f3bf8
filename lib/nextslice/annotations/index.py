"""What is known about each slice, found by replaying the versions in order."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain

from nextslice.annotations.events import Split, Version
from nextslice.dataset.cases import SliceId
from nextslice.errors import NotFoundError
from nextslice.images.masks import name_key

LISTED_VERSIONS = 20
SliceHistory = tuple[Version, ...]
"""The versions that make up a slice's label, oldest first: several only if they answer for different classes."""


@dataclass(frozen=True)
class VolumeLabels:
    versions: tuple[Version, ...] = ()
    confirmed: dict[int, SliceHistory] = field(default_factory=dict)
    drafts: dict[int, SliceHistory] = field(default_factory=dict)
    flagged: frozenset[int] = frozenset()
    skipped: frozenset[int] = frozenset()

    @property
    def side(self) -> Split | None:
        """Fixed for good by the first confirmed slice."""
        return next((version.side for version in self.versions if version.confirmed), None)

    def version(self, number: int) -> Version:
        for version in self.versions:
            if version.id == number:
                return version
        known = ", ".join(str(version.id) for version in self.versions[-LISTED_VERSIONS:])
        raise NotFoundError(f"This image has no version {number}. Its latest are: {known or 'none'}.")

    def after(self, version: Version) -> "VolumeLabels":
        confirmed, drafts = dict(self.confirmed), dict(self.drafts)
        for index in version.confirmed:
            confirmed[index] = _on_top(confirmed.get(index, ()), version)
            drafts.pop(index, None)
        for index in version.drafts:
            drafts[index] = _on_top(drafts.get(index, ()), version)
        for index in version.discarded:
            drafts.pop(index, None)
        flagged = self.flagged.difference(version.confirmed).union(version.flagged)
        skipped = self.skipped.difference(version.confirmed).union(version.skipped)
        return VolumeLabels((*self.versions, version), confirmed, drafts, flagged, skipped)


@dataclass(frozen=True)
class LabelIndex:
    """It never changes, so any thread may read one without a lock."""

    volumes: dict[str, VolumeLabels] = field(default_factory=dict)
    latest: int = 0
    """The id of the newest version."""

    def of(self, key: str) -> VolumeLabels:
        return self.volumes.get(key) or VolumeLabels()

    def after(self, *versions: Version) -> "LabelIndex":
        volumes = dict(self.volumes)
        for version in versions:
            volumes[version.volume.key] = volumes.get(version.volume.key, VolumeLabels()).after(version)
        return replace(self, volumes=volumes, latest=max([self.latest, *(version.id for version in versions)]))

    def is_confirmed(self, slice_id: SliceId) -> bool:
        return slice_id.key in self.volumes and slice_id.slice in self.volumes[slice_id.key].confirmed

    def is_closed(self, slice_id: SliceId) -> bool:
        """Confirmed or skipped, and so never asked for again."""
        labels = self.volumes.get(slice_id.key)
        return labels is not None and (slice_id.slice in labels.confirmed or slice_id.slice in labels.skipped)

    def closed(self) -> Iterator[SliceId]:
        return chain(self.confirmed(), self.skipped())

    def skipped(self) -> Iterator[SliceId]:
        return (SliceId(key, index) for key, labels in self.volumes.items() for index in sorted(labels.skipped))

    def confirmed(self, side: Split | None = None) -> Iterator[SliceId]:
        for key, labels in self.volumes.items():
            if side in (None, labels.side):
                yield from (SliceId(key, index) for index in labels.confirmed)

    def changed_since(self, version_id: int) -> set[SliceId]:
        return {
            SliceId(key, index)
            for key, labels in self.volumes.items()
            if labels.versions[-1].id > version_id
            for version in labels.versions
            if version.id > version_id
            for index in version.confirmed.keys() - version.unchanged
        }


def _on_top(layers: SliceHistory, version: Version) -> SliceHistory:
    return (*(layer for layer in layers if not _keys(layer) <= _keys(version)), version)


def _keys(version: Version) -> set[str]:
    return set(map(name_key, version.answered))
