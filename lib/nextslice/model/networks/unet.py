"""A 2D U-Net with max-pooling and bilinear upsampling."""

from itertools import pairwise
from typing import Literal, Self

import torch
from pydantic import BaseModel, Field
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval

from nextslice.model.networks.base import FIRST_LOGIT, Network, Output, block, by_pixel, channels_last, upsampled


class UNetArchitecture(BaseModel, frozen=True):
    """The options of `UNet`."""

    network: Literal["unet"] = "unet"
    width: int = Field(ge=1, le=256)
    """Channels of the first level; each level doubles them."""
    levels: int = Field(ge=2, le=5)
    convolutions: int = Field(ge=1, le=3)
    """Of each level on the way down. The way up has one a level."""
    additive: bool = False
    """Narrow the deeper features with a 1 × 1 convolution and add the skip, rather than concatenate the two.
    That cuts the way up to a third of its arithmetic."""


class UNet(Network):
    """A U-Net that is trained from scratch."""

    HEAD = "head"

    def __init__(self, architecture: UNetArchitecture, *, channels: int, classes: int) -> None:
        super().__init__()
        self.classes = classes
        widths = [architecture.width * 2**level for level in range(architecture.levels)]
        self.down = nn.ModuleList(
            block(before, after, architecture.convolutions) for before, after in pairwise([channels, *widths])
        )
        self.additive = additive = architecture.additive
        ways_up = list(pairwise(widths[::-1]))
        self.narrow = nn.ModuleList(nn.Conv2d(deep, skip, 1) if additive else nn.Identity() for deep, skip in ways_up)
        self.up = nn.ModuleList(block(skip if additive else deep + skip, skip, 1) for deep, skip in ways_up)
        self.head = nn.Conv2d(widths[0], classes, 1)
        # Foreground is rare. Saying so at the start saves the first hundred steps from learning it.
        nn.init.constant_(self.head.get_parameter("bias"), FIRST_LOGIT)

    def forward(self, images: Tensor) -> Output:
        skips: list[Tensor] = []
        features = channels_last(images)
        for level in self.down:
            features = level(functional.max_pool2d(features, 2) if skips else features)
            skips.append(features)
        bottleneck = skips.pop()
        for narrow, level in zip(self.narrow, self.up, strict=True):
            features = upsampled(narrow(features), 2)
            features = level(features.add_(skips.pop()) if self.additive else torch.cat([features, skips.pop()], dim=1))
        logits = by_pixel(self.head, features).contiguous()
        return Output(functional.pad(logits, (0, 0, 0, 0, 1, 0)), bottleneck, features)

    def for_inference(self) -> Self:
        """Return a copy for prediction only, with batch norm folded into the convolutions."""
        network = super().for_inference()
        for level in [module for module in network.modules() if isinstance(module, nn.Sequential)]:
            for first in range(0, len(level), 3):
                convolution, norm = level[first], level[first + 1]
                assert isinstance(convolution, nn.Conv2d)
                assert isinstance(norm, nn.BatchNorm2d)
                level[first], level[first + 1] = fuse_conv_bn_eval(convolution, norm), nn.Identity()
        return network.channels_last()
