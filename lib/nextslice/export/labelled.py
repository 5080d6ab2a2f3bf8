"""The confirmed labels, volume by volume. Drafts, predictions and pseudo labels are never among them."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from nextslice.annotations.classes import ClassList
from nextslice.annotations.compose import Coverage
from nextslice.annotations.following import superseded
from nextslice.annotations.index import VolumeLabels
from nextslice.annotations.labels import LabelView
from nextslice.annotations.snapshot import Snapshot
from nextslice.arrays import Mask
from nextslice.dataset.cases import Case, Volume
from nextslice.errors import UserError
from nextslice.images.record import Part, Record
from nextslice.images.region import Region


@dataclass(frozen=True)
class Labelled:
    """One volume that has a confirmed slice."""

    name: str
    volume: Volume
    known: VolumeLabels
    _case: Case | None
    _labels: LabelView

    @property
    def case(self) -> Case:
        if self._case is None or not self._case.is_current:
            raise UserError("its image has changed or gone")
        return self._case

    @property
    def classes(self) -> ClassList:
        return self._labels.classes

    @cached_property
    def coverage(self) -> dict[int, Coverage]:
        """Where each class is known, for each confirmed slice in order."""
        return {index: self._labels.coverage(history, index) for index, history in sorted(self.known.confirmed.items())}

    def record(self, *, with_values: bool) -> Record:
        """Describe which pixels are known. `with_values` is for a mask that holds the classes' values, not 1..K."""
        legend, whole = self.classes.legend, {index: c.whole for index, c in self.coverage.items() if c.whole}
        missing = {name: [i for i, has in whole.items() if n not in has] for n, name in enumerate(legend.names, 1)}
        parts: dict[tuple[int, Region], list[str]] = defaultdict(list)
        for index, coverage in self.coverage.items():
            for number in sorted(coverage.partial):
                for region in coverage.regions[number]:
                    parts[index, region].append(legend.names[number - 1])
        return Record(
            axis=self.volume.axis,
            total_slices=self.volume.slices,
            classes=legend.names,
            values=legend.values if with_values else None,
            confirmed=list(whole),
            unanswered={name: slices for name, slices in missing.items() if slices},
            partial=[
                Part(slice=index, classes=tuple(names), region=region) for (index, region), names in parts.items()
            ],
        )

    def mask(self) -> Mask:
        """Return the confirmed slices as class numbers, with 0 elsewhere."""
        return self._labels.final(self.volume)


def labelled(study: Snapshot) -> list[Labelled]:
    """List the labelled volumes. One that has left the pool is named with its key too, as its name may be another's."""
    found, labels = [], study.labels.now()
    replaced = superseded(labels.index, study.dataset)
    for key, known in labels.index.volumes.items():
        case, last = study.dataset.by_key.get(key), known.events[-1]
        name, volume = (case.name, case.volume) if case else (f"{last.name}-{key[:8]}", last.volume)
        if known.confirmed and key not in replaced:
            found.append(Labelled(name, volume, known, case, labels))
    return sorted(found, key=lambda item: item.name)
