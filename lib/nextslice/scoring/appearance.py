"""Features of the images themselves, which owe nothing to the study's model."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from nextslice.arrays import Array
from nextslice.errors import UserError
from nextslice.models.training import Progress
from nextslice.scoring.sketch import sketch

IMAGENET_MODEL = "mobilenetv2_100.ra_in1k"
MIN_IMAGENET_SIDE = 96
BATCH_SIZE = 16


def pixels(images: Sequence[Array], progress: Progress) -> Array:
    """Each slice's pixels, sketched, so that distances between rows are those between the images."""
    return _rows(images, sketch, torch.device("cpu"), progress)


def imagenet(images: Sequence[Array], weights: Path | None, device: torch.device, progress: Progress) -> Array:
    """MobileNetV2's pooled features. Without `weights`, timm fetches them from huggingface.co on first use."""
    import timm  # slow to import, and only one strategy needs it

    try:
        encoder = timm.create_model(
            IMAGENET_MODEL,
            pretrained=True,
            pretrained_cfg_overlay={"file": str(weights)} if weights else None,
            in_chans=len(images[0]),
            num_classes=0,
        )
    except Exception as error:
        raise UserError(
            f"The ImageNet weights of timm/{IMAGENET_MODEL} could not be loaded ({error}). "
            "Download its model.safetensors, and name the file with --conf imagenet_weights."
        ) from error
    encoder = encoder.eval().to(device)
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
        batch = torch.from_numpy(np.stack(images[first : first + BATCH_SIZE])).to(device).float()
        parts.append(reduce(batch).half().cpu().numpy())
        progress(first + len(batch), len(images))
    return np.concatenate(parts)
