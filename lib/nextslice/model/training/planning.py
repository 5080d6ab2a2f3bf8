"""The resolution and the mirroring that suit a study, by rules on its images and its labels so far."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nextslice.arrays import Array
from nextslice.dataset.cases import Volume
from nextslice.dataset.screen.stack import is_photograph
from nextslice.images.image import LOOP_STEP
from nextslice.images.intensity import Intensity
from nextslice.images.slicing import Plane, Slicing
from nextslice.model.inference.plan import SIZE_STEP, Plan
from nextslice.model.training.ct_window import Tissues, ct_window
from nextslice.model.training.recipes import Recipe
from nextslice.model.training.shapes import DIRECTED, Shapes, directedness, sided, thinnest

THICKNESS = 8
"""The pixels that the thinnest class should have across."""
SMALL, LARGEST = 64, 1024
ENLARGED = 256
"""Slices that are smaller than this are enlarged up to it, and at most twofold, for a pretrained encoder."""
POOL_VALUES = 2**32
"""The prepared pool lies on disk, at two bytes a value. The grid is not made finer than this allows."""
SAMPLED_FRAMES = 2000


@dataclass(frozen=True)
class Evidence:
    """What is known of a study when a round begins.

    Args:
        slicings: One for each image of the pool, as are `intensities`.
        thumbnails: One for each slice of the pool.
        labels: The shapes on each confirmed slice.
        names: Of the classes, in the order of their numbers.
        planes: The one in which each volume is sliced. Frames have none.
        tissues: For each class on each confirmed slice of a CT, the range of its Hounsfield units.
        has_scans: Whether some image `is_scan`.
    """

    slicings: Sequence[Slicing]
    intensities: Sequence[Sequence[Intensity]]
    thumbnails: Array
    labels: Sequence[Shapes]
    names: Sequence[str]
    planes: Sequence[Plane]
    tissues: Sequence[Tissues] = ()
    has_scans: bool = False

    @property
    def has_only_frames(self) -> bool:
        return len(self.thumbnails) == len(self.slicings)

    @cached_property
    def native(self) -> Plan:
        """The plan that shrinks nothing but the largest slices."""
        return self.plan(max_size=2**20)

    def plan(self, *, max_size: int, zoom: float = 1) -> Plan:
        return Plan.of(self.slicings, self.intensities, max_size=max_size, zoom=zoom, has_scans=self.has_scans)


def is_scan(volume: Volume) -> bool:
    """Whether an image has a place in a patient, or depth. A photograph and a video have neither."""
    slicing = volume.slicing
    is_loop = math.isclose(slicing.step_mm, LOOP_STEP * max(slicing.spacing_mm), rel_tol=1e-3)
    return not is_photograph(volume) or (volume.slices > 1 and not is_loop)


def planes_in_words(planes: Sequence[Plane]) -> str:
    """Say how the volumes are sliced."""
    counts = Counter(planes).most_common()
    if len(counts) == 1:
        return f"Every volume is cut into {counts[0][0]} slices."
    mixed = ", ".join(f"{count} {plane}" for plane, count in counts)
    return f"The volumes are sliced in different planes ({mixed}), which one model must learn together."


def plan_for(evidence: Evidence, recipe: Recipe) -> Plan:
    """Return a plan of the recipe's size, or a finer one if the recipe follows the labels and a class is thin."""
    if not recipe.follows_labels:
        return evidence.plan(max_size=recipe.max_size)
    native = evidence.native
    size = float(recipe.max_size)
    side = max(native.size)
    if found := thinnest(evidence.labels):
        affordable = side * math.sqrt(
            POOL_VALUES / (len(evidence.thumbnails) * native.channels * math.prod(native.size))
        )
        size = max(size, min(side * THICKNESS * max(native.spacing_mm) / found[1], affordable, LARGEST))
    zoom = float(np.clip(ENLARGED / side, 1, 2)) if recipe.pretrained_rate else 1
    plan = evidence.plan(max_size=round(size), zoom=zoom)
    window = ct_window(evidence.tissues)
    return replace(plan, intensity=(window,)) if window else plan


def with_context(recipe: Recipe, plan: Plan, evidence: Evidence) -> Recipe:
    """Return the recipe with fewer and larger patches, if the grid is fine and a structure's place tells its class."""
    is_placed = len(evidence.names) > 1 or sided(evidence.labels).any()
    if not (recipe.patch and recipe.follows_labels and is_placed):
        return recipe
    patch = int(np.clip(max(plan.size) // 2 // SIZE_STEP * SIZE_STEP, recipe.patch, 2 * recipe.patch))
    count = max(2, round(recipe.slices_per_step * (recipe.patch / patch) ** 2))
    return recipe.model_copy(update={"patch": patch, "slices_per_step": count})


def with_freezing(recipe: Recipe, plan: Plan) -> Recipe:
    """Return the recipe with early layers frozen only for colour photographs, whose textures they already know."""
    is_colour = plan.intensity is not None and plan.channels == 3
    return recipe if is_colour else recipe.model_copy(update={"freezes_early_layers": False})


def resolution_in_words(evidence: Evidence, plan: Plan) -> str:
    """Say what a plan's grid is, and what the thinnest class has of it."""
    words = f"The network sees {plan.size[0]} × {plan.size[1]} pixels"
    if plan.stretch:
        return f"{words}, to which each frame is stretched."
    share = evidence.native.spacing_mm[0] / plan.spacing_mm[0]
    words += (
        f", {share:.0%} of the images' own resolution"
        if evidence.has_only_frames
        else f" of {max(plan.spacing_mm):.2g} mm"
    )
    if not (found := thinnest(evidence.labels)):
        return f"{words}. No label shows yet how thin the structures are."
    number, thickness_mm = found
    name = evidence.names[number - 1]
    pixels = thickness_mm / max(plan.spacing_mm)
    return f"{words}. The thinnest class, {name}, is then {pixels:.0f} pixels thick."


def mirroring_for(evidence: Evidence) -> tuple[bool, bool]:
    """Return whether rows, and columns, may be reversed: in frames where neither images nor labels have a direction."""
    if not evidence.has_only_frames:
        return False, False
    sample = evidence.thumbnails[:: 1 + len(evidence.thumbnails) // SAMPLED_FRAMES]
    rows, columns = (~sided(evidence.labels) & (directedness(sample) < DIRECTED)).tolist()
    return rows, columns


def with_mirroring(recipe: Recipe, evidence: Evidence) -> Recipe:
    """Return the recipe with the mirroring that the evidence allows, if it goes by that."""
    if not (recipe.augmentation and recipe.mirrors_by_evidence):
        return recipe
    augmentation = recipe.augmentation.model_copy(update={"mirrored": mirroring_for(evidence)})
    return recipe.model_copy(update={"augmentation": augmentation})


def mirroring_in_words(evidence: Evidence, mirrored: tuple[bool, bool]) -> str:
    """Say how training mirrors slices, and why."""
    if not evidence.has_only_frames:
        return "Training never mirrors slices, since a scan has a left and a right."
    if all(mirrored):
        return "Training mirrors and turns frames, since neither they nor the labels have a direction."
    if any(mirrored):
        return "Training mirrors frames along one axis. Along the other, they or the labels have a direction."
    return "Training does not mirror frames, since they or the labels so far have a direction."


def suits_pretrained(evidence: Evidence) -> bool:
    """Return whether the slices are large enough for an encoder whose deepest features are 32 pixels apart."""
    return max(evidence.native.size) > SMALL
