"""From labelled slices to what a network learns from, and to the facts that its grid is planned by."""

import math
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from nextslice.dataset.cases import Case, Dataset, SliceId, Volume
from nextslice.dataset.voxels import VoxelCache
from nextslice.errors import ConflictError
from nextslice.images.slicing import plane_of_axis, planes
from nextslice.labels.events import Split
from nextslice.labels.labels import LabelView
from nextslice.model.inference.model import Extra
from nextslice.model.inference.plan import Plan, is_ct
from nextslice.model.training.ct_window import Tissues, tissues_in
from nextslice.model.training.examples import Example, Target
from nextslice.model.training.planning import Evidence, is_scan
from nextslice.model.training.shapes import Shapes, shapes_in
from nextslice.rounds.quick.teachable import lot_of, signed_slices, taught_limit
from nextslice.rounds.worker.context import RoundContext


@dataclass(frozen=True)
class TrainingSet:
    """What a round learns from."""

    examples: Sequence[Example]
    masks: int
    """How many confirmed slices are among them."""
    shown_classes: set[int]
    """The classes that some example has a pixel of."""
    notes: Mapping[str, Any] = field(default_factory=dict)
    """Further fields of the round's record, as JSON."""
    extras: Mapping[str, Extra] = field(default_factory=dict)
    """Further weights for the round's checkpoint."""
    cases: Collection[str] = ()
    """The keys of the volumes that it learns from without a label of theirs. They can no longer become test cases."""
    passed_share: float = 1
    """The share of the images with a structure that the method lets reach the network. The others get no mask."""


@dataclass
class _Derived:
    """What has been worked out from one version of a slice's label."""

    version: tuple[int, ...]
    shapes: Shapes
    tissues: Tissues | None = None
    targets: dict[Plan, Target] = field(default_factory=dict)


class Examples:
    """Works each label out once, and keeps that from round to round until the label or the classes change."""

    def __init__(self, cache: Path) -> None:
        self._voxels = VoxelCache(cache)
        self._derived: dict[SliceId, _Derived] = {}

    def of(self, context: RoundContext, side: Split) -> dict[SliceId, Example]:
        """Return the slices that a model learns from; or, for the validation side, those that it is judged on."""
        dataset = context.split.dataset
        index = context.labels.index
        slices = [at for at in _in_pool(index.for_training(side), dataset) if at.key in context.slices]
        slices = [at for at in slices if at.key not in context.split.test_cases]
        if side == "validation":
            slices = [at for at in slices if index.supervision(at).can_test]
        return {
            at: Example(context.slices[at], self._target(context, dataset.by_key[at.key].volume, at)) for at in slices
        }

    def signed(self, context: RoundContext) -> dict[SliceId, Example]:
        """Return slices that were accepted with the rest of their case, of which a third at most are empty."""
        labels = context.labels
        plan = context.slices.plan
        examples = {}
        for at in signed_slices(context.split, taught_limit(plan.size)):
            if at.key in context.slices:
                history = labels.index.of(at.key).confirmed[at.slice]
                slicing = context.split.dataset.by_key[at.key].volume.slicing
                mask = slicing.upright(labels.label(history, at.slice))
                target = Target.of(mask, labels.coverage(history, at.slice).whole, plan, plan.box(slicing))
                examples[at] = Example(context.slices[at], target)
        showing = [at for at, each in examples.items() if each.has_foreground]
        empty = sorted(examples.keys() - showing, key=lot_of)
        return {at: examples[at] for at in [*showing, *empty[: len(showing) // 2]]}

    def evidence(self, labels: LabelView, dataset: Dataset) -> Evidence:
        """Return what the pool and its labels say about the grid and the augmentation that suit them."""
        volumes = [case.volume for case in dataset.cases]
        labelled = _in_pool(labels.index.for_training("training"), dataset)
        slicings = [volume.slicing for volume in volumes]
        intensities = [volume.intensity for volume in volumes]
        shapes = [self._derived_from(labels, dataset.by_key[at.key].volume, at).shapes for at in labelled]
        sliced = [plane_of_axis(volume.layout.grid, volume.axis) for volume in volumes if volume.slices > 1]
        tissues = [self._tissues(labels, dataset.by_key[at.key], at) for at in labelled] if is_ct(intensities) else []
        has_scans = any(map(is_scan, volumes))
        names = labels.classes.names
        return Evidence(slicings, intensities, dataset.thumbnails, shapes, names, sliced, tissues, has_scans)

    def _tissues(self, labels: LabelView, case: Case, at: SliceId) -> Tissues:
        derived = self._derived_from(labels, case.volume, at)
        if derived.tissues is None and derived.shapes:
            with suppress(ConflictError):  # its file has just changed
                values = planes(self._voxels.of(case)[0], case.volume.axis)[at.slice]
                mask, _ = labels.taught(at)
                derived.tissues = tissues_in(values, mask)
        return derived.tissues or {}

    def _derived_from(self, labels: LabelView, volume: Volume, at: SliceId) -> _Derived:
        answers = labels.index.supervision(at).answers
        version = (labels.classes.revision, *(event.id for event in answers))
        if at not in self._derived or self._derived[at].version != version:
            mask, _ = labels.taught(at)
            self._derived[at] = _Derived(version, shapes_in(volume.slicing.upright(mask), volume.slicing.spacing_mm))
        return self._derived[at]

    def _target(self, context: RoundContext, volume: Volume, at: SliceId) -> Target:
        labels = context.labels
        plan = context.slices.plan
        derived = self._derived_from(labels, volume, at)
        if plan not in derived.targets:
            upright = volume.slicing.upright
            mask, coverage = labels.taught(at)
            parts = {number: upright(coverage.flags(number)) for number in coverage.partial}
            derived.targets = {plan: Target.of(upright(mask), coverage.whole, plan, plan.box(volume.slicing), parts)}
        return derived.targets[plan]


def with_few_glances(examples: Mapping[SliceId, Example], labels: LabelView) -> list[Example]:
    """Sheets make empty labels by the dozen, and some are slips. Others are repeated until those are a quarter."""
    glanced = {
        at for at, each in examples.items() if not (each.has_foreground or labels.index.supervision(at).is_exact)
    }
    others = [each for at, each in examples.items() if at not in glanced]
    repeats = math.ceil(3 * len(glanced) / max(1, len(others)))
    return [*examples.values(), *others * max(0, repeats - 1)]


def _in_pool(slices: Sequence[SliceId], dataset: Dataset) -> list[SliceId]:
    return [at for at in slices if at.key in dataset.by_key]
