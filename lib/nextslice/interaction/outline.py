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
from nextslice.interaction.prompts import Prompt
from nextslice.model.networks.sam import BOTTOM_RIGHT, INSIDE, OUTSIDE, TOP_LEFT

Decode = Callable[[Array, Sequence[int], Floats | None], tuple[Floats, Floats]]
"""`Sam.decode`, for one picture."""

GRID = 256
"""A larger view is worked on at this side, which is finer than SAM's masks."""
SURE, LIKELY = 8, 3
SCRIBBLE_POINTS = 5
NEAR = 3
"""In radii of a structure. An addition that is further from it is another structure."""
LIKE_SHADE = 0.15
"""Of the range from black to white."""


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
    """

    structure: Array
    prompts: Sequence[Prompt]
    predicted: Floats | None

    def by_sam(self, decode: Decode, before: Floats | None) -> Floats:
        """SAM begins from the mask so far, and is as sure of it as its own answer `before`, or else the model, was."""
        prompts, start = self.prompts, None
        if self._is_new_structure:
            prompts = prompts[-1:]
        else:
            known = self._model if before is None else before
            start = np.where(self._inside, LIKELY, -LIKELY).astype(np.float32)
            start = start if known is None else np.where((known > 0) == self._inside, known, start)
        points, kinds = [], list[int]()
        for prompt in prompts:
            if prompt.kind == "box":  # SAM takes one box, ahead of the points
                points, kinds = [np.reshape(prompt.bounds, (2, 2)).T], [TOP_LEFT, BOTTOM_RIGHT]
            else:
                rows = np.unique(np.linspace(0, len(prompt.points) - 1, SCRIBBLE_POINTS).round().astype(int))
                points.append(prompt.points[rows] + 0.5)
                kinds += [INSIDE if prompt.adds else OUTSIDE] * len(rows)
        masks, trust = decode(np.concatenate(points) / self.structure.shape, kinds, start)
        offers = [resized(mask, self._shape) for mask in masks]
        obeys = [np.mean((offer[self._spot] > 0) == self._last.adds) for offer in offers]
        best = offers[int(np.argmax(trust + obeys))]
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
        return SURE * (limit - unlike) / LIKE_SHADE * (1 if self._last.adds else -1)

    def _nudged(self, logits: Floats) -> Floats:
        """Shift a map near the prompt, until it obeys there. It reaches further the deeper the error is."""
        sign, away = 1 if self._last.adds else -1, np.ones(self._shape, bool)
        away[self._spot] = False
        is_wrong = self._inside != self._last.adds
        reach = 2 + 2 * min(depth(is_wrong)[self._spot].max(), self._radius or GRID / 32)
        level = (sign * logits)[self._spot].min()
        return sign * (sign * logits - min(0, level) + 1 - (ndimage.distance_transform_edt(away) / reach) ** 2 * 2)

    def _obeys(self, logits: Floats) -> bool:
        """Return whether a map does what the prompt says, in most of its places."""
        return self._last.kind == "box" or bool(np.mean((logits[self._spot] > 0) == self._last.adds) > 0.5)

    @property
    def _last(self) -> Prompt:
        return self.prompts[-1]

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
        return Prompt("add", points.sum(axis=0, keepdims=True) // 2 if self._last.kind == "box" else points).pixels

    @cached_property
    def _radius(self) -> float:
        return float(depth(self._inside).max())

    @cached_property
    def _is_new_structure(self) -> bool:
        if self._last.kind == "box" or not self._inside.any():
            return True
        return self._last.adds and ndimage.distance_transform_edt(~self._inside)[self._spot].min() > NEAR * self._radius
