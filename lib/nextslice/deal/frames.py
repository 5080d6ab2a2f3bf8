"""What each frame is trained on: a person's mask, a pseudo label, its CAM, or nothing at all."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import overload

import numpy as np
from numpy.random import Generator
from torch import Tensor

from nextslice.arrays import Array
from nextslice.deal.recipe import DealRecipe
from nextslice.model.training.examples import Example, Target

COARSE, STANDARD, FINE = LEVELS = range(3)
NORMAL_SHARE = 0.25
MASKS_TO_MATCH_CAMS = 10
"""With this many masks, fading CAMs are drawn as often as the masks are."""


@dataclass(frozen=True)
class Frame:
    """One frame with its labels. Its arrays are rows of memory-mapped files."""

    image: Array
    is_target: bool
    mask: Target | None = None
    """A person's."""
    pseudo: Array | None = None
    cam: Array | None = None
    """Which of the three thresholds each pixel is above: 0 to 3."""

    def label(self, level: int) -> Target:
        """Return the label at one threshold. A mask stands for all three, and a frame of another class is empty."""
        if self.mask is not None:
            return self.mask
        if self.pseudo is not None:
            inside = self.pseudo > 0
        else:
            inside = np.zeros(self.image.shape[1:], bool) if self.cam is None else self.cam > level
        return Target([0, 1], np.stack([~inside, inside]) * np.uint8(255), {1})


class WeakLabelDataset(Sequence[Example]):
    """The frames of one round, each repeated as often as it should be drawn. Examples are made when they are."""

    def __init__(self, frames: Sequence[Frame], recipe: DealRecipe, field: Tensor | None, rng: Generator) -> None:
        """With `field`, half of the examples lose their border, so that it is no shortcut for the segmenter either."""
        masked = [frame for frame in frames if frame.mask is not None]
        weak = [frame for frame in frames if frame.mask is None and frame.cam is not None]
        normal = [frame for frame in frames if frame.mask is None and not frame.is_target]
        self.frames = masked + weak + normal
        if recipe.weak_labels != "always":
            from_masks = len(masked) / (len(masked) + MASKS_TO_MATCH_CAMS) if weak else 1
            shares = ((1 - NORMAL_SHARE) * from_masks, (1 - NORMAL_SHARE) * (1 - from_masks), NORMAL_SHARE)
            groups = [(group, share) for group, share in zip((masked, weak, normal), shares, strict=True) if group]
            total = max((len(group) / share for group, share in groups), default=0)
            self.frames = [group[n % len(group)] for group, share in groups for n in range(round(total * share))]
        self._field = None if field is None else field.numpy()
        self._hidden = rng.random(len(self.frames)) < (0 if field is None else 0.5)

    def __len__(self) -> int:
        return len(self.frames)

    @overload
    def __getitem__(self, index: int) -> Example: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Example]: ...
    def __getitem__(self, index: int | slice) -> Example | Sequence[Example]:
        if isinstance(index, slice):
            return [self[number] for number in range(len(self))[index]]
        frame = self.frames[index]
        target = frame.label(STANDARD)
        if self._field is None or not self._hidden[index]:
            return Example(frame.image, target)
        return Example(frame.image * self._field, replace(target, coverage=target.coverage * self._field))
