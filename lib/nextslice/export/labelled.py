"""The confirmed labels, volume by volume. Drafts, predictions and pseudo labels are never among them."""

from dataclasses import dataclass

from nextslice.annotations.index import VolumeLabels
from nextslice.annotations.labels import Labels
from nextslice.annotations.snapshot import Snapshot
from nextslice.arrays import Mask
from nextslice.dataset.cases import Entry, Volume
from nextslice.errors import UserError
from nextslice.images.record import Record


@dataclass(frozen=True)
class Labelled:
    name: str
    volume: Volume
    known: VolumeLabels
    _entry: Entry | None
    _labels: Labels

    @property
    def entry(self) -> Entry:
        if self._entry is None or not self._entry.is_current:
            raise UserError("its image has changed or gone")
        return self._entry

    @property
    def record(self) -> Record:
        answered = {index: self._labels.answered(layers) for index, layers in sorted(self.known.confirmed.items())}
        classes = self._labels.classes
        missing = {
            name: [i for i, has in answered.items() if value not in has] for value, name in enumerate(classes, 1)
        }
        return Record(
            axis=self.volume.axis,
            total_slices=self.volume.slices,
            classes=classes,
            confirmed=list(answered),
            unanswered={name: slices for name, slices in missing.items() if slices},
        )

    def mask(self) -> Mask:
        return self._labels.final(self.volume)


def labelled(study: Snapshot) -> list[Labelled]:
    """A volume that has left the pool is named with its key too, as its old name may be another's now."""
    found = []
    for key, known in study.labels.ledger.volumes.items():
        entry, last = study.inventory.by_key.get(key), known.versions[-1]
        name, volume = (entry.name, entry.volume) if entry else (f"{last.name}-{key[:8]}", last.volume)
        found += [Labelled(name, volume, known, entry, study.labels)] * bool(known.confirmed)
    return sorted(found, key=lambda item: item.name)
