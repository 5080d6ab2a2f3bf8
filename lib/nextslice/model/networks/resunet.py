"""A ResNet-18 encoder, dilated in place of strided, with a U-Net decoder (Bai et al. 2022).

The encoder keeps its first three strides, so its deepest features are at an eighth of the input's size.
The paper gives no decoder widths; ours adds its skips, and has one width throughout.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field
from torch import Tensor, nn
from torch.nn import functional

from nextslice.model.networks import imagenet
from nextslice.model.networks.base import Network, Output, block, by_pixel, channels_last

ENCODER = "resnet18.a1_in1k"


class ResUNetArchitecture(BaseModel, frozen=True):
    """The options of `ResUNet`."""

    network: Literal["resunet"] = "resunet"
    stages: int = Field(ge=1, le=4)
    """How many of the ResNet's four stages are kept."""
    width: int = Field(ge=1, le=256)
    """Of the decoder."""


class Decoder(nn.Module):
    """A U-Net decoder that adds the encoder's skips."""

    def __init__(self, skips: Sequence[int], *, width: int, classes: int) -> None:
        super().__init__()
        self.narrow = nn.ModuleList(nn.Conv2d(channels, width, 1) for channels in reversed(skips))
        self.up = nn.ModuleList(block(width, width) for _ in skips[1:])
        self.head = nn.Conv2d(width, classes, 1)
        nn.init.constant_(self.head.get_parameter("bias"), -2)

    def forward(self, skips: Sequence[Tensor], size: Sequence[int]) -> Output:
        features, *finer = (narrow(skip) for narrow, skip in zip(self.narrow, reversed(skips), strict=True))
        for convolve, skip in zip(self.up, finer, strict=True):
            features = convolve(functional.interpolate(features, skip.shape[-2:], mode="bilinear") + skip)
        logits = functional.interpolate(by_pixel(self.head, features).contiguous(), size, mode="bilinear")
        return Output(functional.pad(logits, (0, 0, 0, 0, 1, 0)), skips[-1], features)


class ResUNet(Network):
    """A U-Net whose encoder can begin from ImageNet weights."""

    HEAD = "decoder.head"

    def __init__(self, architecture: ResUNetArchitecture, *, channels: int, classes: int) -> None:
        super().__init__()
        self.classes = classes
        self._options = {
            "features_only": True,
            "out_indices": range(architecture.stages + 1),
            "output_stride": 8,
            "in_chans": channels,
        }
        self.encoder: Any = imagenet.untrained(ENCODER, **self._options)
        self.decoder = Decoder(self.encoder.feature_info.channels(), width=architecture.width, classes=classes)

    def load_imagenet(self, weights: Path | None) -> bool:
        imagenet.fill(self.encoder, ENCODER, weights, **self._options)
        return True

    def encode(self, images: Tensor) -> list[Tensor]:
        return self.encoder(channels_last(images))

    def forward(self, images: Tensor) -> Output:
        return self.decoder(self.encode(images), images.shape[-2:])
