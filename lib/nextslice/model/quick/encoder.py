"""The frozen encoder, DINOv2 (Oquab et al. 2023), and how a slice is shown to it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from nextslice.arrays import Array
from nextslice.images.intensity import Intensity
from nextslice.model.inference.plan import IMAGENET_SCALE, Box, is_ct
from nextslice.model.networks import imagenet
from nextslice.model.networks.base import resized
from nextslice.model.networks.devices import has_bfloat16

ENCODER = "vit_small_patch14_dinov2.lvd142m"
BLOCKS = (5, 8, 11)
BLOCK_WIDTH = 384
WIDTH = BLOCK_WIDTH * len(BLOCKS)
PATCHES = 18
SIDE = 14 * PATCHES
CT_WINDOWS_HU = ((-1000, 1000), (-160, 240), (-450, 550))
"""What a CT shows as red, green and blue. Through one wide window, all soft tissue would look alike."""
DARK = 0.02
"""A margin that is no brighter than this is cut off, which leaves more patches for the rest."""


@dataclass(frozen=True)
class Features:
    """What the encoder makes of one slice, turned as `Slicing` has it."""

    patches: Array
    """(PATCHES, PATCHES, WIDTH) in float16."""
    box: Box
    """The slice's pixels that the patches are spread over."""

    def over_whole(self, shape: Sequence[int]) -> Array:
        """Return the nearest patches on a grid over the whole slice, whose rows and columns are `shape`."""
        middles = (np.arange(PATCHES) + 0.5) / PATCHES
        spans = zip(shape, (self.box.top, self.box.left), (self.box.height, self.box.width), strict=True)
        rows, columns = (
            ((middles * whole - first) / length * PATCHES).astype(int).clip(0, PATCHES - 1)
            for whole, first, length in spans
        )
        return self.patches[np.ix_(rows, columns)]


class Encoder:
    """Turns slices into features. They depend on the image alone, so no label or round makes them stale."""

    def __init__(self, weights: Path | None, device: torch.device) -> None:
        options = {"features_only": True, "out_indices": BLOCKS, "img_size": SIDE}
        self._dtype = working_precision(device)
        self._device = device
        self._network: Any = imagenet.pretrained(ENCODER, weights, **options).eval().to(device, self._dtype)

    @torch.inference_mode()
    def encode(self, pixels: Array, intensity: Sequence[Intensity]) -> Features:
        """Encode one slice's raw (C, rows, columns), given the range of each channel in its volume."""
        picture = as_picture(pixels, intensity)
        box = bright_part(picture)
        mean, std = torch.tensor([[each.mean / 255, each.std / 255] for each in IMAGENET_SCALE]).T[..., None, None]
        standardised = (resized(box.crop(picture)[None], SIDE) - mean) / std
        blocks = self._network(standardised.to(self._device, self._dtype))
        normalised = [functional.layer_norm(block[0].movedim(0, -1).float(), [BLOCK_WIDTH]) for block in blocks]
        return Features(torch.cat(normalised, dim=-1).half().cpu().numpy(), box)


def working_precision(device: torch.device) -> torch.dtype:
    """Return the type that `mixed_precision` computes in. What is kept in it need not be cast again and again."""
    return torch.bfloat16 if has_bfloat16(device) else torch.float32


def as_picture(pixels: Array, intensity: Sequence[Intensity]) -> Tensor:
    """Return (3, rows, columns), from 0 for black to 1 for white. Of more channels, it shows the first three."""
    if is_ct([intensity]):
        windows: Sequence[tuple[float, float]] = CT_WINDOWS_HU
    else:
        windows = [(each.low, each.high) for each in intensity]
    if pixels.dtype == np.uint8 and len(set(windows)) > 1:  # a window for each channel would change the colours
        windows = [(min(low for low, _ in windows), max(high for _, high in windows))]
    channels = []
    for channel, (low, high) in islice(zip(cycle(pixels), cycle(windows)), 3):
        values = torch.from_numpy(channel.astype(np.float32)).nan_to_num(low)
        channels.append(((values - low) / ((high - low) or 1)).clip(0, 1))
    return torch.stack(channels)


def bright_part(picture: Tensor) -> Box:
    """Return a picture without its dark margin, but with at least a third of its height and width."""
    is_bright = picture.amax(dim=0) > DARK
    spans = []
    for flags in (is_bright.any(dim=1), is_bright.any(dim=0)):
        whole = len(flags)
        found = flags.nonzero().flatten().tolist() or [0, whole - 1]
        length = max(found[-1] + 1 - found[0], whole // 3)
        first = min(max(0, (found[0] + found[-1] + 1 - length) // 2), whole - length)
        spans.append((first, length))
    (top, height), (left, width) = spans
    return Box(top, left, height, width)
