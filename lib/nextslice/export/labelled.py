"""The confirmed labels, volume by volume. Drafts, predictions and pseudo labels are never among them."""

from dataclasses import dataclass

from nextslice.annotations.index import VolumeLabels
from nextslice.annotations.labels import Labels
from nextslice.annotations.snapshot import Snapshot
from nextslice.arrays import Mask
from nextslice.dataset.cases import Case, Volume
from nextslice.errors import UserError
from nextslice.images.record import Record


@dataclass(frozen=True)
class Labelled:
    name: str
    volume: Volume
    known: VolumeLabels
    _case: Case | None
    _labels: Labels

    @property
    def case(self) -> Case:
        if self._case is None or not self._case.is_current:
            raise UserError("its image has changed or gone")
        return self._case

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
    for key, known in study.labels.label_index.volumes.items():
        case, last = study.dataset.by_key.get(key), known.versions[-1]
        name, volume = (case.name, case.volume) if case else (f"{last.name}-{key[:8]}", last.volume)
        found += [Labelled(name, volume, known, case, study.labels)] * bool(known.confirmed)
    return sorted(found, key=lambda item: item.name)
