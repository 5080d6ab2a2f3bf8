"""The masks that an export can hold, case by case."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from nextslice.arrays import Mask
from nextslice.dataset.cases import Case, Volume
from nextslice.errors import UserError
from nextslice.images.masks.record import Holds, Part, Record
from nextslice.images.region import Region
from nextslice.labels.classes import ClassList
from nextslice.labels.compose import Coverage
from nextslice.labels.following import superseded
from nextslice.labels.index import VolumeLabels
from nextslice.labels.labels import LabelView
from nextslice.labels.masks.layers import complete_mask
from nextslice.labels.snapshot import Snapshot


@dataclass(frozen=True)
class Labelled:
    """One volume's mask, on its way into a file."""

    name: str
    volume: Volume
    classes: ClassList
    holds: Holds
    mask: Callable[[], Mask]
    """Makes the mask of class numbers, with 0 where nothing is known."""
    _case: Case | None
    known: VolumeLabels = field(default_factory=VolumeLabels)

    @property
    def case(self) -> Case:
        return _present(self._case)

    @property
    def title(self) -> str:
        """What the list of cases calls it."""
        return self._case.display.title if self._case else self.name

    @property
    def coverage(self) -> dict[int, Coverage]:
        """Where each class is known, for each confirmed slice in order."""
        return {i: Coverage.of(history, i, self.classes) for i, history in sorted(self.known.confirmed.items())}

    @property
    def unknown_classes(self) -> set[int]:
        """The classes that the mask says nothing about on some slice, or on a part of one."""
        if self.holds != "confirmed":
            return set()
        every, coverage = set(range(1, len(self.classes.classes) + 1)), self.coverage
        return (
            every
            if len(coverage) < self.volume.slices
            else every - every.intersection(*(c.whole for c in coverage.values()))
        )

    def record(self, *, with_values: bool) -> Record:
        """Describe which pixels are known. `with_values` is for a mask that holds the classes' values, not 1..K."""
        legend, coverages = self.classes.legend, self.coverage
        whole = {index: coverage.whole for index, coverage in coverages.items() if coverage.whole}
        missing = {name: [i for i, has in whole.items() if n not in has] for n, name in enumerate(legend.names, 1)}
        parts: dict[tuple[int, Region], list[str]] = defaultdict(list)
        for index, coverage in coverages.items():
            for number in sorted(coverage.partial):
                for region in coverage.regions[number]:
                    parts[index, region].append(legend.names[number - 1])
        return Record(
            holds=self.holds,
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


def labelled(study: Snapshot, labels: LabelView, *, only_signed: bool) -> list[Labelled]:
    """List the labelled volumes. One that has left the pool is named with its key too, as its name may be another's."""
    found, replaced = [], superseded(labels.index, study.dataset)
    holds: Holds = "signed" if only_signed else "confirmed"
    for key, known in labels.index.volumes.items():
        case, last = study.dataset.by_key.get(key), known.events[-1]
        name, volume = (case.name, case.volume) if case else (f"{last.name}-{key[:8]}", last.volume)
        if key not in replaced and (known.signed(labels.classes) if only_signed else known.confirmed):
            found.append(Labelled(name, volume, labels.classes, holds, partial(labels.final, volume), case, known))
    return sorted(found, key=lambda item: item.name)


def completed(study: Snapshot, labels: LabelView, predict: Callable[[Case], Mask]) -> list[Labelled]:
    """List every case of the pool, with people's work over its prediction."""

    def mask_of(case: Case) -> Mask:
        return complete_mask(labels, case.volume, lambda: predict(_present(case)))

    return [
        Labelled(case.name, case.volume, labels.classes, "complete", partial(mask_of, case), case, labels.index.of(key))
        for key, case in sorted(study.dataset.by_key.items(), key=lambda pair: pair[1].name)
    ]


def _present(case: Case | None) -> Case:
    if case is None or not case.is_current:
        raise UserError("its image has changed or gone")
    return case
