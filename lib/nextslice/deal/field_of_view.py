"""The field of view. Each make of capsule has a black border of its own shape, which can give the class away."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from nextslice.arrays import Array
from nextslice.model.inference.plan import Plan
from nextslice.model.training.examples import in_batches

BLACK = 0.08
BESIDE_A_BORDER = 0.2
"""The least brightness next to a border. Dark tissue, such as an ultrasound's shadow, fades more slowly."""
RARELY = 0.05
MIN_SHARE = 0.25
MAX_LOOKED_AT = 256


def borders(brightness: Tensor) -> Tensor:
    """Return (B, H, W) flags for each frame's border: black that reaches the frame's edge, and ends sharply."""
    found = np.stack([_border(frame) for frame in brightness.amax(dim=1).cpu().numpy()])
    return torch.from_numpy(found).to(brightness.device)


def _border(brightness: Array) -> Array:
    regions, count = ndimage.label(brightness <= BLACK)
    beside = ndimage.maximum_filter(regions, 5) * (regions == 0)
    total, pixels = (np.bincount(beside.ravel(), weights, count + 1) for weights in (brightness.ravel(), None))
    reaches_edge = np.isin(np.arange(count + 1), np.r_[regions[0], regions[-1], regions[:, 0], regions[:, -1]])
    return (reaches_edge & (total > BESIDE_A_BORDER * pixels))[regions] & (regions > 0)


def common_field_of_view(images: Sequence[Array], plan: Plan) -> Tensor:
    """Return the pixels that are inside nearly every frame's border, less a margin for its blurred edge."""
    images = images[:: 1 + len(images) // MAX_LOOKED_AT]
    outside = sum(borders(plan.brightness(batch)).sum(dim=0) for batch in in_batches(images, 64, torch.device("cpu")))
    field = ndimage.binary_fill_holes(np.asarray(outside) <= RARELY * len(images))
    field = ndimage.binary_erosion(field, np.ones((3, 3)), border_value=1)
    # Frames that are mostly dark, such as a fluorescence image, have no border to tell from their content.
    return torch.from_numpy(field if field.mean() >= MIN_SHARE else np.ones_like(field))
