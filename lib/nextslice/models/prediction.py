"""From an image to its mask, on the image's own grid."""

from collections.abc import Iterator

import numpy as np
import torch
from torch.nn import functional

from nextslice.arrays import Mask
from nextslice.errors import UserError
from nextslice.images.image import Image, fits_channels
from nextslice.images.slicing import Slicing
from nextslice.images.summary import intensities
from nextslice.models.checkpoint import Model
from nextslice.models.devices import fitting_memory, prediction_batch
from nextslice.models.plan import Plan


def network_inputs(plan: Plan, image: Image, slicing: Slicing, batch_size: int) -> Iterator[torch.Tensor]:
    """The image's slices in order, normalised and on the common grid."""
    channels = len(image.voxels)
    if not fits_channels(image.layout, channels, wanted=plan.channels):
        raise UserError(f"it has {channels} channel(s), and the model takes {plan.channels}")
    stack, own, box = slicing.stack(image.voxels), plan.intensity or intensities(image), plan.box(slicing)
    for first in range(0, len(stack), batch_size):
        yield plan.prepare(stack[first : first + batch_size], own, box)


@torch.inference_mode()
def predict(model: Model, image: Image, axis: int) -> Mask:
    """`model` should be tuned. Logits are interpolated rather than classes, which keeps contours smooth."""
    plan, slicing = model.card.plan, Slicing.of(image.layout.grid, axis)
    box = plan.box(slicing)

    def attempt(batch_size: int) -> Mask:
        mask = np.zeros(image.layout.grid.shape, np.uint8, order="F")
        outputs = iter(slicing.stack(mask))
        for images in network_inputs(plan, image, slicing, batch_size):
            for logits in box.crop(model.network(images.to(model.network.device)).logits):
                restored = functional.interpolate(logits[None], slicing.shape, mode="bilinear")[0]
                next(outputs)[:] = restored.max(dim=0).indices.cpu().numpy()
        return mask

    return fitting_memory(attempt, prediction_batch(plan.size, model.network.device))
