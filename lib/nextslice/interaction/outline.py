"""Where a prompt says that a structure's outline should run. Maps here are logits: above 0 is inside."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy import ndimage
from skimage.filters import threshold_otsu
from torch.nn import functional

from nextslice.arrays import Array, Floats
from nextslice.interaction.prompts import Prompt, islands_at
from nextslice.model.networks.sam import BOTTOM_RIGHT, INSIDE, OUTSIDE, TOP_LEFT

Decode = Callable[[Array, Sequence[int], Floats | None], tuple[Floats, Floats]]
"""`Sam.decode`, for one picture."""

GRID = 256
"""A larger view is worked on at this side, which is finer than SAM's masks."""
SURE = 8
LIKELY = 3
SCRIBBLE_POINTS = 5
NEAR = 3
"""In radii of a structure. An addition that is further from it is another structure."""
SAME_PLACE = 0.2
"""In radii of a structure. Two clicks that are nearer were aimed at the same place."""
LIKE_SHADE = 0.15
"""Of the range from black to white."""
GUESSED_SHARE = 0.05
"""Stands for a class's usual share of a slice until a label shows the class."""
OVERSIZE_COST = 0.4
"""What an offer loses of SAM's trust for each factor e by which it adds more than the usual size."""
LEAK = 4
"""In usual sizes. A patch of like shades that is larger has probably run into its surroundings."""


def grid_for(shape: Sequence[int]) -> tuple[int, ...]:
    """Return the shape at which a view is worked on."""
    return tuple(max(1, round(side * min(1, GRID / max(shape)))) for side in shape)


def resized(plane: Array, shape: Sequence[int]) -> Floats:
    """Interpolate one map to another shape."""
    tensor = torch.from_numpy(plane.astype(np.float32))[None, None]
    is_shrunk = plane.shape[0] > shape[0]
    return functional.interpolate(tensor, tuple(shape), mode="bilinear", antialias=is_shrunk)[0, 0].numpy()


def depth(inside: Array) -> Floats:
    """Return each pixel's distance to the outside, which begins beyond the edges too."""
    return ndimage.distance_transform_edt(np.pad(inside, 1))[1:-1, 1:-1]


