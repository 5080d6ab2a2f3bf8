"""The field of view. Each make of capsule has a black border of its own shape, which can give the class away."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from nextslice.arrays import Array
from nextslice.inference.plan import Plan
from nextslice.training.examples import in_batches

BLACK = 0.08
RARELY = 0.05
MIN_SHARE = 0.25


def is_lit(brightness: Tensor) -> Tensor:
    """Return which pixels are not black."""
    return brightness.amax(dim=1) > BLACK


def common_field_of_view(images: Sequence[Array], plan: Plan) -> Tensor:
    """Return the pixels that are inside nearly every frame's border, less a margin for its blurred edge."""
    dark = sum((~is_lit(plan.brightness(batch))).sum(dim=0) for batch in in_batches(images, 64, torch.device("cpu")))
    # A dark lumen in the middle is anatomy. A border reaches the frame's edge.
    field = ndimage.binary_fill_holes(np.asarray(dark) <= RARELY * len(images))
    field = ndimage.binary_erosion(field, np.ones((3, 3)), border_value=1)
    # Frames that are mostly dark, such as a fluorescence image, have no border to tell from their content.
    return torch.from_numpy(field if field.mean() >= MIN_SHARE else np.ones_like(field))
