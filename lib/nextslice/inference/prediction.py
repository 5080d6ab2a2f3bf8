"""From an image to its mask, on the image's own grid."""

import math
from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
import torch
from torch.nn import functional

from nextslice.arrays import Mask
from nextslice.errors import UserError
from nextslice.images.image import Image, fits_channels
from nextslice.images.slicing import Slicing
from nextslice.images.summary import intensities
from nextslice.inference.model import Model, ModelCard
from nextslice.inference.plan import Plan
from nextslice.networks.devices import fitting_memory, prediction_batch

BLEND_SIGMA = 1.5
"""In pixels of the network's grid."""
MAX_BLEND = 0.24
"""Below a quarter, so that a finding on one slice alone survives if the model is sure of it."""


def network_inputs(plan: Plan, image: Image, slicing: Slicing, batch_size: int) -> Iterator[torch.Tensor]:
    """The image's slices in order, normalised and on the common grid."""
    channels = len(image.voxels)
    if not fits_channels(image.layout, channels, wanted=plan.channels):
        raise UserError(f"it has {channels} channel(s), and the model takes {plan.channels}")
    stack, own, box = slicing.stack(image.voxels), plan.intensity or intensities(image), plan.box(slicing)
    for first in range(0, len(stack), batch_size):
        yield plan.prepare(stack[first : first + batch_size], own, box)


def neighbour_weight(card: ModelCard, image: Image, axis: int) -> float:
    """What each of a slice's two neighbours adds to its probabilities. It fades for slices that lie far apart."""
    pixels_apart = float(image.layout.grid.spacing_mm[axis]) / max(card.plan.spacing_mm)
    nearness = math.exp(-((pixels_apart / BLEND_SIGMA) ** 2) / 2)
    return min(MAX_BLEND, nearness / (1 + 2 * nearness)) if card.blends_slices else 0.0


def blended(logits: Iterable[torch.Tensor], weight: float) -> Iterator[torch.Tensor]:
    """Each slice's logits, (1 + K, H, W), once its probabilities are mixed with its neighbours'."""
    if not weight:
        yield from logits
        return
    slices = (one.softmax(dim=0) for one in logits)
    before = own = next(slices)
    for after in chain(slices, [None]):
        after = own if after is None else after
        yield own.lerp((before + after) / 2, 2 * weight).clamp(min=1e-12).log()
        before, own = own, after


@torch.inference_mode()
def predict(model: Model, image: Image, axis: int) -> Mask:
    """`model` should be tuned. Logits are interpolated rather than classes, which keeps contours smooth."""
    plan, slicing = model.card.plan, Slicing.of(image.layout.grid, axis)
    box, network = plan.box(slicing), model.network

    def attempt(batch_size: int) -> Mask:
        mask = np.zeros(image.layout.grid.shape, np.uint8, order="F")
        batches = network_inputs(plan, image, slicing, batch_size)
        logits = (one for images in batches for one in box.crop(network(images.to(network.device)).logits))
        for plane, one in zip(
            slicing.stack(mask), blended(logits, neighbour_weight(model.card, image, axis)), strict=True
        ):
            if (one[1:] > one[0]).any():  # else no interpolated pixel can be foreground either
                restored = functional.interpolate(one[None], slicing.shape, mode="bilinear")[0]
                plane[:] = restored.max(dim=0).indices.cpu().numpy()
        return mask

    return fitting_memory(attempt, prediction_batch(plan.size, network.device))
