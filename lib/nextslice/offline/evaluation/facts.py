"""What a study's state says about its data, its labels and its model."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import get_args

import numpy as np

from nextslice.dataset.cases import Case
from nextslice.labels.agreement import Agreement, agreement_of
from nextslice.labels.events import Origin, SplitMark
from nextslice.labels.index import VolumeLabels
from nextslice.labels.labels import LabelView
from nextslice.labels.patients import Patients
from nextslice.labels.snapshot import Snapshot
from nextslice.labels.standing import voxel_ml
from nextslice.model.inference.model import Model
from nextslice.offline.evaluation.scoring import Evaluation
from nextslice.offline.export.labelled import ONLY_SIGNED
from nextslice.offline.export.scale import Scale
from nextslice.rounds.records import Round, Rounds

ROUGH = "rough"
WAYS = ("drawn", ROUGH, *(origin for origin in get_args(Origin) if origin != "drawn"), ONLY_SIGNED)
"""How a slice can have got its label."""
PARTS = ("Training", "Validation", "Test", "Without a label")
FORMATS = {"nifti": "NIfTI", "dicom": "DICOM", "picture": "picture", "nrrd": "NRRD or another format"}


@dataclass(frozen=True)
class Part:
    """The cases that a study uses in one way."""

    name: str
    cases: int
    patients: int
    slices: int
    labelled_slices: int
    signed: int


@dataclass
class Person:
    """The labels that stand under one name."""

    slices: Counter[str] = field(default_factory=Counter)
    """By the way that each was made."""
    signed: int = 0


@dataclass(frozen=True)
class Facts:
    """A study at one moment, with its newest model and that model's scores on the test set, if it has them."""

    study: Snapshot
    labels: LabelView
    model: Model | None
    evaluation: Evaluation | None

    @property
    def cases(self) -> Sequence[Case]:
        return self.study.dataset.cases

    @cached_property
    def rounds(self) -> Rounds:
        return Rounds(self.study.database, self.study.paths.state)

    @property
    def round(self) -> Round | None:
        return self.rounds.latest if self.model else None

    @cached_property
    def known(self) -> list[VolumeLabels]:
        return [self.labels.index.of(case.volume.key) for case in self.cases]

    @cached_property
    def parts(self) -> dict[str, Part]:
        """The parts that have a case, and `All`."""
        groups = defaultdict(list)
        for case, known in zip(self.cases, self.known, strict=True):
            groups["Test" if known.is_test_case else (known.side or PARTS[-1]).capitalize()].append(case)
        ordered = {name: groups[name] for name in PARTS if groups[name]} | {"All": list(self.cases)}
        return {name: self._part(name, cases) for name, cases in ordered.items()}

    @property
    def knows_patients(self) -> bool:
        """Whether any case is known to share its patient with another, or has a header that names one."""
        has_header = any(case.volume.layout.format == "dicom" for case in self.cases)
        return has_header or self.parts["All"].patients < len(self.cases)

    @property
    def taken_out(self) -> int:
        """How many cases were once in the test set, and no longer are."""
        return sum(
            not known.is_test_case and any(isinstance(event, SplitMark) for event in known.events)
            for known in self.known
        )

    @cached_property
    def images(self) -> dict[str, str]:
        """What the images are like, in words, by topic."""
        volumes = [case.volume for case in self.cases]
        formats = Counter(FORMATS[volume.layout.format] for volume in volumes)
        sides = [volume.slicing.shape for volume in volumes]
        found = {
            "Files": ", ".join(f"{count:,} {name}" for name, count in formats.most_common()),
            "Channels": _spread([volume.channels for volume in volumes]),
            "Slices a case": _spread([volume.slices for volume in volumes]),
            "Pixels a side": _spread([side for pair in sides for side in pair]),
        }
        scales = [(case.volume, Scale.of(case.volume, case)) for case in self.cases]
        for unit in sorted({scale.unit for _, scale in scales} - {"px"}):
            own = [(volume, scale.spacing) for volume, scale in scales if scale.unit == unit]
            found[f"Pixel size, {unit}"] = _spread([float(np.delete(each, volume.axis).max()) for volume, each in own])
            if steps := [each[volume.axis] for volume, each in own if voxel_ml(volume.layout)]:
                found[f"Slice step, {unit}"] = _spread(steps)
        return found

    @cached_property
    def people(self) -> dict[str, Person]:
        """Who made each slice's present label and how, and who signed."""
        found: dict[str, Person] = defaultdict(Person)
        for known in self.known:
            for index in known.confirmed:
                worth = known.supervision(index)
                is_rough = any(event.entries[index].is_rough for event in worth.answers)
                found[worth.author].slices[ROUGH if is_rough else worth.origin if worth.answers else ONLY_SIGNED] += 1
            if signature := known.signed(self.labels.classes):
                found[signature.author].signed += 1
        return dict(sorted(found.items(), key=lambda pair: -pair[1].slices.total()))

    @cached_property
    def ways(self) -> dict[str, int]:
        """How many slices were labelled in each way that some were."""
        counts = sum((person.slices for person in self.people.values()), Counter[str]())
        return {way: counts[way] for way in WAYS if counts[way]}

    @cached_property
    def agreement(self) -> list[Agreement]:
        return agreement_of(self.labels, [known for known in self.known if known.readings])

    @cached_property
    def picked(self) -> dict[str, int]:
        """How many of the labelled slices each strategy was the last to choose."""
        picks = (pick for number in (0, *self.rounds.finished) for pick in self.rounds.picks(number))
        by_slice = {pick.slice_id: pick.strategy for pick in picks if self.labels.index.is_confirmed(pick.slice_id)}
        return dict(Counter(by_slice.values()).most_common())

    def _part(self, name: str, cases: Sequence[Case]) -> Part:
        patients = Patients.of(self.study.dataset)
        known = [self.labels.index.of(case.volume.key) for case in cases]
        return Part(
            name=name,
            cases=len(cases),
            patients=len({patients.volumes_with(case.volume.key)[0] for case in cases}),
            slices=sum(case.volume.slices for case in cases),
            labelled_slices=sum(len(each.confirmed) for each in known),
            signed=sum(each.signed(self.labels.classes) is not None for each in known),
        )


def _spread(values: Sequence[float]) -> str:
    low, median, high = (
        f"{each:.3g}" if each < 100 else f"{each:,.0f}" for each in np.percentile(values, [0, 50, 100])
    )
    return low if low == high else f"{low} to {high} (median {median})"
