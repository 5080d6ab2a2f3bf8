"""Features of the images themselves, which owe nothing to the study's model."""

from collections.abc import Sequence

import numpy as np
import torch

from nextslice.arrays import Array
from nextslice.model.inference.forward import stacked
from nextslice.model.networks.devices import CPU, Progress
from nextslice.model.scoring.sketch import sketch

BATCH_SIZE = 16


@torch.inference_mode()
def pixels(images: Sequence[Array], progress: Progress) -> Array:
    """Sketch each slice's pixels, so that distances between rows are those between the images."""
    parts = []
    for first in range(0, len(images), BATCH_SIZE):
        batch = stacked(images[first : first + BATCH_SIZE], CPU)
        parts.append(sketch(batch).half().numpy())
        progress(first + len(batch), len(images))
    return np.concatenate(parts)
