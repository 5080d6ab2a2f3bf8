"""Features of the images themselves, which owe nothing to the study's model."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from nextslice.arrays import Array
from nextslice.model.inference.forward import stacked
from nextslice.model.networks.devices import Progress
from nextslice.model.networks.imagenet import pretrained
from nextslice.model.scoring.sketch import sketch

IMAGENET_MODEL = "mobilenetv2_100.ra_in1k"
MIN_IMAGENET_SIDE = 96
BATCH_SIZE = 16


def pixels(images: Sequence[Array], progress: Progress) -> Array:
    """Sketch each slice's pixels, so that distances between rows are those between the images."""
    return _rows(images, sketch, torch.device("cpu"), progress)


def imagenet(images: Sequence[Array], weights: Path | None, device: torch.device, progress: Progress) -> Array:
    """MobileNetV2's pooled features. Without `weights`, timm fetches them from huggingface.co on first use."""
    encoder = pretrained(IMAGENET_MODEL, weights, in_chans=len(images[0]), num_classes=0).eval().to(device)
    zoom = max(1.0, MIN_IMAGENET_SIDE / min(images[0].shape[1:]))
    return _rows(
        images, lambda x: encoder(functional.interpolate(x, scale_factor=zoom, mode="bilinear")), device, progress
    )


@torch.inference_mode()
def _rows(
    images: Sequence[Array], reduce: Callable[[Tensor], Tensor], device: torch.device, progress: Progress
) -> Array:
    parts = []
    for first in range(0, len(images), BATCH_SIZE):
        batch = stacked(images[first : first + BATCH_SIZE], device)
        parts.append(reduce(batch).half().cpu().numpy())
        progress(first + len(batch), len(images))
    return np.concatenate(parts)
