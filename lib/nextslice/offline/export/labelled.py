"""The masks that an export can hold, case by case."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial

from nextslice.arrays import Array, Mask
from nextslice.dataset.cases import Case, Volume
from nextslice.errors import UserError
from nextslice.images.masks.record import Holds, Part, Record
from nextslice.images.region import Region
from nextslice.images.slicing import planes
from nextslice.labels.classes import ClassList
from nextslice.labels.compose import Coverage
from nextslice.labels.following import superseded
from nextslice.labels.index import VolumeLabels
from nextslice.labels.labels import LabelView
from nextslice.labels.masks.layers import complete_mask
from nextslice.labels.snapshot import Snapshot

ONLY_SIGNED = "only_signed"
"""The origin of a slice that nobody answered for by itself, and that a signature accepted as it was shown."""


@dataclass(frozen=True)
class Predicted:
    """What `predict` knows of a mask besides its pixels."""

    voxels: Array
    doubt: float
    warning: str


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
    predicted: Predicted | None = None

    @property
    def present_case(self) -> Case | None:
        """The case, unless its image has changed or gone."""
        return self._case if self._case and self._case.is_current else None

    def voxels(self) -> Array | None:
        """Return the image with its channels first, unless it has changed or gone."""
        if self.predicted:
            return self.predicted.voxels
        return case.read().voxels if (case := self.present_case) else None

    def slices_that_know(self, number: int) -> list[int]:
        """List the slices on which the mask says everywhere whether a pixel has this class."""
        if self.holds in ("complete", "predicted"):
            return list(range(self.volume.slices))
        return [index for index, coverage in self.coverage.items() if number in coverage.whole]

    @property
    def case(self) -> Case:
        return _present(self._case)

    @property
    def title(self) -> str:
        """What the list of cases calls it."""
        return self._case.display.title if self._case else self.name

    @cached_property
    def coverage(self) -> dict[int, Coverage]:
        """Where each class is known, for each slice that counts as confirmed, in order."""
        return {i: Coverage.of(self.known.confirmed[i], i, self.classes) for i in _exact_slices(self.known)}

    @cached_property
    def origins(self) -> dict[int, str]:
        """How the label of each of those slices was made."""
        worths = {index: self.known.supervision(index) for index in self.coverage}
        return {index: worth.origin if worth.answers else ONLY_SIGNED for index, worth in worths.items()}

    @property
    def unknown_classes(self) -> set[int]:
        """The classes that the mask says nothing about on some slice, or on a part of one."""
        if self.holds in ("complete", "predicted"):
            return set()
        every = set(range(1, len(self.classes.classes) + 1))
        if len(self.coverage) < self.volume.slices:
            return every
        return every - every.intersection(*(coverage.whole for coverage in self.coverage.values()))

    def record(self, *, with_values: bool) -> Record:
        """Describe which pixels are known. `with_values` is for a mask that holds the classes' values, not 1..K."""
        legend = self.classes.legend
        coverages = self.coverage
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
            origins=self.origins,
        )


def labelled(study: Snapshot, labels: LabelView, *, only_signed: bool) -> list[Labelled]:
    """List the labelled volumes. One that has left the pool is named with its key too, as its name may be another's."""
    found = []
    replaced = superseded(labels.index, study.dataset)
    holds: Holds = "signed" if only_signed else "confirmed"
    for key, known in labels.index.volumes.items():
        if key in replaced or not _exact_slices(known) or (only_signed and not known.signed(labels.classes)):
            continue
        case = study.dataset.by_key.get(key)
        last = known.events[-1]
        name = case.name if case else f"{last.name}-{key[:8]}"
        volume = case.volume if case else last.volume
        found.append(Labelled(name, volume, labels.classes, holds, partial(_exact_mask, labels, volume), case, known))
    return sorted(found, key=lambda item: item.name)


def completed(study: Snapshot, labels: LabelView, predict: Callable[[Case], Mask | None]) -> list[Labelled]:
    """List every case of the pool, with people's work over its prediction."""

    def mask_of(case: Case) -> Mask:
        return complete_mask(labels, case.volume, lambda: _present(case).read().voxels, lambda: predict(_present(case)))

    return [
        Labelled(case.name, case.volume, labels.classes, "complete", partial(mask_of, case), case, labels.index.of(key))
        for key, case in sorted(study.dataset.by_key.items(), key=lambda pair: pair[1].name)
    ]


def _exact_slices(known: VolumeLabels) -> list[int]:
    """No format can say that a label is rough, so such a slice leaves as unknown."""
    return sorted(known.confirmed.keys() - known.rough)


def _exact_mask(labels: LabelView, volume: Volume) -> Mask:
    known = labels.index.of(volume.key)
    mask = labels.final(volume)
    planes(mask, volume.axis)[known.rough] = 0
    return mask


def _present(case: Case | None) -> Case:
    if case is None or not case.is_current:
        raise UserError("its image has changed or gone")
    return case