@dataclass(frozen=True)
class Outliner:
    """Answers the last of some prompts, in one view of a slice.

    Args:
        structure: Where the class is so far.
        predicted: The logits of the study's model, if it knows the class.
        usual_share: The share of a slice that one structure of the class seldom exceeds, if any label shows one.
        view_share: The share of the slice that this view covers.
    """

    structure: Array
    prompts: Sequence[Prompt]
    predicted: Floats | None
    usual_share: float | None = None
    view_share: float = 1

    def by_sam(self, decode: Decode, before: Floats | None) -> Floats:
        """SAM begins from the mask so far, and is as sure of it as its own answer `before`, or else the model, was."""
        if not self._is_new_structure:
            best = self._best_offer(decode, self.prompts, self._mask_so_far(before))
        else:
            best = self._best_offer(decode, [self._last], None)
            # Asked the same again, SAM would bring back what the person has just removed.
            if removals := self._removals_undone_by(best):
                best = self._best_offer(decode, [*removals, self._last], None)
        return best if self._obeys(best) else self._nudged(best)

    def without_sam(self, picture: Callable[[], Array]) -> Floats:
        """Follow the model's own doubts near the prompt. Where it sees nothing, follow the picture's shades."""
        if self._model is not None and (self._model[self._spot].max() > -LIKELY or not self._is_new_structure):
            return self._model + LIKELY / 2 if self._last.kind == "box" else self._nudged(self._model)
        shades = np.stack([ndimage.gaussian_filter(resized(channel, self._shape), 1) for channel in picture()])
        unlike = np.abs(shades - np.median(shades[:, *self._spot], axis=1)[:, None, None]).max(axis=0)
        limit = LIKE_SHADE
        if self._last.kind == "box":
            limit = threshold_otsu(unlike[self._on_grid(self._last).bounds.pixels])
        elif self._last.adds and self._last.is_click:
            limit = self._limit_without_leak(unlike)
        logits = SURE * (limit - unlike) / LIKE_SHADE
        return logits if self._last.adds else -logits

    def _mask_so_far(self, before: Floats | None) -> Floats:
        logits = np.where(self._inside, LIKELY, -LIKELY).astype(np.float32)
        known = self._model if before is None else before
        return logits if known is None else np.where((known > 0) == self._inside, known, logits)

    def _best_offer(self, decode: Decode, prompts: Sequence[Prompt], start: Floats | None) -> Floats:
        """For a lone point SAM offers several masks, such as a tumour, its lobe and the whole brain."""
        points: list[Array] = []
        kinds: list[int] = []
        for prompt in prompts:
            if prompt.kind == "box":  # SAM takes one box, ahead of the points
                points = [np.array([prompt.points.min(axis=0), prompt.points.max(axis=0) + 1])]
                kinds = [TOP_LEFT, BOTTOM_RIGHT]
            else:
                rows = np.unique(np.linspace(0, len(prompt.points) - 1, SCRIBBLE_POINTS).round().astype(int))
                points.append(prompt.points[rows] + 0.5)
                kinds += [INSIDE if prompt.adds else OUTSIDE] * len(rows)
        masks, trust = decode(np.concatenate(points) / self.structure.shape, kinds, start)
        offers = [resized(mask, self._shape) for mask in masks]
        merits = [self._obedience(offer) - OVERSIZE_COST * self._oversize(offer) for offer in offers]
        best = int(np.argmax(trust + merits))
        is_lone_click = start is None and len(kinds) == 1
        if is_lone_click and self.usual_share and OVERSIZE_COST * self._oversize(offers[best]) > trust[best]:
            return self._in_usual_box(decode)
        return offers[best]

    def _in_usual_box(self, decode: Decode) -> Floats:
        """Where even the best offer is far too large, a box of the usual size tells SAM what to look for."""
        radius = np.sqrt(self._usual_size * self.structure.size / np.pi)
        click = self._last.points[0] + 0.5
        points = np.array([click - radius, click + radius, click]) / self.structure.shape
        [mask], _ = decode(points.clip(0, 1), [TOP_LEFT, BOTTOM_RIGHT, INSIDE], None)
        return resized(mask, self._shape)

    def _oversize(self, logits: Floats) -> float:
        """Return the logarithm of how many usual sizes a map adds, or 0 if it adds less than one."""
        if not self._last.adds:
            return 0
        added_share = float(np.mean((logits > 0) & ~self._inside))
        return float(np.log(max(1, added_share / self._usual_size)))

    def _removals_undone_by(self, logits: Floats) -> list[Prompt]:
        """Return the earlier removals that a map would fill in again. A click right on one means just that."""
        if self._last.kind == "box":
            return []
        added = islands_at((logits > 0) & ~self._inside, self._on_grid(self._last))
        near = SAME_PLACE * np.sqrt(added.sum() / np.pi)
        removals = [each for each in self.prompts if not each.adds]
        pixels = [self._on_grid(each).pixels for each in removals]
        return [
            removal
            for removal, at in zip(removals, pixels, strict=True)
            if added[at].any() and self._distances[at].min() > near
        ]

    def _limit_without_leak(self, unlike: Floats) -> float:
        """Return how unlike a click's shade a pixel may be. A stricter limit is taken only if it closes a leak."""
        click = self._on_grid(self._last)
        wide = islands_at(unlike < LIKE_SHADE, click).mean()
        if wide > LEAK * self._usual_size:
            for limit in LIKE_SHADE * 0.8 ** np.arange(1, 5):
                if islands_at(unlike < limit, click).mean() < min(wide / 2, LEAK * self._usual_size):
                    return float(limit)
        return LIKE_SHADE

    def _nudged(self, logits: Floats) -> Floats:
        """Shift a map near the prompt, until it obeys there. It reaches further the deeper the error is."""
        sign = 1 if self._last.adds else -1
        is_wrong = self._inside != self._last.adds
        reach = 2 + 2 * min(float(depth(is_wrong)[self._spot].max()), self._radius or GRID / 32)
        level = float((sign * logits)[self._spot].min())
        return sign * (sign * logits - min(0, level) + 1 - (self._distances / reach) ** 2 * 2)

    def _obedience(self, logits: Floats) -> float:
        """Return the share of the prompt's places in which a map does what it says."""
        return float(np.mean((logits[self._spot] > 0) == self._last.adds))

    def _obeys(self, logits: Floats) -> bool:
        return self._last.kind == "box" or self._obedience(logits) > 0.5

    @property
    def _last(self) -> Prompt:
        return self.prompts[-1]

    @property
    def _usual_size(self) -> float:
        """The usual size, as a share of this view."""
        return (self.usual_share or GUESSED_SHARE) / self.view_share

    @cached_property
    def _shape(self) -> tuple[int, ...]:
        return grid_for(self.structure.shape)

    @cached_property
    def _inside(self) -> Array:
        return resized(self.structure, self._shape) > 0.5

    @cached_property
    def _model(self) -> Floats | None:
        return None if self.predicted is None else resized(self.predicted, self._shape).clip(-SURE, SURE)

    def _on_grid(self, prompt: Prompt) -> Prompt:
        return Prompt(prompt.kind, ((prompt.points + 0.5) * self._shape / self.structure.shape).astype(int))

    @cached_property
    def _spot(self) -> tuple[Array, Array]:
        """The last prompt's pixels on the grid. A box stands for its middle."""
        points = self._on_grid(self._last).points
        if self._last.kind == "box":
            points = points.sum(axis=0, keepdims=True) // 2
        return points[:, 0], points[:, 1]

    @cached_property
    def _distances(self) -> Floats:
        """Each pixel's distance from the last prompt."""
        away = np.ones(self._shape, bool)
        away[self._spot] = False
        return ndimage.distance_transform_edt(away)

    @cached_property
    def _radius(self) -> float:
        return float(depth(self._inside).max())

    @cached_property
    def _is_new_structure(self) -> bool:
        if self._last.kind == "box" or not self._inside.any():
            return True
        return self._last.adds and ndimage.distance_transform_edt(~self._inside)[self._spot].min() > NEAR * self._radius
